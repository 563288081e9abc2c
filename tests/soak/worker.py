"""One user of the store. Its tools, and the processes of its sandboxes, are killed at random while they work."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any

from expected import LOOK, Box, Contents, Possible, contents_seen, or_cold

TIMEOUT_SECONDS = 120 * int(os.environ.get("TEST_TIMEOUT_FACTOR", "1"))
KILL_RATE = 0.3
MOST_DESCRIPTORS = 60  # An idle supervisor must have fewer open files than this, however old it is.


class Violation(Exception):
    """Raised when the real state differs from the model."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise Violation(f"{what}: got {got!r:.2000}, and expected {wanted!r:.2000}")


@dataclass
class Outcome:
    done: bool
    output: bytes
    victim: str | None

    @property
    def lost_vm(self) -> bool:
        return self.victim in ("supervisor", "vmm")


class Worker:
    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.random = Random(f"{seed} {name}")
        self.boxes: list[Box] = []
        self.templates: dict[str, Possible] = {}
        self.volume_text: bytes | None = None  # None until the worker has its volume
        self.counts: Counter[str] = Counter()
        self.trail: deque[str] = deque(maxlen=40)
        self.durations: dict[str, float] = {}
        self.serial = 0

    def new_word(self) -> str:
        self.serial += 1
        return f"{self.name}-{self.serial}"

    def run(self, *argv: str, stdin: bytes = b"", status: int | None = 0) -> bytes:
        """Runs a tool without killing anything, and checks its exit status.

        If STATUS is None, a failure raises CalledProcessError.
        """
        done = subprocess.run(argv, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS)
        self.trail.append(f"{' '.join(argv)!r:.150} -> {done.returncode} {done.stderr!r:.300}")
        if status is None:
            done.check_returncode()
        else:
            expect(f"the status of {argv[0]}", done.returncode, status)
        return done.stdout

    def words(self, *argv: str) -> list[str]:
        return self.run(*argv).decode().split()

    def inspect(self, box: Box) -> Any:
        return json.loads(self.run("space-inspect", box.id))

    def until(self, what: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            expect(f"in time, {what}", time.monotonic() < deadline, True)
            time.sleep(0.1)

    def choose_victim(self, box: Box | None) -> tuple[str | None, int | None]:
        """Returns the role of the process to kill, if any, and its pidfd unless the victim is the tool itself."""
        rate, role = self.random.random(), self.random.choice(["tool"] * 3 + ["supervisor", "vmm", "gateway"])
        if rate > KILL_RATE:
            return None, None
        pid = self.inspect(box)[f"{role}_pid"] if box and role != "tool" else None
        with suppress(ProcessLookupError):
            if pid:
                return role, os.pidfd_open(pid)
        return "tool", None

    def attempt(self, box: Box | None, *argv: str, stdin: bytes = b"") -> Outcome:
        """Runs a tool, which must succeed unless it or a process of BOX is killed meanwhile."""
        victim, process = self.choose_victim(box)
        delay = self.random.random() * self.durations.get(argv[0], 0.1)
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            given.write(stdin)
            given.seek(0)
            began = time.monotonic()
            with subprocess.Popen(argv, stdin=given, stdout=out, stderr=err) as tool:
                if victim:
                    time.sleep(delay)
                if victim == "tool":
                    tool.kill()
                if process is not None:
                    with suppress(ProcessLookupError):
                        signal.pidfd_send_signal(process, signal.SIGKILL)
                    select.select([process], [], [])
                    os.close(process)
                try:
                    status = tool.wait(TIMEOUT_SECONDS)
                finally:
                    tool.kill()
            out.seek(0)
            err.seek(0)
            self.trail.append(f"{' '.join(argv)!r:.150}, {victim} killed -> {status} {err.read(300)!r}")
            outcome = Outcome(status == 0, out.read(), None if victim == "tool" and not status else victim)
        if outcome.victim:
            self.counts[f"kill -9 of the {victim}"] += 1
        else:
            self.durations[argv[0]] = time.monotonic() - began
        if not (status == -signal.SIGKILL and victim == "tool" or status > 0 and outcome.lost_vm):
            expect(f"the status of {argv[0]}", status, 0)
        return outcome

    def change(self, box: Box, *argv: str, to: Possible | None = None, state: str | None = None,
               stdin: bytes = b"") -> Outcome:
        """Attempts a command that should leave BOX with the contents TO and in STATE, and updates the model."""
        before = frozenset([box.contents])
        outcome = self.attempt(box, *argv, stdin=stdin)
        possible = (to or before) if outcome.done else before | (to or before)
        # A rollback begins by ending the VM.
        if outcome.lost_vm or (argv[0] == "space-rollback" and not outcome.done):
            possible = or_cold(possible)
        if outcome.victim or len(possible) > 1:
            self.look_into(box, possible, disturbed=True)
        else:
            (box.contents,) = possible
            box.state = state or box.state
        return outcome

    def look_into(self, box: Box, possible: Possible, disturbed: bool = False) -> None:
        if disturbed:
            # Once the supervisor has answered this request, it has finished whatever it was doing before.
            self.run("space-set", box.id, "-l", "seen=yes")
        self.check_seen(box, self.run("space-exec", "-n", box.id, "sh", "-c", LOOK), possible)

    def check_seen(self, box: Box, output: bytes, possible: Possible) -> None:
        """Checks that OUTPUT, the output of the script LOOK, shows one of the POSSIBLE contents."""
        box.contents = contents_seen(output)
        box.state = "running"
        self.counts["looks into a sandbox"] += 1
        if box.contents not in possible:
            expect(f"the contents of {box.id}", box.contents, set(possible))

    def adopt(self, box: Box, possible: Possible) -> None:
        self.boxes.append(box)
        self.look_into(box, possible)

    def allowed_hosts(self, box: Box) -> frozenset[str]:
        rules = json.loads(self.run("space-net", "show", box.id))["egress"]["allow"]
        return frozenset(rule["domain"] for rule in rules)

    def checkpoints(self, box: Box) -> set[str]:
        """Returns the names of the sandbox's checkpoints, except for the automatic checkpoints."""
        rows = map(json.loads, self.run("space-checkpoint", "--list", "--json", box.id).splitlines())
        return {row["name"] for row in rows if not row["automatic"]}

    def listed(self, label: str = "") -> list[str]:
        return self.words("space-ls", "-q", "-l", label or f"worker={self.name}")

    def check_records(self, box: Box) -> None:
        """Checks everything that can be checked without waking the sandbox."""
        about = self.inspect(box)
        expect(f"the state of {box.id}", about["state"], box.state)
        expect(f"the label of {box.id}", about["labels"].get("note"), box.note)
        expect(f"the policy of {box.id}", self.allowed_hosts(box), box.allowed)
        expect(f"the checkpoints of {box.id}", self.checkpoints(box), set(box.checkpoints))
        if about["supervisor_pid"]:
            folder = f"/proc/{about['supervisor_pid']}/fd"
            self.until("few descriptors", lambda: len(os.listdir(folder)) < MOST_DESCRIPTORS)

    def check_all(self) -> None:
        """Checks every sandbox and each of its checkpoints, at the end of the soak."""
        for box in self.boxes:
            self.check_records(box)
            self.look_into(box, frozenset([box.contents]))
            for name, possible in box.checkpoints.items():
                self.run("space-rollback", f"{box.id}@{name}")
                self.look_into(box, possible)


EMPTY: Possible = frozenset([Contents()])
