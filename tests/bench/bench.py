#!/usr/bin/env python3
"""Benchmarks the tools against their peers (baselines), inside tests/isolate. See space-performance(7).

usage: bench.py RESULTS.json [ROUNDS]

BENCH_PARTS, if set, names the parts to run, and BENCH_ROWS names the rows of the part `neighbours`.
"""

import json
import os
import platform
import sys
from dataclasses import asdict
from pathlib import Path

import agents
import branching
import building
import copying
import crowding
import density
import frameworks
import gateway
import lifecycle
import neighbours
import operating
import pooling
import serving
import users
import volumes
from process import tool
from table import print_table

# Each part has its default number of rounds. For density, that number is the number of sandboxes. For
# neighbours, it is also the length of each attack in seconds.
PARTS = {
    "lifecycle": (lifecycle.measure, 30),
    "pooling": (pooling.measure, 100),
    "density": (density.measure, 100),
    "crowding": (crowding.measure, 30),
    "branching": (branching.measure, 20),
    "building": (building.measure, 3),
    "copying": (copying.measure, 3),
    "volumes": (volumes.measure, 10),
    "users": (users.measure, 25),
    "agents": (agents.measure, 9),
    "frameworks": (frameworks.measure, 7),
    "operating": (operating.measure, 3),
    "gateway": (gateway.measure, 5),
    "serving": (serving.measure, 30),
    "neighbours": (neighbours.measure, 25),
}


def describe_host() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return f"{os.cpu_count()} x {model}, Linux {platform.release()}"


def describe_vmm() -> dict[str, str]:
    sandbox = tool("space-create")
    about = json.loads(tool("space-inspect", sandbox))
    tool("space-rm", sandbox)
    return {"vmm": f"{about['vmm']} {about['vmm_version']}", "accelerator": about["accelerator"]}


def main(results: Path, given_rounds: int | None) -> None:
    names = os.environ.get("BENCH_PARTS", "").split() or list(PARTS)
    if not set(names) <= set(PARTS):
        sys.exit(f"bench.py: BENCH_PARTS may name only {', '.join(PARTS)}")
    rounds = {name: given_rounds or PARTS[name][1] for name in names}
    setting = {**describe_vmm(), "host": describe_host()}
    rows = [item for name in names for item in PARTS[name][0](rounds[name])]

    counts = ", ".join(f"{count} of {name}" for name, count in rounds.items())
    print("{vmm} ({accelerator}) on {host};".format(**setting), f"rounds: {counts}\n")
    print_table(rows)
    results.write_text(
        json.dumps({**setting, "rounds": rounds, "rows": [asdict(item) for item in rows]}, indent=2)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else None)
