"""A context is one Jupyter kernel, and so one set of variables."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncGenerator, Callable
from importlib import import_module
from pathlib import Path
from queue import Empty
from tempfile import TemporaryDirectory
from typing import Any

jupyter_client: Any = import_module("jupyter_client")
zmq = import_module("zmq")

Event = dict[str, Any]

START_SECONDS = 150
POLL_SECONDS = 0.5
INTERRUPT_AGAIN_SECONDS = 3
RESULT_FIELDS = {
    "text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
    "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
    "application/json": "json", "application/javascript": "javascript", "application/vnd.space.table+json": "data",
}


def result_event(data: dict[str, Any], is_main: bool) -> Event:
    event = {field: data[media_type] for media_type, field in RESULT_FIELDS.items() if media_type in data}
    text = event.get("text", "")
    # The SDKs' users expect a string without the quotes of its repr().
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    for field in {"png", "jpeg", "pdf"} & event.keys():
        event[field] = event[field].strip()
    extra = {media_type: value for media_type, value in data.items() if media_type not in RESULT_FIELDS}
    return event | {"type": "result", "is_main_result": is_main, "extra": extra}


def event_for(kind: str, content: dict[str, Any]) -> Event | None:
    """Translates a message of Jupyter's protocol into an event of E2B's."""
    match kind:
        case "stream":
            return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "execute_result" | "display_data":
            return result_event(content["data"], kind == "execute_result")
        case "error":
            return {"type": "error", "name": content["ename"], "value": content["evalue"],
                    "traceback": "\n".join(content["traceback"])}
    return None


def is_last(message: dict[str, Any] | None) -> bool:
    return message is not None and message["content"].get("execution_state") == "idle"


class KernelManager(jupyter_client.AsyncKernelManager):  # type: ignore[misc]
    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        # With a history file, the kernels would compete for one database.
        return [sys.executable, "-P", str(Path(__file__).with_name("kernel.py")), "-f", self.connection_file,
                "--HistoryManager.hist_file=:memory:"]


class Context:
    def __init__(self, identifier: str, directory: str) -> None:
        self.identifier = identifier
        self.directory = directory
        self.turn = asyncio.Lock()  # held while the kernel is used, started or stopped
        self.is_removed = False
        self.manager: Any = None
        self.client: Any = None
        self.sockets: TemporaryDirectory[str] | None = None

    def describe(self) -> dict[str, str]:
        return {"id": self.identifier, "language": "python", "cwd": self.directory}

    async def is_alive(self) -> bool:
        return bool(self.manager and await self.manager.is_alive())

    async def stop(self) -> None:
        if self.manager and self.manager.has_kernel:
            await self.manager.shutdown_kernel(now=True)
        if self.client:
            self.client.stop_channels()
        if self.sockets:
            self.sockets.cleanup()
        self.manager = self.client = self.sockets = None

    async def ensure_running(self) -> None:
        if await self.is_alive():
            return
        await self.stop()
        # The kernel takes its requests on Unix sockets, because the ports of a sandbox may be public.
        self.sockets = TemporaryDirectory(prefix="kernel-", dir="/dev/shm")
        self.manager = KernelManager(transport="ipc", ip=f"{self.sockets.name}/socket",
                                     connection_file=f"{self.sockets.name}/connection.json")
        await self.manager.start_kernel(cwd=self.directory)
        self.client = self.manager.client()
        # The kernel drops the output that a full queue does not take.
        self.client.context.setsockopt(zmq.RCVHWM, 0)
        self.client.start_channels(stdin=False, hb=False, control=False)
        await self.client.wait_for_ready(timeout=START_SECONDS)

    async def kill(self) -> None:
        """Ends the code that is running, so that its call gives up its turn."""
        manager = self.manager
        if await self.is_alive():
            await manager.signal_kernel(signal.SIGKILL)
            while await manager.is_alive():
                await asyncio.sleep(0.01)

    async def restart(self) -> None:
        await self.kill()
        async with self.turn:
            await self.ensure_running()

    async def remove(self) -> None:
        self.is_removed = True
        await self.kill()
        async with self.turn:
            await self.stop()

    async def next_message(self, identifier: str) -> dict[str, Any] | None:
        """Returns a message about that request, or None after a short wait."""
        try:
            message: dict[str, Any] = await self.client.get_iopub_msg(timeout=POLL_SECONDS)
        except Empty:
            return None
        return message if message["parent_header"].get("msg_id") == identifier else None

    async def interrupt(self, identifier: str) -> None:
        """Waits until the request has ended, because no later code may be left waiting in the kernel."""
        due = 0.0
        while await self.is_alive():
            if time.monotonic() >= due:
                await self.manager.interrupt_kernel()
                due = time.monotonic() + INTERRUPT_AGAIN_SECONDS
            if is_last(await self.next_message(identifier)):
                return

    async def submit(self, code: str, metadata: dict[str, Any], silent: bool) -> str:
        while await self.client.shell_channel.msg_ready():
            await self.client.get_shell_msg()
        content = {"code": code, "silent": silent, "store_history": not silent, "allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        return str(request["header"]["msg_id"])

    async def execute(self, code: str, metadata: dict[str, Any], is_wanted: Callable[[], bool],
                      silent: bool = False) -> AsyncGenerator[Event, None]:
        """Interrupts the code once it is no longer wanted, or if the caller stops reading its events."""
        async with self.turn:
            if not self.is_removed:
                await self.ensure_running()
            if not is_wanted():
                return
            identifier = "" if self.is_removed else await self.submit(code, metadata, silent)
            is_running = bool(identifier)
            try:
                while is_running and is_wanted():
                    message = await self.next_message(identifier)
                    if not message:
                        is_running = await self.is_alive()
                    elif is_last(message):
                        is_running = False
                        return
                    elif event := event_for(message["msg_type"], message["content"]):
                        yield event
            finally:
                if is_running:
                    await self.interrupt(identifier)
            if not is_running:
                yield {"type": "error", "name": "KernelDied", "traceback": "",
                       "value": "the kernel exited, ran out of memory or was restarted, and its variables are lost"}
