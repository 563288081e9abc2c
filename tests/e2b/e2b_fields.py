"""Sends every JSON field of E2B's requests, and checks that it is honoured or refused. See ../api/evidence.py.

usage: e2b_fields.py PROVEN

The environment variables that e2b.bash exports must be set.
"""

import base64
import json
import os
import re
import struct
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from http.client import HTTPResponse
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode

from build_fields import builds
from control_api import API, control, evidence, prove, succeed
from evidence import Reply, begin, exchange, guest, inspect, reaches, tool

ALL = "0.0.0.0/0"


class Shared:
    id = sandbox = at = token = volume = volume_token = ""


def lifetime(sandbox: str) -> int:
    """Returns the sandbox's remaining TTL, rounded to hours."""
    ends = datetime.fromisoformat(inspect(sandbox)["expires_at"].replace("Z", "+00:00"))
    return round((ends.timestamp() - time.time()) / 3600)


def refusals() -> None:
    def refused(**members: Any) -> int:
        return control("POST", "/v2/sandboxes", "E2bCreate", {"templateID": "base"} | members).status

    unserved: dict[str, Any] = {"secure": False, "mcp": {}, "pausedRetentionSeconds": 3600}
    for name, value in unserved.items():
        prove(name, refused(**{name: value}), 400)
    prove("iam tokens", refused(iam={"tokens": {"a": {}}}), 400)
    unserved = {"egressProxy": {}, "maskRequestHost": "a.test", "httpsPorts": [443]}
    for name, value in (unserved | {"dnsServers": ["203.0.113.1"], "exposeLocalhostPorts": False}).items():
        prove(name, refused(network={name: value}), 400)
    prove("autoPauseMemory", refused(autoPause=True, autoPauseMemory=False, autoResume={"enabled": True}), 400)
    prove("allow_internet_access", refused(allow_internet_access=False, metadata={"network.policy": "{}"}), 400)
    sizes = {"vcpu": 2, "memory_mib": 514}
    evidence.sending("E2bResources", sizes)
    prove("cpuCount vcpu", refused(cpuCount=1, metadata={"space.resources": json.dumps(sizes)}), 400)
    prove("memoryMB memory_mib", refused(memoryMB=512, metadata={"space.resources": json.dumps(sizes)}), 400)
    # These fields are misspelled, misplaced or unknown. Ignoring any of them would silently drop a restriction.
    assert refused(allowInternetAccess=False) == refused(allowPublicTraffic=False) == refused(internet=False) == 400
    assert refused(network={"deny_out": [ALL]}) == refused(network={"allow_internet_access": False}) == 400
    assert refused(iam={"role": "a"}) == refused(metadata={"Network_Policy": "{}"}) == 400
    assert not tool("space-ls", "-q")


def creating() -> None:
    body = {
        "templateID": "base",
        "timeout": 3600,
        "autoPause": True,
        "autoResume": {"enabled": True},
        "network": {"allowPublicTraffic": False, "allowOut": ["a.test"], "denyOut": [ALL], "dnsServers": [], "later": False},
        "metadata": {"job": "members", "space.resources": '{"vcpu": 2}'},
        "envVars": {"OUTER": "set"},
        "memoryMB": 514,
    }
    made = succeed("POST", "/v2/sandboxes", "E2bCreate", body | {"a": None, "b": False, "c": "", "d": [], "e": {}})
    Shared.id, Shared.token = made["sandboxID"], made["envdAccessToken"]
    Shared.sandbox, Shared.at = f"sbx_{Shared.id}", f"/sandboxes/{Shared.id}"
    row = inspect(Shared.sandbox)
    prove("templateID timeout", [row["template"], lifetime(Shared.sandbox)], ["seed:latest", 1])
    prove("autoPause autoResume enabled", [row["ttl_action"], row["notes"]["wake_on"]], ["suspend", ["access"]])
    prove("metadata", [succeed("GET", Shared.at)["metadata"], row["cpus"]], [{"job": "members"}, 2])
    prove("memoryMB envVars", [row["memory_bytes"], guest(Shared.sandbox, "echo $OUTER")], [514 << 20, "set"])
    prove("allowPublicTraffic", exchange(API, "GET", "/", None, {"Host": f"8000-{Shared.id}.preview.test"}).status, 403)
    prove("network allowOut denyOut", [reaches(Shared.sandbox, f"https://{host}.test") for host in "ab"], [True, False])


