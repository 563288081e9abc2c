"""Several workers do things at random to the sandboxes of one store, and check each against a model.
A hostile tenant attacks the same store throughout.

The seed settles what each worker chooses. Where a kill lands also depends on timing.
"""

import argparse
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import ExitStack

import front_ends  # Importing this module adds its operations to OPERATIONS.
import hostile_tenant
import volume_operations  # So does this one.
from expected import Box
from operations import OPERATIONS, create
from worker import Worker, expect


def work(worker: Worker, deadline: float, failed: threading.Event) -> None:
    try:
        while time.monotonic() < deadline and not failed.is_set():
            if not worker.boxes:
                create(worker, Box(""))
                continue
            (operation,) = worker.random.choices(list(OPERATIONS), list(OPERATIONS.values()))
            box = worker.random.choice(worker.boxes)
            operation(worker, box)
            worker.counts[operation.__name__] += 1
            expect("the sandboxes", sorted(worker.listed()), sorted(box.id for box in worker.boxes))
            if box in worker.boxes:
                worker.check_records(box)
        if not failed.is_set():
            worker.check_all()
    except Exception:
        failed.set()
        print("\n".join([f"{worker.name} did:", *worker.trail, traceback.format_exc()]), file=sys.stderr)


def attack(deadline: float, failed: threading.Event) -> None:
    try:
        hostile_tenant.attack_until(deadline, failed)
    except Exception:
        failed.set()
        traceback.print_exc()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()

    workers = [Worker(f"w{number}", options.seed) for number in range(options.workers)]
    with ExitStack() as stack:
        hostile_tenant.prepare(stack)
        deadline, failed = time.monotonic() + 60 * options.minutes, threading.Event()
        threads = [threading.Thread(target=work, args=(worker, deadline, failed)) for worker in workers]
        threads.append(threading.Thread(target=attack, args=(deadline, failed)))
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    counts = sum((worker.counts for worker in workers), Counter[str]())
    print(f"# seed {options.seed}: {sum(counts[each.__name__] for each in OPERATIONS)} operations")
    for what, count in sorted(counts.items()):
        print(f"# {count:6} {what}")
    return failed.is_set()


if __name__ == "__main__":
    sys.exit(main())
