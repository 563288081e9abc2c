"""What a sandbox costs to create, use, keep and remove."""

import json
import os
import time
from pathlib import Path

from bare import BareRestore
from process import pss_kib, tool
from table import Row, percentile, row

# Long enough for the last VM's teardown, which the kernel finishes in the background.
PAUSE_SECONDS = 0.3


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


def weigh_idle(about: dict[str, int]) -> list[Row]:
    """Of one sandbox alone, where it shares its pages with no other."""
    ours = row("idle sandbox, our processes", "KiB PSS", [pss_kib(about["supervisor_pid"])])
    ours.target, ours.met = "1024", ours.p50 <= 1024
    return [ours, row("idle sandbox, its VMM", "KiB PSS", [pss_kib(about["vmm_pid"])])]


def measure(rounds: int) -> list[Row]:
    sandbox = tool("space-create")
    try:
        about = json.loads(tool("space-inspect", sandbox))
        tool("space-exec", sandbox, "/bin/true")
        idle = weigh_idle(about)
        bare = BareRestore(Path(os.environ["SPACE_ROOT"]), sandbox)
    finally:
        tool("space-rm", sandbox)
    try:
        return time_lifecycle(bare, rounds) + idle
    finally:
        bare.close()
