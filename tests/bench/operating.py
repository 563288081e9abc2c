"""Measures backups, space-top, and what events add to a create."""

import os
import pty
import statistics
import subprocess
import time
from contextlib import ExitStack
from tempfile import TemporaryFile

from process import PAUSE_SECONDS, sandbox, store, timed, tool
from table import Row, at_most, beside, row

MIB = 1 << 20
BACKED_UP_SANDBOXES = 8
WATCHED_SANDBOXES = 100
WATCH_SECONDS = 15
CREATES = 60


def write_random(guest: str, name: str, mib: int) -> None:
    tool("space-exec", guest, "dd", "if=/dev/urandom", f"of=/{name}", "bs=1M", f"count={mib}", "conv=fsync", "status=none")


def time_stream(samples: list[float], *argv: str) -> None:
    timed(samples, "bash", "-o", "pipefail", "-c", '"$@" 2>/dev/null | cat >/dev/null', "bash", *argv)


def measure_backups(rounds: int) -> list[Row]:
    ours: list[float] = []
    send: list[float] = []
    copy = store() / "copy"
    with ExitStack() as stack:
        guests = [stack.enter_context(sandbox()) for _ in range(BACKED_UP_SANDBOXES)]
        for guest in guests:
            write_random(guest, "data", 32)
            tool("space-suspend", guest)
        # btrfs send needs one read-only subvolume, so it gets reflinks of the same files.
        tool("btrfs", "subvolume", "create", copy)
        stack.callback(tool, "btrfs", "subvolume", "delete", copy)
        tool("cp", "-a", "--reflink", *(store() / name for name in ("sandboxes", "releases", "assets")), copy)
        tool("btrfs", "property", "set", copy, "ro", "true")
        for _ in range(rounds):
            for samples, argv in (ours, ["space-backup"]), (send, ["btrfs", "send", str(copy)]):
                tool("sh", "-c", "sync; echo 3 >/proc/sys/vm/drop_caches")
                time_stream(samples, *argv)
        tool("space-wake", guests[0])
        time_stream([], "space-backup")
        write_random(guests[0], "more", 10)
        with TemporaryFile() as stream:
            subprocess.run(["space-backup", "--since", "last"], stdout=stream, stderr=subprocess.DEVNULL, check=True)
            size = os.fstat(stream.fileno()).st_size
    return [
        beside(row("space-backup, full", "ms", ours), "btrfs send", send, 1 / 0.7),
        at_most(row("incremental, after 10M of writes", "MiB", [size / MIB]), 30),
    ]


def measure_top() -> Row:
    with ExitStack() as stack:
        for _ in range(WATCHED_SANDBOXES):
            tool("space-pause", stack.enter_context(sandbox()))
        terminal, other_end = pty.openpty()
        top = subprocess.Popen(["space-top"], stdin=other_end, stdout=other_end)
        started = time.perf_counter()
        while time.perf_counter() - started < WATCH_SECONDS:
            os.read(terminal, MIB)
        os.write(terminal, b"q")
        usage = os.wait4(top.pid, 0)[2]
        percent = 100 * (usage.ru_utime + usage.ru_stime) / (time.perf_counter() - started)
    return at_most(row(f"space-top, {WATCHED_SANDBOXES} sandboxes", "% of a CPU", [percent]), 2)


def measure_events() -> Row:
    """A file in place of the directory of events makes each attempt to write an event fail at once."""
    events, saved = store() / "events", store() / "events.saved"
    with_events: list[float] = []
    without: list[float] = []
    with ExitStack() as stack:
        tool("space-pool", "seed", "2")
        stack.callback(tool, "space-pool", "seed", "0")
        for _ in range(CREATES):
            for samples in with_events, without:
                time.sleep(2 * PAUSE_SECONDS)
                if samples is without:
                    events.rename(saved)
                    events.touch()
                made = timed(samples, "space-create")
                if samples is without:
                    events.unlink()
                    saved.rename(events)
                tool("space-rm", made)
    return at_most(row("events, added to a pooled create", "ms", [statistics.median(with_events) - statistics.median(without)]), 0.3)


def measure(rounds: int) -> list[Row]:
    return [*measure_backups(rounds), measure_top(), measure_events()]
