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


async def images(box: Sandbox) -> None:
    """The server looks only at the first bytes, so the rest is filler. The PNG is as large as an image may be."""
    starts = {"png": b"\x89PNG\r\n\x1a\n", "jpeg": b"\xff\xd8\xff", "gif": b"GIF89a\0", "webp": b"RIFF\0\0\0\0WEBP"}
    for kind, start in starts.items():
        data = start.ljust(3_000_000 if kind == "png" else 100, b"\0")
        await box.call("write_file", path=f"/{kind}", content=base64.b64encode(data).decode(), encoding="base64")
        result = await box.client.call_tool("read_file", box.given | {"path": f"/{kind}"})
        same(result.structured_content, {"media_type": f"image/{kind}", "size": len(data)})
        image = result.content[1]
        same((image.type, image.mime_type, base64.b64decode(image.data)), ("image", f"image/{kind}", data))
    same(await box.read_all("/gif"), starts["gif"].ljust(100, b"\0"))
    await box.output("echo >>/png; echo GIF89a is a format >/text")
    await box.fails("larger than 3000000 bytes", "read_file", path="/png")
    same((await box.call("read_file", path="/text"))["content"], "GIF89a is a format\n")


async def edits(box: Sandbox) -> None:
    await box.output(r"""mkdir /e; cd /e; printf '\357\273\277one\r\ntwo\r\n\351\0' >dos; seq 1 6 >script; chmod 750 script
                         ln -s script link; echo aaa >overlap; : >empty; mkfifo pipe; truncate -s 9M large""")
    await box.call("edit_file", path="/e/dos", old_text="one\ntwo", new_text="1\n2\r\n$&")
    same(await box.read_all("/e/dos"), b"\xef\xbb\xbf1\r\n2\r\n$&\r\n\xe9\0")
    await asyncio.gather(*(box.call("edit_file", path="/e/link" if n % 2 else "/e/script", old_text=f"{n}\n", new_text="x")
                           for n in range(1, 7)))
    same(await box.output("cd /e; cat script; stat -c %a script; readlink link"), "xxxxxx750\nscript\n")
    for name, cause in (("overlap", "more than once"), ("empty", "not in the file"), ("pipe", "not a regular file"),
                        ("large", "larger than 8M"), ("none", "No such file")):
        await box.fails(cause, "edit_file", path=f"/e/{name}", old_text="aa", new_text="b")
    await box.fails("would grow beyond", "edit_file", path="/e/script", old_text="x", new_text="y" * 2_000_000, replace_all=True)
    same(await box.output("cat /e/overlap /e/script"), "aaa\nxxxxxx")


async def listing(box: Sandbox) -> None:
    await box.output("mkdir -p /l/many; cd /l; echo 12 >'a b'; ln -s many link; cd many; seq 1000 1999 | xargs touch")
    same((await box.call("list_directory", path="/l"))["entries"],
         [{"name": "a b", "type": "file", "size": 3}, {"name": "link", "type": "symlink", "target": "many"},
          {"name": "many", "type": "directory"}])
    first = await box.call("list_directory", path="/l/link")
    rest = await box.call("list_directory", path="/l/link", offset=first["next_offset"])
    assert "next_offset" not in rest
    same([entry["name"] for entry in first["entries"] + rest["entries"]], [str(n) for n in range(1000, 2000)])
    await box.fails("No such file", "list_directory", path="/l/none")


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


def transport_for(entry: dict[str, Any]) -> Any:
    if "url" not in entry:
        return mcp.StdioServerParameters(**entry)
    http_client = importlib.import_module("httpx2").AsyncClient(headers=entry["headers"], timeout=300, trust_env=False)
    return importlib.import_module("mcp.client.streamable_http").streamable_http_client(entry["url"], http_client=http_client)


async def main(scenario: str) -> None:
    (entry,) = json.load(sys.stdin)["mcpServers"].values()
    async with mcp.Client(transport_for(entry), mode="auto" if scenario in ("all", "streams") else "legacy") as client:
        print(client.protocol_version, *(tool.name for tool in (await client.list_tools()).tools))
        assert "example.com" in client.instructions
        if scenario == "restarted":
            await restarted(client)
            return
        box = Sandbox(client, (await Sandbox(client).call("create"))["sandbox"])
        if scenario == "all":
            parts = commands, long_output, files, edits, listing, background, progress_and_cancellation
            await asyncio.gather(*(part(box) for part in parts))
            await branching(box)
        elif scenario == "streams":
            await asyncio.gather(images(box), progress_and_cancellation(box))
        else:
            await without_bash(box)
            await box.call("write_file", path="/kept", content="kept")


asyncio.run(main(sys.argv[1]))
