"""Tests file operations in the sandbox $SANDBOX_ID through the Python SDK. usage: files.py CHECK"""

import asyncio
import io
import os
import sys
from typing import Any, Callable

import e2b  # type: ignore[import]

SANDBOX = os.environ["SANDBOX_ID"]


def refused(kind: type[Exception], call: Callable[..., Any], *args: Any, **options: Any) -> None:
    try:
        call(*args, **options)
    except kind:
        return
    raise AssertionError(f"{args} was not refused")


def entries() -> None:
    files = e2b.Sandbox.connect(SANDBOX).files
    assert files.make_dir("/made/deep") and not files.make_dir("/made/deep")
    assert files.write("/made/a b", io.BytesIO(b"old"), metadata={"k": "v"}).metadata == {"k": "v"}
    moved = files.rename("/made/a b", "py/../py/new/name")
    assert (moved.path, moved.size, moved.mode) == ("/home/user/py/new/name", 3, 0o644)
    assert (moved.owner, moved.group, moved.metadata) == ("user", "user", {"k": "v"})
    assert not files.write(moved.path, "new").metadata
    assert files.read("~/py/new/name") == "new"
    assert files.write("mine", "", user="root").path == "/root/mine"
    refused(e2b.InvalidArgumentException, files.make_dir, moved.path)
    refused(e2b.InvalidArgumentException, files.list, moved.path)
    refused(e2b.InvalidArgumentException, files.get_info, "~root/mine")
    refused(e2b.AuthenticationException, files.get_info, "/", user="nobody-here")
    refused(e2b.FileNotFoundException, files.rename, "missing", "/made/not/there")
    assert [entry.path for entry in files.list("/made", depth=9)] == ["/made/deep"]
    files.remove("/made")
    files.remove("/made")
    assert not files.exists("/made")


def watcher() -> None:
    sandbox = e2b.Sandbox.connect(SANDBOX)
    files = sandbox.files
    files.make_dir("polled/below")
    deep = files.watch_dir("polled", recursive=True, include_entry=True)
    flat = files.watch_dir("polled")
    files.write("polled/below/a", "12345")
    events = deep.get_new_events()
    assert [(event.type.value, event.name, event.entry.size) for event in events] == [
        ("create", "below/a", 5),
        ("chmod", "below/a", 5),
        ("write", "below/a", 5),
    ]
    sandbox.pause()
    sandbox.connect()
    files.rename("polled/below/a", "polled/b")
    assert [(event.type.value, event.name) for event in deep.get_new_events()] == [
        ("rename", "below/a"),
        ("create", "b"),
    ]
    assert [(event.name, event.entry) for event in flat.get_new_events()] == [("b", None)]
    flat.stop()
    deep.stop()
    refused(e2b.SandboxException, deep.stop)
    refused(e2b.FileNotFoundException, files.watch_dir, "missing")
    refused(e2b.InvalidArgumentException, files.watch_dir, "polled/b")


async def stream() -> None:
    files = (await e2b.AsyncSandbox.connect(SANDBOX)).files
    events: asyncio.Queue[Any] = asyncio.Queue()
    await files.make_dir("streamed/below")
    watch = await files.watch_dir("streamed", events.put_nowait, recursive=True, include_entry=True)
    await files.write("streamed/below/a", b"\0\r\n--" * 50000, gzip=True, metadata={"k": "v"})
    event = await events.get()
    assert (event.type.value, event.name) == ("create", "below/a")
    assert (event.entry.path, event.entry.metadata) == ("/home/user/streamed/below/a", {"k": "v"})
    await watch.stop()
    assert await files.read("streamed/below/a", format="bytes") == b"\0\r\n--" * 50000


CHECKS: dict[str, Callable[[], None]] = {
    "entries": entries,
    "watcher": watcher,
    "stream": lambda: asyncio.run(stream()),
}
CHECKS[sys.argv[1]]()
