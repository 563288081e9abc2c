#!/usr/bin/env python3
"""Times the tools beside their peers, in the store that SPACE_ROOT names. See space-performance(7).

usage: bench.py RESULTS.json [ROUNDS]
"""

import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from bare import BareRestore

# Long enough for the last VM's teardown, which the kernel finishes in the background.
PAUSE_SECONDS = 0.3


@dataclass
class Row:
    measure: str
    unit: str
    p50: float
    p90: float
    peer: str | None = None
    peer_p50: float | None = None
    target: str | None = None
    met: bool | None = None


def percentile(samples: list[float], fraction: float) -> float:
    return round(sorted(samples)[min(len(samples) - 1, int(len(samples) * fraction))], 1)


def row(measure: str, unit: str, samples: list[float]) -> Row:
    return Row(measure, unit, percentile(samples, 0.5), percentile(samples, 0.9))


def tool(*argv: str) -> str:
    return subprocess.run(
        argv, check=True, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ).stdout.strip()


def timed(samples: list[float], *argv: str) -> str:
    """Adds the milliseconds that the whole process took."""
    started = time.perf_counter()
    output = tool(*argv)
    samples.append((time.perf_counter() - started) * 1000)
    return output


def time_lifecycle(bare: BareRestore, rounds: int) -> list[Row]:
    create: list[float] = []
    peer: list[float] = []
    first: list[float] = []
    later: list[float] = []
    remove: list[float] = []
    # In turns, so that whatever else the machine is doing falls on both alike.
    for _ in range(rounds):
        time.sleep(PAUSE_SECONDS)
        peer.append(bare.measure() * 1000)
        time.sleep(PAUSE_SECONDS)
        sandbox = timed(create, "space-create")
        timed(first, "space-exec", sandbox, "/bin/true")
        tool("space-exec", sandbox, "/bin/true")
        timed(later, "space-exec", sandbox, "/bin/true")
        timed(remove, "space-rm", sandbox)
    creating = row("space-create", "ms", create)
    creating.peer, creating.peer_p50 = "bare restore", percentile(peer, 0.5)
    creating.target, creating.met = "1.3 x peer", creating.p50 <= 1.3 * creating.peer_p50
    return [
        creating,
        row("space-exec true, first", "ms", first),
        row("space-exec true, later", "ms", later),
        row("space-rm", "ms", remove),
    ]


def pss_kib(pid: int) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("Pss:"))


def weigh_idle(about: dict[str, int]) -> list[Row]:
    """Of one sandbox alone, where it shares its pages with no other."""
    ours = row("idle sandbox, our processes", "KiB PSS", [pss_kib(about["supervisor_pid"])])
    ours.target, ours.met = "1024", ours.p50 <= 1024
    return [ours, row("idle sandbox, its VMM", "KiB PSS", [pss_kib(about["vmm_pid"])])]


def print_table(rows: list[Row]) -> None:
    lines = [("MEASURE", "UNIT", "P50", "P90", "PEER", "RATIO", "TARGET")]
    for item in rows:
        lines.append((
            item.measure,
            item.unit,
            f"{item.p50:g}",
            f"{item.p90:g}",
            f"{item.peer} {item.peer_p50:g}" if item.peer else "",
            f"{item.p50 / item.peer_p50:.2f}" if item.peer_p50 else "",
            f"{item.target}: {'met' if item.met else 'MISSED'}" if item.target else "",
        ))
    widths = [max(len(cell) for cell in column) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def describe_host() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return f"{os.cpu_count()} x {model}, Linux {platform.release()}"


def main(results: Path, rounds: int) -> None:
    sandbox = tool("space-create")
    try:
        about = json.loads(tool("space-inspect", sandbox))
        tool("space-exec", sandbox, "/bin/true")
        idle = weigh_idle(about)
        bare = BareRestore(Path(os.environ["SPACE_ROOT"]), sandbox)
    finally:
        tool("space-rm", sandbox)
    try:
        rows = time_lifecycle(bare, rounds) + idle
    finally:
        bare.close()

    setting = {
        "vmm": f"{about['vmm']} {about['vmm_version']}",
        "accelerator": about["accelerator"],
        "host": describe_host(),
        "rounds": rounds,
    }
    print("{vmm} ({accelerator}) on {host}; {rounds} rounds\n".format(**setting))
    print_table(rows)
    results.write_text(json.dumps({**setting, "rows": [asdict(item) for item in rows]}, indent=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 30)
