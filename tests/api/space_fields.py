"""Sends every JSON field of the SPACE API's requests, and checks the effect of each field. See evidence.py.

usage: space_fields.py PROVEN

The environment variables API and TOKEN must be set. The names of the proven fields are written to
the file PROVEN.
"""

import asyncio
import base64
import json
import os
import re
import sys
import time
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote

from evidence import Evidence, Reply, begin, exchange, guest, inspect, reaches, tool
from websockets.client import connect

API = os.environ["API"]
NOBODY = "01890000-0000-7000-8000-000000000000"
SAMPLES = json.loads(Path(__file__).with_name("samples.json").read_text())
evidence = Evidence()
prove = evidence.prove


def send(method: str, target: str, body: Any = None, **extra: str) -> Reply:
    path, _, query = target.partition("?")
    for its_method, template, operation in evidence.documents.operations():
        if its_method == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/:]+", template), path):
            evidence.sent.update(f"{operation['operationId']}?{name}" for name in parse_qs(query))
            if schema := evidence.documents.body_schema(operation):
                evidence.sending(schema, body)
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}", "Content-Type": "application/json"}
    headers |= {"Idempotency-Key": str(uuid.uuid4())} | {key.replace("_", "-"): text for key, text in extra.items()}
    return exchange(API, method, "/v1" + target, None if body is None else json.dumps(body).encode(), headers)


def ask(method: str, target: str, body: Any = None) -> Any:
    reply = send(method, target, body)
    assert reply.status < 300, (method, target, reply)
    return reply.json


def refusal(method: str, target: str, body: Any = None) -> int:
    return send(method, target, body).status


def operate(method: str, target: str, body: Any = None) -> Any:
    accepted = ask(method, target, body)
    for _ in range(3000):
        operation = ask("GET", f"/operations/{accepted['operation_id']}")
        if operation["completed_at"]:
            break
        time.sleep(0.1)
    assert operation["state"] == "succeeded", operation
    return operation


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def seconds_until(moment: str) -> float:
    return datetime.fromisoformat(moment.replace("Z", "+00:00")).timestamp() - time.time()


class Shared:
    sandbox = at = created = ""


def files(verb: str, **body: Any) -> Any:
    return ask("POST", f"{Shared.at}/files:{verb}", body)


def secrets() -> None:
    def stored(name: str, **body: Any) -> Any:
        ask("PUT", f"/secrets/{name}", {"value": "v", "hosts": ["a.test"]} | body)
        return next(row for row in ask("GET", "/secrets")["data"] if row["name"] == name)

    row = stored("KEY", header="X-Key", format="Key {}", methods=["GET"], path_prefixes=["/p"], inherit=True)
    prove("hosts header format", [row["hosts"], row["key"].lower(), row["format"]], [["a.test:443"], "x-key", "Key {}"])
    prove("methods path_prefixes inherit", [row["methods"], row["paths"], row["inherit"]], [["GET"], ["/p"], True])
    row = stored("BASIC", basic_user="someone", rate="5/1m", expires_in="1h")
    prove("basic_user rate", [row["user"], row["rate_count"], row["rate_ms"]], ["someone", 5, 60000])
    prove("expires_in", 3000 < seconds_until(row["expires_at"]) <= 3600)
    prove("query_key", stored("QUERY", query_key="k")["key"], "k")
    # No API call shows a secret's value, so check that the vault refuses a value that would break its header.
    prove("value", refusal("PUT", "/secrets/BROKEN", {"value": "a\nb", "hosts": ["a.test"]}), 400)

    asked = {"provider": "aws_secrets_manager", "request_id": "first", "secret_arn": "arn:KEY"}
    first = ask("POST", "/credential-references", asked)
    prove("request_id", ask("POST", "/credential-references", asked | {"request_id": "second"}) != first)
    prove("secret_arn", refusal("POST", "/credential-references", asked | {"request_id": "3", "secret_arn": "NO"}), 403)
    prove("provider", refusal("POST", "/credential-references", asked | {"provider": "other"}), 422)