def content(method: str, target: str, body: bytes | None = None) -> Reply:
    path, _, query = target.partition("?")
    evidence.sent.update(f"/volumecontent/{{}}/{path}?{name}" for name in parse_qs(query))
    headers = {"Authorization": f"Bearer {Shared.volume_token}", "Content-Type": "application/json"}
    return exchange(API, method, f"/volumecontent/{Shared.volume}/{target}", body, headers)


def volumes() -> None:
    made = succeed("POST", "/volumes", "E2bNewVolume", {"name": "fields"})
    Shared.volume, Shared.volume_token = made["volumeID"], made["token"]
    prove("name", tool("space-volume", "ls", "-q"), "fields")
    body = {"templateID": "base", "volumeMounts": [{"name": "fields", "path": "/mounted"}]}
    sandbox = "sbx_" + succeed("POST", "/v2/sandboxes", "E2bCreate", body)["sandboxID"]
    change = {"uid": 5, "gid": 6, "mode": 0o710}
    evidence.sending("E2bVolumePathUpdate", change)
    content("PATCH", "path?path=/", json.dumps(change).encode())
    content("POST", f"dir?path=/a/dir&uid=1&gid=2&mode={0o750}&force=true")
    content("PUT", f"file?path=/b/file&uid=3&gid=4&mode={0o600}&force=true", b"text")
    seen = guest(sandbox, "cd /mounted; stat -c '%u %g %a' . a/dir b/file").splitlines()
    prove("volumeMounts name path uid gid mode force", seen, ["5 6 710", "1 2 750", "3 4 600"])
    prove("depth", [entry["name"] for entry in content("GET", "dir?path=/&depth=2").json], ["a", "dir", "b", "file"])
    assert [content("POST", f"dir?path=/c&{query}").status for query in ("uid=-1", "mode=99999", "force=1")] == [400] * 3
    tool("space-rm", sandbox)
    tool("space-volume", "rm", "fields")


def networking() -> None:
    def update(**body: Any) -> list[Any]:
        status = control("PUT", f"{Shared.at}/network", "E2bNetworkUpdate", body).status
        return [status, *(reaches(Shared.sandbox, f"https://{host}.test") for host in "ab")]

    prove("allowOut denyOut", update(allowOut=["b.test"], denyOut=[ALL]), [204, False, True])
    prove("allow_internet_access", update(allow_internet_access=False), [204, False, False])
    unserved: dict[str, Any] = {"egressProxy": {}, "dnsServers": ["203.0.113.1"]}
    for name, value in unserved.items():
        prove(name, update(**{name: value}), [400, False, False])


