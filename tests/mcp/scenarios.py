"""usage: scenarios.py SCENARIO <CONFIGURATION

Reads an MCP client's configuration, and drives the server that it names with the official SDK. The SDK
checks every message against the protocol, and every result against the schema of its tool.
"""

import asyncio
import base64
import importlib
import json
import re
import sys
from typing import Any

# The SDK is imported dynamically, because the linter runs outside the virtual environment that has it.
mcp = importlib.import_module("mcp")


def same(got: object, expected: object) -> None:
    assert got == expected, f"expected {expected!r:.300}, got {got!r:.300}"


class Sandbox:
    def __init__(self, client: Any, name: str | None = None) -> None:
        self.client = client
        self.given = {"sandbox": name} if name else {}

    async def call(self, tool: str, **arguments: object) -> Any:
        result = await self.client.call_tool(tool, self.given | arguments)
        assert not result.is_error, result.content[0].text
        same(json.loads(result.content[0].text), result.structured_content)
        return result.structured_content

    async def fails(self, cause: str, tool: str, **arguments: object) -> None:
        result = await self.client.call_tool(tool, self.given | arguments)
        assert result.is_error and cause in result.content[0].text, result

    async def output(self, command: str, **arguments: object) -> Any:
        result = await self.call("run", command=command, **arguments)
        same((result["exit_code"], result["stderr"]), (0, ""))
        return result["stdout"]

    async def read_all(self, path: str) -> bytes:
        data, offset = b"", 0
        for _ in range(100):
            part = await self.call("read_file", path=path, offset=offset)
            text = part["content"]
            data += text.encode() if part["encoding"] == "utf-8" else base64.b64decode(text)
            if "next_offset" not in part:
                same(part["size"], len(data))
                return data
            offset = part["next_offset"]
        raise AssertionError("the file has no end")

    async def saved(self, note: str) -> bytes:
        return await self.read_all(re.findall(r"/tmp/[^;]+", note)[0])


async def commands(box: Sandbox) -> None:
    result = await box.call("run", command="cat; [[ a ]] && echo $K $PWD $USER; echo no >&2; exit 3",
                            env={"K": "v"}, workdir="/tmp", user="user")
    same([result[key] for key in ("state", "exit_code", "stdout", "stderr")],
         ["exit", 3, "v /tmp user\n", "no\n"])
    await box.fails("/nowhere", "run", command="true", workdir="/nowhere")
    await box.fails("is missing the field 'command'", "run")
    result = await box.call("run", command="sleep 600", timeout_seconds=1)
    same((result["state"], result["exit_code"]), ("timeout", 124))


async def long_output(box: Sandbox) -> None:
    whole = "".join(f"{n}€\n" for n in range(1, 12001))
    result = await box.call("run", command=r"seq -f %g€ 12000; printf 'a\0\377é' >&2")
    head, omitted, tail = re.split(r"\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n", result["stdout"])
    assert head and tail and whole.startswith(head) and whole.endswith(tail)
    shown = len((head + tail).encode())
    assert shown <= 16384
    same(shown + int(omitted), len(whole.encode()))
    same(result["stderr"], r"a\x00\xffé")
    same([await box.saved(note) for note in result["notes"]], [whole.encode(), b"a\0\xff\xc3\xa9"])


async def files(box: Sandbox) -> None:
    data = bytes(range(256)) * 200
    await box.call("write_file", path="/a/b/data", content=base64.b64encode(data).decode(), encoding="base64")
    await box.call("write_file", path="/a/b/data", content="é€", append=True)
    same(await box.read_all("/a/b/data"), data + "é€".encode())
    part = await box.call("read_file", path="/a/b/data", offset=len(data), length=4)
    same((part["content"], part["next_offset"]), ("é", len(data) + 2))
    await box.call("write_file", path="empty", content="")
    same(await box.read_all("empty"), b"")
    await box.fails("No such file", "read_file", path="/a/none")
    await box.fails("must be padded base64", "write_file", path="/a/c", content="?", encoding="base64")
    await box.fails("Permission denied", "write_file", path="/a/c", content="", user="user")


