"""The soak's operations on volumes. Each worker has one volume, whose file /file the model knows."""

import json

from expected import Box
from operations import SIZE, shell, weight
from worker import Worker, expect


def own_volume(self: Worker) -> str:
    name = f"volume-{self.name}"
    while self.volume_text is None:
        self.attempt(None, "space-volume", "create", name, "--size", "16M")
        if name in self.words("space-volume", "ls", "-q"):
            self.volume_text = self.new_word().encode()
            self.run("space-fs", f"volume:{name}", "write", "/file", stdin=self.volume_text)
    return name


def check_volume(self: Worker, *possible: bytes | None) -> None:
    """Reads the volume in a random way, once killed tools have let go of it."""
    name = own_volume(self)
    self.until("the volume is free", lambda: not json.loads(self.run("space-volume", "show", name))["attached"])
    mode = self.random.choice(["ro", "cow", None])
    reader = ("space-run", *SIZE, "-v", f"{name}:/v:{mode}", "--", "cat", "/v/file")
    seen = self.run(*(reader if mode else ("space-fs", f"volume:{name}", "read", "/file")))
    expect(f"{seen!r} is one of {possible}", seen in possible, True)
    self.volume_text = seen


@weight(2)
def write_volume(self: Worker, _: Box) -> None:
    name, text = own_volume(self), self.new_word().encode()
    script = f"printf {text.decode()} >/v/new; sync; mv /v/new /v/file"
    argv = self.random.choice([
        ("space-run", *SIZE, "-v", f"{name}:/v", "--", "sh", "-ec", script),
        ("space-fs", f"volume:{name}", "write", "--size", str(len(text)), "/file"),
    ])
    done = self.attempt(None, *argv, stdin=text).done
    check_volume(self, text, text if done else self.volume_text)


def attached(self: Worker, box: Box) -> bool:
    return bool(self.inspect(box)["volumes"])


@weight(4)
def borrow_volume(self: Worker, box: Box) -> None:
    """Attaches the volume, changes it across a change of state, and detaches it."""
    name, text = own_volume(self), self.new_word().encode()
    mode = self.random.choice(["rw", "cow"])
    state = "stopped" if box.state == "stopped" else "running"
    if not self.change(box, "space-set", box.id, "-v", f"{name}:/v:{mode}", state=state).done and not attached(self, box):
        return
    self.run(*shell(box, f"printf {text.decode()} >/v/new; sync; mv /v/new /v/file; sync"))
    box.state = "running"
    verb, state = self.random.choice([("suspend", "suspended"), ("pause", "paused"), ("wake", "running")])
    self.change(box, f"space-{verb}", box.id, state=state)
    saves = mode == "cow" and self.random.random() < 0.5
    saved = saves and self.change(box, "space-volume", "save", box.id, name).done
    self.change(box, "space-set", box.id, "--remove-volume", name, state="running")
    if attached(self, box):
        self.run("space-set", box.id, "--remove-volume", name)
    check_volume(self, text if mode == "rw" or saves else self.volume_text, text if mode == "rw" or saved else self.volume_text)


@weight(1)
def clone_volume(self: Worker, _: Box) -> None:
    name, clone = own_volume(self), self.new_word()
    if self.attempt(None, "space-volume", "clone", name, clone).done:
        self.attempt(None, "space-volume", "resize", clone, "64M")
        expect("the clone", self.run("space-fs", f"volume:{clone}", "read", "/file"), self.volume_text)
        self.attempt(None, "space-volume", "rm", clone)
    self.run("space-volume", "rm", "-f", clone)


@weight(2)
def grow_disk(self: Worker, box: Box) -> None:
    size = self.inspect(box)["disk_bytes"] + (128 << 20)
    if self.change(box, "space-set", box.id, "--disk", f"{size >> 20}M").done:
        expect("the disk's size", self.inspect(box)["disk_bytes"], size)