def secrets() -> None:
    made = succeed("POST", "/secrets", "E2bNewSecret", {"name": "My-Key", "value": "first-value", "metadata": {"a": "1"}})
    prove("name value metadata", [made["secretID"], made["metadata"], made["currentVersion"]], ["sec_my-key", {"a": "1"}, 1])
    changed = succeed("POST", "/secrets/my-key", "E2bSecretUpdate", {"value": "second-value", "metadata": {"b": "2"}})
    prove("value metadata", [changed["metadata"], changed["currentVersion"]], [{"b": "2"}, 2])
    random = {"name": "other", "value": "value", "randomizedPlaceholder": True}
    prove("randomizedPlaceholder", control("POST", "/secrets", "E2bNewSecret", random).status, 400)
    shown = [succeed("GET", f"/secrets/my-key?includePlaceholder={flag}").get("placeholder") for flag in ("true", "false")]
    prove("includePlaceholder", shown, ["${e2b.secrets.my-key}", None])
    succeed("POST", "/secrets", "E2bNewSecret", {"name": "other", "value": "other-value"})
    with begin(API, "GET", "/secrets?limit=1", None, {"X-API-Key": os.environ["E2B_API_KEY"]}) as first:
        rest = succeed("GET", f"/secrets?limit=1&nextToken={first.headers['X-Next-Token']}")
        prove("limit nextToken", [row["name"] for row in json.load(first) + rest], ["my-key", "other"])

    def network(value: str) -> Any:
        return {"rules": {"a.test": [{"transform": {"headers": {"X-Key": value}}}]}}

    def rules() -> Any:
        return json.loads(tool("space-net", "show", sandbox))["header_rules"]

    sandbox = "sbx_" + succeed("POST", "/sandboxes", "E2bCreate", {"templateID": "base", "network": network("a")})["sandboxID"]
    prove("rules transform headers", rules(), [{"host": "a.test", "name": "X-Key", "value": "a"}])
    succeed("PUT", f"/sandboxes/{sandbox}/network", "E2bNetworkUpdate", network("<${e2b.secrets.My-Key}>"))
    prove("rules", rules(), [{"host": "a.test", "name": "X-Key", "value": "<{}>", "secret": "my-key"}])
    tool("space-rm", sandbox)
    tool("space-secret", "rm", "my-key", "other")


def guest_headers(**extra: str) -> dict[str, str]:
    own = {"E2b-Sandbox-Id": Shared.id, "X-Access-Token": Shared.token, "Content-Type": "application/json"}
    return own | {name.replace("_", "-"): value for name, value in extra.items()}


def call(name: str, schema: str, **body: Any) -> Any:
    evidence.sending(schema, body)
    service = "process.Process" if schema.startswith("E2bProcess") else "filesystem.Filesystem"
    return exchange(API, "POST", f"/{service}/{name}", json.dumps(body).encode(), guest_headers()).json


def stream(name: str, schema: str, *bodies: Any) -> Iterator[Any]:
    def messages(response: HTTPResponse) -> Iterator[Any]:
        with response:
            while head := response.read(5):
                yield json.loads(response.read(struct.unpack(">BI", head)[1]))

    for body in bodies:
        evidence.sending(schema, body)
    data = b"".join(struct.pack(">BI", 0, len(text)) + text for text in (json.dumps(body).encode() for body in bodies))
    return messages(begin(API, "POST", f"/{name}", data, guest_headers(Content_Type="application/connect+json")))


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def commands() -> None:
    def start(script: str, config: Any = None, **members: Any) -> tuple[Any, Iterator[Any]]:
        process = {"cmd": "sh", "args": ["-c", script]} | (config or {})
        events = stream("process.Process/Start", "E2bProcessStart", {"process": process} | members)
        return next(events)["event"]["start"], events

    def output(events: Iterator[Any]) -> str:
        pieces = [piece for message in events for piece in message.get("event", {}).get("data", {}).values()]
        return " ".join(b"".join(map(base64.b64decode, pieces)).decode().split())

    _, events = start("echo $A $PWD; cat", {"envs": {"A": "a"}, "cwd": "/tmp"}, stdin=False)
    prove("process cmd args envs cwd stdin", output(events), "a /tmp")

    process, events = start("cat", tag="reader")
    joined = stream("process.Process/Connect", "E2bProcessChoice", {"process": {"tag": "reader"}})
    prove("process tag", next(joined)["event"]["start"], process)
    call("SendInput", "E2bProcessSendInput", process=process, input={"stdin": encoded("one ")})
    parts = [{"start": {"process": process}}, {"keepalive": {}}, {"data": {"input": {"stdin": encoded("two")}}}]
    list(stream("process.Process/StreamInput", "E2bProcessStreamInput", *parts))
    call("CloseStdin", "E2bProcessChoice", process=process)
    prove("process pid input stdin start keepalive data", output(events), "one two")

    script = "stty size; read x; stty size"
    process, events = start(script, pty={"size": {"cols": 100, "rows": 30}})
    first = next(events)
    call("Update", "E2bProcessUpdate", process=process, pty={"size": {"cols": 90, "rows": 20}})
    call("SendInput", "E2bProcessSendInput", process=process, input={"pty": encoded("\n")})
    prove("process pty size cols rows", output(iter([first, *events])), "30 100 20 90")

    process, events = start("exec sleep 600")
    call("SendSignal", "E2bProcessSignal", process=process, signal="SIGNAL_SIGTERM")
    prove("process signal", next(events)["event"]["end"]["status"], "signal: terminated")


