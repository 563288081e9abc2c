"""Compares volumes with sandboxes that have none, large volumes with small ones, and both with the root disk."""

import time

from pooling import POOL, await_full_pool
from process import sandbox, timed, tool
from table import Row, beside, row

MEBIBYTES = 256
WRITE = "dd if=/dev/zero of={}/file bs=1M count={} conv=fsync status=none"
READ = "dd if={}/file of=/dev/null bs=1M count={} iflag=direct status=none"
# Prints the microseconds that the guest needs to mount the volume on /v.
MOUNT = """device=$(findmnt -no SOURCE /v); umount /v; blockdev --flushbufs "$device"
python3 -c 'import ctypes, sys, time
mount, began = ctypes.CDLL(None).mount, time.perf_counter()
assert mount(sys.argv[1].encode(), b"/v", b"ext4", 0, None) == 0
print(round((time.perf_counter() - began) * 1e6))' "$device"
"""


def time_creates(rounds: int) -> list[Row]:
    plain: list[float] = []
    attached: list[float] = []
    mounts: list[float] = []
    tool("space-pool", "seed", str(POOL))
    try:
        for _ in range(rounds):
            await_full_pool()
            tool("space-rm", timed(plain, "space-create"))
            await_full_pool()
            made = timed(attached, "space-create", "-v", "small:/v")
            mounts.append(int(tool("space-exec", made, "sh", "-ec", MOUNT)) / 1000)
            tool("space-rm", made)
    finally:
        tool("space-pool", "seed", "0")
    mounting = row("the guest's own mount", "ms", mounts)
    creating = beside(row("space-create, pooled, with a volume", "ms", attached), "with none", plain)
    most = 3 * (creating.peer_p50 or 0) + mounting.p50
    creating.target, creating.met = "3 x peer + mount", creating.p50 <= most
    return [creating, mounting]


def time_copies(rounds: int) -> list[Row]:
    clones: dict[str, list[float]] = {"small": [], "large": []}
    saves: dict[str, list[float]] = {"small": [], "large": []}
    for _ in range(rounds):
        for name in clones:
            tool("space-volume", "rm", timed(clones[name], "space-volume", "clone", name, "clone"))
            with sandbox("-v", f"{name}:/v:cow") as guest:
                tool("space-exec", guest, "sh", "-c", "date >/v/changed; sync")
                timed(saves[name], "space-volume", "save", guest, name)
    return [
        beside(row(f"space-volume {verb}, 10G", "ms", samples["large"]), "100M", samples["small"], 2)
        for verb, samples in (("clone", clones), ("save", saves))
    ]


def throughput(rounds: int) -> list[Row]:
    rates: dict[tuple[str, str], list[float]] = {}
    for number in range(rounds):
        with sandbox("-v", "large:/v:cow") as guest:
            for place in sorted(("/root", "/v"), reverse=number % 2 == 1):
                for verb, script in ("write", WRITE), ("read", READ):
                    began = time.perf_counter()
                    tool("space-exec", guest, "sh", "-c", script.format(place, MEBIBYTES))
                    rates.setdefault((verb, place), []).append(MEBIBYTES / (time.perf_counter() - began))
    rows = []
    for verb in "write", "read":
        item = beside(row(f"sequential {verb} on a volume", "M/s", rates[verb, "/v"]), "root disk", rates[verb, "/root"])
        item.target, item.met = "0.9 x peer or more", item.p50 >= 0.9 * (item.peer_p50 or 0)
        rows.append(item)
    return rows


def measure(rounds: int) -> list[Row]:
    # Both are half full.
    for name, size, filled in ("small", "100M", 50), ("large", "10G", 5120):
        tool("space-volume", "create", name, "--size", size)
        tool("space-run", "-v", f"{name}:/v", "--", "sh", "-c", WRITE.format("/v", filled) + "; mv /v/file /v/data")
    try:
        return [*time_creates(rounds), *time_copies(rounds), *throughput(rounds)]
    finally:
        tool("space-volume", "rm", "small", "large")
