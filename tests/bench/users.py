"""Compares a member of the group `space`, who uses the server's Unix socket, with root."""

import grp
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pooling import POOL, await_full_pool
from process import sandbox, tool
from table import Row, at_most, beside, percentile, row

MEMBER = 61001
SIZE = 128 << 20
COPY_ROUNDS = 5
# $1 is the sandbox.
TRANSFERS = {
    "space-cp in": 'space-cp file "$1":/root',
    "space-cp out": 'space-cp "$1":/root/file back && rm back',
    "piped output": 'space-exec -n "$1" cat /root/file | cat >/dev/null',
}


class Runner:
    """Runs programs as root or as the member. Both ways take the same steps to start a process."""

    def __init__(self, work: Path, is_member: bool) -> None:
        self.work = work
        self.uid = MEMBER if is_member else 0
        self.environment = {**os.environ, "PATH": f"{work}/build/bin:/usr/bin"}
        if is_member:
            self.environment["SPACE_HOST"] = f"unix:{work}/socket"

    def timed(self, samples: list[float], *argv: str) -> str:
        groups = [grp.getgrnam("space").gr_gid]
        started = time.perf_counter()
        done = subprocess.run(argv, check=True, text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              cwd=self.work, env=self.environment, user=self.uid, extra_groups=groups)
        samples.append((time.perf_counter() - started) * 1000)
        return done.stdout.strip()


@contextmanager
def server() -> Iterator[Path]:
    """Yields a directory that the member can use. The mounts exist only in the benchmark's namespace."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        work = Path(name)
        os.chown(work, MEMBER, 0)
        (work / "build").mkdir()
        (work / "group").write_text(Path("/etc/group").read_text() + "space:x:61000:\n")
        tool("mount", "--bind", work / "group", "/etc/group")
        tool("mount", "--bind", "-o", "ro", os.environ["BUILD"], work / "build")
        listener = subprocess.Popen(["space-serve", "--listen", f"unix:{work}/socket"], stdout=subprocess.PIPE)
        try:
            assert listener.stdout and listener.stdout.readline()
            yield work
        finally:
            listener.terminate()
            listener.wait()
            tool("umount", "/etc/group", work / "build")


def extra_time(title: str, member: list[float], root: list[float]) -> list[Row]:
    extra = percentile(member, 0.5) - percentile(root, 0.5)
    return [
        beside(row(f"{title}, as a member", "ms", member), "root", root),
        at_most(row(f"{title}, a member's extra time", "ms", [extra]), 5),
    ]


def time_starts(runners: list[Runner], rounds: int) -> list[Row]:
    create: list[list[float]] = [[], []]
    execute: list[list[float]] = [[], []]
    tool("space-pool", "seed", str(POOL))
    try:
        for _ in range(rounds):
            for runner, samples in zip(runners, create):
                await_full_pool()
                tool("space-rm", runner.timed(samples, "space-create"))
    finally:
        tool("space-pool", "seed", "0")
    with sandbox("--scope", f"/users/{MEMBER}") as guest:
        for _ in range(4 * rounds):
            for runner, samples in zip(runners, execute):
                runner.timed(samples, "space-exec", guest, "/bin/true")
    return extra_time("space-create, pooled", *create) + extra_time("space-exec true", *execute)


def time_transfers(runners: list[Runner], work: Path) -> list[Row]:
    rows = []
    (work / "file").write_bytes(os.urandom(SIZE))
    with sandbox("--scope", f"/users/{MEMBER}") as guest:
        for title, script in TRANSFERS.items():
            times: list[list[float]] = [[], []]
            for _ in range(COPY_ROUNDS):
                for runner, samples in zip(runners, times):
                    runner.timed(samples, "bash", "-o", "pipefail", "-c", script, "bash", guest)
            rows.append(beside(row(f"{title} of 128M, as a member", "ms", times[0]), "root", times[1], 1 / 0.8))
    return rows


def measure(rounds: int) -> list[Row]:
    with server() as work:
        runners = [Runner(work, True), Runner(work, False)]
        return time_starts(runners, rounds) + time_transfers(runners, work)