def entries() -> None:
    call("MakeDir", "E2bPath", path="/tmp/f/a/b")
    call("Move", "E2bMove", source="/tmp/f/a", destination="/tmp/f/c")
    listed = call("ListDir", "E2bListDir", path="/tmp/f", depth=2)["entries"]
    prove("path source destination depth", [entry["path"] for entry in listed], ["/tmp/f/c", "/tmp/f/c/b"])
    prove("path", call("Stat", "E2bStat", path="/tmp/f/c")["entry"]["name"], "c")
    guest(Shared.sandbox, "mkdir -p /tmp/deep/" + "d/" * 129)
    assert "128 levels" in call("ListDir", "E2bListDir", path="/tmp/deep", depth=129)["message"]
    watcher = call("CreateWatcher", "E2bWatch", path="/tmp/f", recursive=True, includeEntry=True)["watcherId"]
    guest(Shared.sandbox, "mkdir /tmp/f/c/b/new")
    event = call("GetWatcherEvents", "E2bWatcher", watcherId=watcher)["events"][0]
    prove("path recursive includeEntry watcherId", [event["name"], event["entry"]["name"]], ["c/b/new", "new"])
    # The guest's kernel has no network filesystem to try this on, so the test checks the arguments of space-fs.
    for allowed in True, False:
        body = {"path": "/tmp/f", "allowNetworkMounts": allowed}
        events = stream("filesystem.Filesystem/WatchDir", "E2bWatch", body)
        next(events)
        newest = tool("pgrep", "--newest", "--list-full", "--exact", "space-fs")
        prove("allowNetworkMounts", "--local" in newest, not allowed)


def headers() -> None:
    def download(text: str, **extra: str) -> tuple[int, bytes]:
        reply = exchange(API, "GET", "/files?path=/tmp/digits", None, guest_headers(Range=text, **extra))
        return reply.status, reply.data if reply.status < 300 else b""

    def stat(target: str = "", **extra: str) -> Any:
        return exchange(API, "POST", f"/filesystem.Filesystem/Stat{target}", b"{}", guest_headers(**extra)).json.get("code")

    guest(Shared.sandbox, "printf 0123456789 >/tmp/real && ln -s real /tmp/digits")
    for text, expected in ("2-4", b"234"), ("7-", b"789"), ("-2", b"89"), ("8-99", b"89"), ("-99", b"0123456789"):
        assert download(f"bytes={text}") == (206, expected), text
    assert [download(text)[0] for text in ("bytes=10-", "bytes=-0", "bytes=4-2", "bytes=0-1,3-4", "x")] == [416] * 2 + [400] * 3
    assert download("bytes=2-4", If_Range='"old"') == (200, b"0123456789")
    assert stat() is None and stat(Connect_Timeout_Ms="1") == "deadline_exceeded"
    for extra in {"Connect_Timeout_Ms": "soon"}, {"Authorization": "Basic !"}, {"Connect_Protocol_Version": "2"}:
        assert stat(**extra) == "invalid_argument", extra
    assert stat("?user=root") == "invalid_argument"
    variables = exchange(API, "GET", "/envs", None, guest_headers()).json
    assert [variables[f"E2B_{name}"] for name in ("SANDBOX", "SANDBOX_ID", "TEMPLATE_ID")] == ["true", Shared.id, "base"]
    assert all(guest(Shared.sandbox, f"printenv {name}") == value for name, value in variables.items()), variables
    assert exchange(API, "GET", "/envs", None, guest_headers() | {"X-Access-Token": "wrong"}).status == 401
    for target in "/metrics", "/not-yet-invented":
        assert exchange(API, "GET", target, None, guest_headers()).status == 501, target


