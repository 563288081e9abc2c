"""Measures E2B's code interpreter and Harbor, each with its own client, in a store of their own."""

import json
import os
import tempfile
import time
from pathlib import Path

from host import Host
from table import Row, at_most, beside, row

TESTS = Path(__file__).parent.parent
TRIALS = 50
CONCURRENT_TRIALS = 10


def measure_interpreter(client: Host, fixtures: Path, rounds: int) -> Row:
    client.run(TESTS.parent / "share/code-interpreter/build")
    times = json.loads(client.run(fixtures / "interpreter-python/bin/python", "-B", TESTS / "bench/first_result.py", str(rounds)))
    return beside(row("Sandbox.create() to the first run_code result", "ms", times["warm"]), "a cold kernel", times["cold"], 0.1)


def leftovers(host: Host) -> int:
    """Counts the store's sandboxes, its temporary files, and the processes in its cgroup."""
    cgroup = json.loads(host.run("space-init", "--json"))["cgroup"]
    lists = [*Path("/sys/fs/cgroup").glob(f"{cgroup}/**/cgroup.procs"), *Path("/sys/fs/cgroup").glob(f"*/{cgroup}/**/cgroup.procs")]
    processes = {pid for path in lists for pid in path.read_text().split()}
    return len(host.tool("space-ls", "-q").split()) + len(list((host.root / "tmp").iterdir())) + len(processes)


def measure_harbor(client: Host, fixtures: Path, work: Path) -> list[Row]:
    started = time.perf_counter()
    client.run(fixtures / "harnesses/bin/harbor", "run", "--env", "e2b", "--agent", "oracle", "--yes",
               "--path", TESTS / "clients/harbor-tasks/greeting", "--jobs-dir", work / "jobs",
               "--n-attempts", str(TRIALS), "--n-concurrent", str(CONCURRENT_TRIALS))
    seconds = time.perf_counter() - started
    results = [json.loads(path.read_text()) for path in work.glob("jobs/*/*/result.json")]
    rewarded = sum(not result["exception_info"] and result["verifier_result"]["rewards"]["reward"] == 1 for result in results)
    return [
        row(f"{TRIALS} Harbor trials, {CONCURRENT_TRIALS} at a time", "s", [seconds]),
        at_most(row("trials with an error or no reward", "trials", [TRIALS - rewarded]), 0),
        at_most(row("sandboxes, files and processes left", "items", [leftovers(client)]), 0),
    ]


def measure(rounds: int) -> list[Row]:
    fixtures = Path(os.environ["BUILD"], "test")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        work = Path(directory)
        host = Host(work / "store", work / "etc")
        # There is no Debian mirror here, so this seed already has the interpreter's packages.
        host.configure({"kernel": str(fixtures / "kernel.deb"), "seed": str(fixtures / "interpreter.tar")})
        host.run("space-init")
        try:
            with host.serving() as port:
                origin = f"http://127.0.0.1:{port}"
                key = "e2b_" + host.tool("space-token", "create", "bench").removeprefix("spt_")
                variables = {"E2B_API_URL": origin, "E2B_SANDBOX_URL": origin, "E2B_API_KEY": key, "HOME": directory}
                client = Host(host.root, host.etc, variables | {"no_proxy": "*", "NO_PROXY": "*"})
                rows = [measure_interpreter(client, fixtures, rounds)]
                if (fixtures / "harnesses").exists():
                    return rows + measure_harbor(client, fixtures, work)
                rows[0].note = "Harbor was skipped, as it needs Python 3.12; set HARNESS_PYTHON"
                return rows
        finally:
            host.run("space-destroy", host.root)
