"""Running programs, and weighing them."""

import subprocess
from pathlib import Path


def tool(*argv: str | Path) -> str:
    return subprocess.run(
        argv, check=True, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ).stdout.strip()


def pss_kib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("Pss:"))