def creating() -> None:
    def refused(**members: Any) -> int:
        return refusal("POST", "/sandboxes", {"template": "seed"} | members)

    prove("runtime", refused(runtime="gvisor"), 400)
    prove("disk_mib", refused(resources={"disk_mib": 1}), 400)
    prove("auto_lifecycle", refused(auto_lifecycle={"stages": [{"condition_set": "x", "at": "1s", "action": "stop"}]}), 400)
    body = {
        "template": "seed",
        "name": "members",
        "env": {"OUTER": "set"},
        "metadata": {"a": 1},
        "resources": {"vcpu": 2, "memory_mib": 514},
        "secrets": ["KEY"],
        "idle_timeout": "2h",
        "idle_action": "delete",
        "network_policy": {"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]}},
    }
    operation = operate("POST", "/sandboxes", body)
    Shared.sandbox, Shared.created = operation["target_id"], operation["id"]
    Shared.at = f"/sandboxes/{Shared.sandbox}"
    view, row = ask("GET", Shared.at), inspect(Shared.sandbox)
    prove("template name metadata", [row["template"], view["name"], view["metadata"]], ["seed:latest", "members", {"a": 1}])
    prove("resources vcpu memory_mib", [row["cpus"], row["memory_bytes"]], [2, 514 << 20])
    prove("env secrets", [guest(Shared.sandbox, "echo $OUTER"), row["secrets"]], ["set", ["KEY"]])
    prove("idle_timeout idle_action", row["stages"], [{"after_ms": 7200000, "action": "delete", "despite_commands": True}])
    prove("network_policy", [reaches(Shared.sandbox, f"https://{host}.test") for host in "ab"], [True, False])
    ask("POST", f"{Shared.at}:set_timeout", {"timeout": "3h"})
    prove("timeout", inspect(Shared.sandbox)["stages"][0]["after_ms"], 10800000)


def volumes() -> None:
    first, second = (ask("POST", "/volumes", {"type": "ebs", "size_gib": 2})["target_id"] for _ in range(2))
    prove("type", refusal("POST", "/volumes", {"type": "nfs", "size_gib": 2}), 422)
    prove("size_gib", ask("GET", f"/volumes/{first}")["size_gib"], 2)
    ask("PATCH", f"/volumes/{first}", {"size_gib": 3})
    prove("size_gib", ask("GET", f"/volumes/{first}")["size_gib"], 3)
    prove("after", [row["volume_id"] for row in ask("GET", f"/volumes?after={first}")["volumes"]], [second])
    mounts = [{"volume_id": first, "permissions": "read_only", "mount": "/a"}, {"type": "ebs", "size_gib": 1, "mount": "/b"}]
    sandbox = operate("POST", "/sandboxes", {"template": "seed", "volume_mounts": mounts})["target_id"]
    attached = [[row["path"], row["mode"], row["size_bytes"] >> 30] for row in inspect(sandbox)["volumes"]]
    prove("volume_mounts volume_id permissions mount type size_gib", attached, [["/a", "ro", 3], ["/b", "rw", 1]])
    tool("space-rm", sandbox)
    tool("space-volume", "rm", *tool("space-volume", "ls", "-q").split())


def updating() -> None:
    policy = {
        "version": "v1",
        "egress": {
            "default_action": "deny",
            "ask_timeout_seconds": 1,
            "allow": [
                {"domain": "a.test"},
                {"domain": "b.test", "ports": [8443], "methods": ["GET"], "path_prefix": "/p"},
                {"domain": "c.test", "resolves_to": "203.0.113.0/24"},
                {"public": True, "ports": [22]},
                {"wildcard_domain": "*.d.test"},
                {"domain": "e.test", "protocol": "udp", "ports": [123]},
            ],
            "deny": [{"ip": "203.0.113.1"}, {"cidr": "203.0.113.128/25"}],
        },
        "tls_interception": "on",
        "tls_interception_exemptions": [{"domain": "c.test"}],
        "network_credential_rules": [
            {
                "rule_id": "r",
                "destination": {"exact_host": "a.test", "port": 443, "path_prefix": "/p"},
                "credential_header_bindings": [{"header_name": "x-key", "credential_reference_id": "KEY"}],
                "supported_http_methods": ["GET"],
            }
        ],
    }
    lifecycle = {
        "wake": {"on": ["command"]},
        "condition_sets": {
            "access_idle": {"kind": "inactivity", "activity_source": "access"},
            "command_idle": {"kind": "inactivity", "activity_source": "command"},
            "guest_activity": {"kind": "guest_activity", "max_guest_idle_extension": "1h"},
        },
        "stages": [
            {"condition_set": "access_idle", "at": "1h", "action": "pause"},
            {"condition_set": "command_idle", "at": "2h", "action": "suspend"},
            {"condition_set": "guest_activity", "at": "3h", "action": "stop"},
        ],
    }
    changes = {"network_policy": {"mode": "set", "policy": policy}, "auto_lifecycle": {"mode": "set", "policy": lifecycle}}
    operate("PATCH", Shared.at, changes | {"metadata": {"b": True}})
    prove("metadata", ask("GET", Shared.at)["metadata"], {"b": True})
    # The policy that the gateway enforces is the one that was sent.
    prove(
        "network_policy network_policy.policy version egress default_action allow deny domain ports methods path_prefix"
        " resolves_to protocol public wildcard_domain ip cidr tls_interception tls_interception_exemptions"
        " network_credential_rules rule_id destination exact_host port credential_header_bindings header_name"
        " credential_reference_id supported_http_methods ask_timeout_seconds",
        json.loads(tool("space-net", "--json", "show", Shared.sandbox)),
        policy,
    )
    row = inspect(Shared.sandbox)
    prove("wake on", row["notes"]["wake_on"], ["command"])
    prove(
        "auto_lifecycle auto_lifecycle.policy condition_sets access_idle command_idle guest_activity kind"
        " activity_source max_guest_idle_extension stages condition_set at action",
        [(stage["after_ms"] // 3600000, stage["action"], stage["despite_commands"]) for stage in row["stages"]],
        [(1, "pause", True), (2, "suspend", False), (3, "stop", False), (4, "stop", True)],
    )
    for key, change in changes.items():
        prove(f"{key}.mode", refusal("PATCH", Shared.at, {key: change | {"mode": "inherit_template_default"}}), 400)
    for key, value, status in ("vcpu", 1, 412), ("memory_mib", 1024, 412), ("disk_mib", 9001, 400):
        prove(f"resources {key}", refusal("PATCH", Shared.at, {"resources": {key: value}}), status)


def frames(session: Any) -> list[Any]:
    attach = session["attach"]
    reply = exchange(API, "GET", attach["events_url"], None, {"Authorization": f"Bearer {attach['token']}"})
    return [json.loads(line[5:]) for line in reply.data.decode().splitlines() if line.startswith("data:")]


def converse(session: Any, *sent: Any) -> tuple[list[Any], str]:
    """Sends the frames over the session's WebSocket. Returns the frames other than output, and the output."""

    async def run() -> list[Any]:
        socket = await connect(API.replace("http", "ws", 1) + session["attach"]["url"])
        for frame in {"type": "attach", "token": session["attach"]["token"]}, *sent:
            evidence.sending("ClientFrame", frame)
            await socket.send(json.dumps(frame))
        return [json.loads(message) async for message in socket]

    heard = asyncio.run(run())
    output = b"".join(base64.b64decode(frame.get("data_base64", "")) for frame in heard)
    return [frame for frame in heard if "data_base64" not in frame], " ".join(output.decode().split())


def commands() -> None:
    def start(script: str, collection: str = "commands", **members: Any) -> Any:
        return ask("POST", f"{Shared.at}/{collection}", {"command": ["sh", "-c", script]} | members)

    line = {"type": "input", "seq": 7, "data_base64": encoded("typed\n")}
    session = start("read x; echo $x $A $PWD $(id -un)", env={"A": "a"}, cwd="/tmp", user="user", stdin=True)
    heard, output = converse(session, {"type": "heartbeat", "seq": 1, "signal": 9}, line)
    prove("command env cwd user stdin token type data_base64", output, "typed a /tmp user")
    prove("seq", {"type": "input_accepted", "seq": 7} in heard)
    assert [frame["code"] for frame in heard if frame["type"] == "error"] == ["attach_frame_invalid"], heard
    prove("timeout", frames(start("sleep 600", timeout="0.1s"))[-2]["status"], "timed_out")
    heard, _ = converse(start("exec sleep 600"), {"type": "signal", "seq": 1, "signal": 15})
    prove("signal", heard[-2]["exit_code"], 143)
    prove("pty cols rows", converse(start("stty size", pty={"cols": 100, "rows": 30}))[1], "30 100")
    resize = {"type": "resize", "cols": 90, "rows": 20}
    prove("cols rows", converse(start("read x; stty size", "terminal-sessions"), resize, line)[1], "typed 20 90")
    session = start("echo $A $PWD; stty size", "terminal-sessions", env={"A": "a"}, cwd="/tmp", size={"cols": 50, "rows": 10})
    prove("command env cwd size", converse(session)[1], "a /tmp 10 50")

    process = tool("space-exec", "-d", Shared.sandbox, "sleep", "600")
    ask("POST", f"{Shared.at}/processes/{process}:signal", {"signal": 1})
    for _ in range(600):
        if signal := ask("GET", f"{Shared.at}/processes/{process}").get("signal"):
            break
        time.sleep(0.1)
    prove("signal", signal, 1)


def file_calls() -> None:
    files("write", path="/tmp/f/a/one", data_base64=encoded("hel"), parents=True, user="user")
    files("write", path="/tmp/f/a/one", data_base64=encoded("lo"), append=True)
    files("write_batch", entries=[{"path": "/tmp/f/b/two", "data_base64": encoded("t")}], parents=True, user="user")
    files("write_batch", entries=[{"path": "/tmp/f/b/two", "data_base64": encoded("wo"), "append": True}])
    files("mkdir", path="/tmp/f/c", user="user")
    files("rename", old_path="/tmp/f/b/two", new_path="/tmp/f/b/2")
    seen = guest(Shared.sandbox, "cd /tmp/f && cat a/one b/2 && stat -c ' %U' a/one b/2 c && mkdir -p -m 700 /tmp/shut/in")
    prove("path data_base64 parents append user entries old_path new_path", seen.split(), ["hellotwo"] + ["user"] * 3)
    prove("FileMkdirRequest.parents", refusal("POST", f"{Shared.at}/files:mkdir", {"path": "/tmp/x/y", "parents": False}), 404)
    read = send("POST", f"{Shared.at}/files:read", {"path": "/tmp/f/a/one", "offset": 1, "length": 3})
    prove("path offset length", read.data, b"ell")
    prove("path", files("stat", path="/tmp/f/a/one")["entry"]["size_bytes"], 5)
    prove("path depth", len(files("list", path="/tmp/f", depth=2)["entries"]), 5)
    guest(Shared.sandbox, "mkdir -p /tmp/f/" + "d/" * 129)
    assert refusal("POST", f"{Shared.at}/files:list", {"path": "/tmp/f", "depth": 129}) == 400
    files("remove", path="/tmp/f", recursive=True)
    prove("path recursive", refusal("POST", f"{Shared.at}/files:stat", {"path": "/tmp/f"}), 404)
    shut = {"path": "/tmp/shut/in/x", "user": "user"}
    renaming = {"old_path": shut["path"], "new_path": "/tmp/x", "user": "user"}
    for verb, body in ("stat", shut), ("list", shut), ("read", shut | {"length": 1}), ("remove", shut), ("rename", renaming):
        prove("user", refusal("POST", f"{Shared.at}/files:{verb}", body), 403)


def changes() -> None:
    def changed(**body: Any) -> list[str]:
        return sorted(file["path"] for file in files("modified", **body)["files"])

    guest(Shared.sandbox, "mkdir -p /tmp/w/below /tmp/w/node_modules")
    for verb in "changes_enable", "modified", "changes_disable":
        prove("user", refusal("POST", f"{Shared.at}/files:{verb}", {"user": "absent"}), 400)
    prove("enabled", refusal("POST", f"{Shared.at}/files:changes_enable", {"enabled": False}), 400)
    files("changes_enable", roots=["/tmp/w"], include_globs=["*.c"], exclude_globs=["x.*"], use_default_excludes=False)
    attach = ask("POST", f"{Shared.at}/file-watch-sessions", {"path": "/tmp/w", "recursive": True})["attach"]
    with begin(API, "GET", attach["events_url"], None, {"Authorization": f"Bearer {attach['token']}"}) as stream:
        guest(Shared.sandbox, "cd /tmp/w && touch below/a.c x.c b.h node_modules/m.c")
        event = next(line for line in stream if line.startswith(b"data:") and b"file_event" in line)
    prove("path recursive", json.loads(event[5:])["path"].endswith("below/a.c"))
    prove("roots include_globs exclude_globs use_default_excludes", changed(), ["below/a.c", "node_modules/m.c"])
    prove("cursor", changed(cursor=files("modified")["cursor"]), [])
    prove("since", changed(since="2999-01-01T00:00:00Z"), [])
    prove("window_seconds", [len(changed(window_seconds=600)), changed(window_seconds=0)], [2, []])


def ports() -> None:
    def exposure(port: int) -> tuple[str, str, str]:
        row = next(row for row in ask("GET", f"{Shared.at}/ports")["exposures"] if row["port"] == port)
        return row["protocol"], row["visibility"], row["desired_state"]

    ask("POST", f"{Shared.at}/ports/1/open", {"protocol": "http", "visibility": "public"})
    prove("protocol visibility", exposure(1), ("http", "public", "open"))
    ask("POST", f"{Shared.at}/ports/2/close", {"protocol": "http"})
    prove("protocol", exposure(2), ("http", "private", "closed"))
    for port, kind, protocol in (3, "port", "tcp"), (4, "protocol", "cdp"):
        session = ask("POST", f"{Shared.at}/{kind}-sessions", {"port": port, "protocol": protocol})
        prove("port protocol", [session["target_protocol"], exposure(port)[2]], [protocol, "open"])
    prove("expires_in", 0 < seconds_until(ask("POST", f"{Shared.at}/ports/5/link", {"expires_in": "9m"})["expires_at"]) <= 540)


def branching() -> None:
    guest(Shared.sandbox, "echo before >/dev/shm/file")
    operate("POST", f"{Shared.at}:checkpoint")
    guest(Shared.sandbox, "echo after >/dev/shm/file")
    snapshot = ask("GET", f"{Shared.at}/snapshots")["data"][0]["id"]
    body = {"count": 2, "snapshot_name": snapshot, "name": "child", "metadata": {"n": 2}, "env": {"B": "b"}}
    children = [result["sandbox_id"] for result in operate("POST", f"{Shared.at}:fork", body)["result"]["results"]]
    view = ask("GET", f"/sandboxes/{children[0]}")
    prove("count name metadata", [len(children), view["name"], view["metadata"]], [2, "child", {"n": 2}])
    prove("snapshot_name env", guest(children[0], "echo $B $(cat /dev/shm/file)"), "b before")
    tool("space-rm", *children)
    operation = operate("POST", f"{Shared.at}:rollback", {"snapshot_name": snapshot, "auto_restart": True})
    prove("auto_restart", operation["result"]["state"], "running")
    prove("snapshot_name", guest(Shared.sandbox, "cat /dev/shm/file"), "before")
    # Only the refusal is checked here, because ../api-safety.bats tests a cold start of a suspended sandbox.
    prove("cold", refusal("POST", f"{Shared.at}:start", {"cold": True}), 409)


def path_of(template: str) -> str:
    ids = {"sandbox_id": Shared.sandbox, "operation_id": Shared.created, "session_id": f"proc_{NOBODY}", "port": "1"}
    ids |= {"snapshot_id": f"snap_{NOBODY}", "credential_reference_id": NOBODY, "volume_id": NOBODY}
    return re.sub(r"\{(\w+)\}", lambda match: ids.get(match[1], "x"), template)


def queries() -> None:
    for method, template, operation in evidence.documents.operations():
        for name in {"limit", "cursor"}.intersection(evidence.documents.query(operation)):
            prove(f"{operation['operationId']}?{name}", refusal(method, f"{path_of(template)}?{name}=x"), 400)
    sessions = ask("GET", f"{Shared.at}/sessions?kind=terminal")["data"]
    prove("kind", {session["kind"] for session in sessions}, {"terminal"})
    for name, value in ("sandbox_id", f"sbx_{NOBODY}"), ("secret", "ABSENT"), ("since", "2999-01-01T00:00:00Z"):
        prove(name, ask("GET", f"/audit-log?{name}={quote(value)}")["data"], [])
    assert ask("GET", "/audit-log?unheard_of=")["data"]
    assert refusal("GET", "/sandboxes?limit=1&limit=2") == 400
    assert send("GET", f"/operations/{Shared.created}/events?limit=1", Accept="text/event-stream").status == 400


def unknowns() -> None:
    """Checks that every route refuses a request if it would have to ignore a part of that request."""
    for method, template, operation in evidence.documents.operations():
        if template in ("/healthz", "/metrics") or "{rest}" in template:
            continue
        path, schema = path_of(template), evidence.documents.body_schema(operation)
        sample = SAMPLES[schema] if schema else {}
        replies = [send(method, f"{path}?unheard_of=1", sample), send(method, path, sample | {"unheard_of": 1})]
        assert all(reply.status in (400, 422) and b"unheard_of" in reply.data for reply in replies), (template, replies)
    misspelt: list[dict[str, Any]] = [{"networkPolicy": {}}, {"allow_internet_access": False}, {"resources": {"cpus": 2}}]
    for members in misspelt:
        assert refusal("POST", "/sandboxes", {"template": "seed"} | members) == 422, members
    files("stat", path="/", a=None, b=False, c="", d=[], e={})
    assert send("PATCH", Shared.at, {}, If_Match='"stale"').status == 400
    assert send("PATCH", Shared.at, {}, Content_Encoding="gzip").status == 415
    assert tool("space-ls", "-q").split() == [Shared.sandbox] and inspect(Shared.sandbox)["state"] == "running"


evidence.run([secrets, creating, volumes, updating, commands, file_calls, changes, ports, branching, queries, unknowns], sys.argv[1])