def logs() -> None:
    def entries(**query: Any) -> Any:
        return succeed("GET", f"/v2{Shared.at}/logs?{urlencode(query)}")["logs"]

    def milliseconds(entry: Any) -> int:
        return round(datetime.fromisoformat(entry["timestamp"]).timestamp() * 1000)

    tool("space-net", "deny", Shared.sandbox, "logged.test")
    guest(Shared.sandbox, "getent hosts logged.test || true")
    everything = entries()
    assert everything[0]["message"].startswith("sandbox.create") and everything == sorted(everything, key=milliseconds)
    prove("limit", entries(limit=2), everything[:2])
    prove("direction", entries(direction="backward"), everything[::-1])
    assert entries(direction="backward", limit=2) == everything[:-3:-1] and entries(limit=0) == []
    middle = milliseconds(everything[len(everything) // 2])
    later = [entry for entry in everything if milliseconds(entry) >= middle]
    prove("cursor", entries(cursor=middle), later)
    assert entries(cursor=middle - 1, direction="backward")[::-1] + later == everything
    prove("level search", {(entry["message"], entry["fields"]["logger"]) for entry in entries(level="warn", search="logged")},
          {("deny dns logged.test", "network")})
    old = succeed("GET", f"{Shared.at}/logs?start={middle}&limit=1")
    prove("start limit", [old["logEntries"], json.loads(old["logs"][0]["line"])["message"]], [later[:1], later[0]["message"]])
    for query in "limit=1001", "cursor=x", "direction=up", "level=loud":
        assert control("GET", f"/v2{Shared.at}/logs?{query}").status == 400, query
    assert control("GET", "/sandboxes/01890000-0000-7000-8000-000000000000/logs").status == 404
    stranger = {"X-API-Key": tool("space-token", "create", "--scope", "/strangers", "stranger").strip()}
    assert exchange(API, "GET", f"{Shared.at}/logs", None, stranger).status == 404


def lifecycle() -> None:
    succeed("POST", f"{Shared.at}/timeout", "E2bTimeout", {"timeout": 600})
    succeed("POST", f"{Shared.at}/refreshes", "E2bRefresh", {"duration": 3600})
    succeed("POST", f"{Shared.at}/refreshes")
    prove("duration", lifetime(Shared.sandbox), 1)
    succeed("POST", f"{Shared.at}/timeout", "E2bTimeout", {"timeout": 7200})
    prove("timeout", lifetime(Shared.sandbox), 2)
    succeed("POST", f"{Shared.at}/connect", "E2bConnect", {"timeout": 10800})
    prove("timeout", lifetime(Shared.sandbox), 3)
    forks = succeed("POST", f"{Shared.at}/fork", "E2bFork", {"count": 2, "timeout": 14400})
    children = [f"sbx_{fork['sandbox']['sandboxID']}" for fork in forks]
    prove("count timeout", [lifetime(child) for child in children], [4, 4])

    def listed(path: str, **query: Any) -> list[str]:
        return [f"sbx_{row['sandboxID']}" for row in succeed("GET", f"{path}?{urlencode(query)}")]

    everyone = [Shared.sandbox, *children]
    prove("order limit", listed("/v2/sandboxes", order="asc", limit=2), everyone[:2])
    prove("nextToken", control("GET", "/v2/sandboxes?nextToken=x").status, 400)
    filters = {"metadata": "job=other", "state": "paused", "template": "other", "startedAfter": "2999-01-01T00:00:00Z"}
    for name, value in filters.items():
        prove(name, listed("/v2/sandboxes", **{name: value}) + listed("/sandboxes", **{name: value}), [])
    prove("start end", succeed("GET", f"{Shared.at}/metrics?start=9999999999") + succeed("GET", f"{Shared.at}/metrics?end=1"), [])
    tool("space-rm", *children)

    made = succeed("POST", f"{Shared.at}/snapshots", "E2bSnapshot", {"name": "mine", "memory": False}, "once")
    digests = tool("space-template", "ls", "--json")
    assert succeed("POST", f"{Shared.at}/snapshots", "E2bSnapshot", {"name": "mine", "memory": False}, "once") == made
    assert tool("space-template", "ls", "--json") == digests
    row = next(row for row in map(json.loads, digests.splitlines()) if row["reference"] == made["snapshotID"])
    prove("name memory", [made["names"], row["live"]], [["mine:default"], False])
    prove("name sandboxID", succeed("GET", "/snapshots?name=other") + succeed("GET", "/snapshots?sandboxID=other"), [])
    prove("limit nextToken", [control("GET", f"/snapshots?{name}=x").status for name in ("limit", "nextToken")], [400, 400])
    succeed("DELETE", "/templates/mine")

    guest(Shared.sandbox, "touch /dev/shm/mark")
    succeed("POST", f"{Shared.at}/pause")
    succeed("POST", f"{Shared.at}/resume", "E2bResume", {"memory": False, "timeout": 3600, "autoPause": False})
    prove("timeout autoPause", [lifetime(Shared.sandbox), inspect(Shared.sandbox)["ttl_action"]], [1, "delete"])
    prove("memory", guest(Shared.sandbox, "ls /dev/shm"), "")
    succeed("POST", f"{Shared.at}/pause", "E2bPause", {"memory": False})
    prove("memory", [inspect(Shared.sandbox)["state"], succeed("GET", Shared.at)["pauseMode"]], ["stopped", "filesystem"])
    # The client itself asked to discard the memory, so a plain connect may boot the sandbox.
    succeed("POST", f"{Shared.at}/connect")
    tool("space-pause", Shared.sandbox)
    before = inspect(Shared.sandbox)["vmm_pid"]
    succeed("POST", f"{Shared.at}/connect", "E2bConnect", {"memory": False})
    prove("memory", inspect(Shared.sandbox)["vmm_pid"] != before)


def routes_of_sdk() -> None:
    """Checks that each route of the SDK's generated client answers 501, or has its whole query tested."""
    spec = find_spec("e2b")
    assert spec and spec.origin
    tried = 0
    for source in (path.read_text() for path in sorted(Path(spec.origin).parent.glob("**/client/api/*/*.py"))):
        if not (found := re.search(r'"method": "(\w+)",\s+"url": f?"([^"]+)"', source)):
            continue
        method, template = found[1].upper(), re.sub(r"\{\w+\}", "{}", found[2])
        # A route that is served refuses this query before it does anything.
        if template.startswith("/volumecontent/"):
            reply = content(method, template.rpartition("/")[2] + "?unheard_of=1")
        else:
            reply = control(method, template.replace("{}", Shared.id) + "?unheard_of=1")
        tried += 1
        if reply.status == 501:
            continue
        assert reply.status == 400 and b"unheard_of" in reply.data, (method, template, reply)
        for name in re.findall(r'params\["(\w+)"\]', source):
            assert f"{template}?{name}" in evidence.proven, f"{method} {template} has no evidence for {name}"
    assert tried > 50, tried
    assert control("GET", "/not-yet-invented").status == 501


checks = [refusals, creating, volumes, networking, secrets, commands, entries, headers, logs, lifecycle, builds, routes_of_sdk]
evidence.run(checks, sys.argv[1])
