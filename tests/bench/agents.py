"""Times space-agent from the command to the agent's first output, for a new and for a resumed sandbox."""

import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from process import PAUSE_SECONDS, sandbox, timed, tool
from table import Row, beside, row

FILES = 5000
MEMORY = "2G"  # as in the profile `shell`


def make_repository(top: Path) -> None:
    """Each file is 4 KiB of words, which compress about as well as source code. One change is not committed."""
    generator = random.Random(1)
    words = [generator.randbytes(3).hex() for _ in range(400)]
    for number in range(FILES):
        path = top / f"module{number // 25}" / f"file{number}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(generator.choices(words, k=585)))
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add files"], ["gc", "-q"]):
        tool("git", "-C", top, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", *arguments)
    (top / "module0" / "file0.c").write_text("changed")


def time_to_output(samples: list[float], top: Path) -> None:
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    with subprocess.Popen(["space-agent", "shell", top, "--", "echo"], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={**os.environ, "HOME": str(top.parent)}) as agent:
        assert agent.stdout and agent.stdout.readline()
        samples.append((time.perf_counter() - started) * 1000)
    assert agent.returncode == 0


def time_clone(samples: list[float], top: Path, source: str) -> None:
    with sandbox("--memory", MEMORY) as guest:
        tool("space-cp", top / ".git", f"{guest}:/source.git")
        timed(samples, "space-exec", guest, "git", "clone", "-q", source, "/clone")


def measure(rounds: int) -> list[Row]:
    new: list[float] = []
    resumed: list[float] = []
    clone: list[float] = []
    linked_clone: list[float] = []
    wake: list[float] = []
    wake_and_command: list[float] = []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        top = Path(home, "project")
        make_repository(top)
        for _ in range(rounds):
            time_clone(clone, top, "file:///source.git")
            time_clone(linked_clone, top, "/source.git")
            time_to_output(new, top)
            guest = tool("space-agent", "ls", "-o", "sandbox")
            for samples, command in ((wake, ["space-wake", guest]), (wake_and_command, ["space-exec", guest, "echo"])):
                time.sleep(PAUSE_SECONDS)
                timed(samples, *command)
                tool("space-suspend", guest)
            time_to_output(resumed, top)
            tool("space-agent", "rm", "--force", "shell", top)
    return [
        beside(row(f"space-agent, new, {FILES} files", "ms", new), "git clone file://", clone, 1.5),
        beside(row("the same", "ms", new), "git clone with hard links", linked_clone),
        beside(row("space-agent, resumed", "ms", resumed), "space-wake", wake, 2),
        beside(row("the same", "ms", resumed), "space-exec, waking", wake_and_command),
    ]