async def background(box: Sandbox) -> None:
    await box.output("mkfifo /go /gone")
    started = await box.call("run", command="echo one; cat /go /gone; sleep 600", background=True)
    command = {"command_id": started["command_id"]}
    result = started
    for _ in range(60):
        result = await box.call("wait", wait_seconds=1, **command)
        if result["stdout"]:
            break
    same((result["state"], result["stdout"]), ("running", "one\n"))
    await box.output("echo two >/go; : >/gone")
    await box.call("kill", signal="TERM", **command)
    result = await box.call("wait", cursor=result["cursor"], wait_seconds=60, **command)
    same((result["state"], result["exit_code"], result["stdout"]), ("signal", 143, "two\n"))


async def progress_and_cancellation(box: Sandbox) -> None:
    ticks: asyncio.Queue[float] = asyncio.Queue()

    async def tick(progress: float, total: object, message: object) -> None:
        ticks.put_nowait(progress)

    await box.output("mkfifo /held")
    arguments = box.given | {"command": "sleep 600 >/held"}
    slow = asyncio.create_task(box.client.call_tool("run", arguments, progress_callback=tick))
    reader = await box.call("run", command="exec </held; touch /joined; cat", background=True)
    assert await ticks.get() < await ticks.get()
    await box.output("until [ -e /joined ]; do sleep 0.1; done")
    slow.cancel()
    same((await box.call("wait", command_id=reader["command_id"], wait_seconds=30))["state"], "exit")


async def branching(box: Sandbox) -> None:
    pid = await box.output("echo before >/state; sleep 600 >/dev/null 2>&1 & echo -n $!")
    await box.call("checkpoint", checkpoint="good")
    await box.fails("already", "checkpoint", checkpoint="good")
    await box.output(f"echo after >/state; kill {pid}")
    names = (await box.call("fork", count=2, checkpoint="good"))["sandboxes"]
    forks = [Sandbox(box.client, name) for name in names]
    look = f"cat /state /proc/{pid}/comm; echo $SPACE_FORK_INDEX"
    same(await asyncio.gather(*(fork.output(look) for fork in forks)),
         ["before\nsleep\n0\n", "before\nsleep\n1\n"])
    await box.call("rollback", checkpoint="good")
    same(await box.output(look), "before\nsleep\n\n")
    await forks[0].call("remove")
    await forks[0].fails("no sandbox", "run", command="true")
    listed = (await Sandbox(box.client).call("list"))["sandboxes"]
    same([(row["sandbox"], row["checkpoints"], row.get("forked_from")) for row in listed],
         [(box.given["sandbox"], ["good", "before-rollback"], None), (names[1], [], box.given["sandbox"])])
    await box.call("remove", checkpoint="good")
    await box.fails("good", "rollback", checkpoint="good")


async def without_bash(box: Sandbox) -> None:
    same(await box.output("echo $0; rm /bin/bash"), "bash\n")
    same(await box.output("echo $0"), "/bin/sh\n")


async def restarted(client: Any) -> None:
    (row,) = (await Sandbox(client).call("list"))["sandboxes"]
    result = await Sandbox(client, row["sandbox"]).call("run", command="cat /kept")
    same(result["stdout"], "kept")
    same([warning["reason"] for warning in result["warnings"]], ["processes_lost"])


async def main(scenario: str) -> None:
    (entry,) = json.load(sys.stdin)["mcpServers"].values()
    server = mcp.StdioServerParameters(**entry)
    async with mcp.Client(server, mode="auto" if scenario == "all" else "legacy") as client:
        print(client.protocol_version, *(tool.name for tool in (await client.list_tools()).tools))
        assert "example.com" in client.instructions
        if scenario == "restarted":
            await restarted(client)
            return
        box = Sandbox(client, (await Sandbox(client).call("create"))["sandbox"])
        if scenario == "all":
            parts = commands, long_output, files, background, progress_and_cancellation
            await asyncio.gather(*(part(box) for part in parts))
            await branching(box)
        else:
            await without_bash(box)
            await box.call("write_file", path="/kept", content="kept")


asyncio.run(main(sys.argv[1]))
