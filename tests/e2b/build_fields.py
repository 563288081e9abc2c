"""The part of e2b_fields.py that builds templates, from the image $IMAGE of e2b_registry."""

import io
import json
import os
import tarfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from control_api import API, control, prove, succeed
from evidence import exchange, guest, inspect, tool

IMAGE = os.environ["IMAGE"]
LOGIN = {"type": "registry", "username": "user", "password": "sesame"}


def wait(at: str) -> Any:
    for _ in range(3000):
        if (status := succeed("GET", f"{at}/status"))["status"] in ("ready", "error"):
            return status
        time.sleep(0.1)
    raise AssertionError(status)


def build(new: Any, **start: Any) -> Any:
    made = succeed("POST", "/v3/templates", "E2bNewBuild", new)
    at = f"/templates/{made['templateID']}/builds/{made['buildID']}"
    reply = control("POST", f"/v2{at}", "E2bStartBuild", start)
    return wait(at) | {"at": at} if reply.status == 202 else {"status": reply.status}


def failure(**start: Any) -> str:
    return str(build({"name": "failed"}, **start)["reason"]["message"])


def upload(name: str, entry: tarfile.TarInfo, contents: bytes = b"") -> str:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        entry.size = len(contents)
        archive.addfile(entry, io.BytesIO(contents))
    target = str(succeed("GET", f"/templates/any/files/{name}")["url"]).removeprefix(API)
    assert exchange(API, "PUT", target, data.getvalue(), {}).status == 200
    return target


def pulls() -> None:
    requests = Path("requests")
    before = requests.stat().st_size
    ceiling = Path("ceiling.json")
    ceiling.write_text(json.dumps({"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]}}))
    tool("space-scope", "set", "/", "--policy", str(ceiling))
    assert "does not allow 203.0.113.10" in failure(fromImage=IMAGE, fromImageRegistry=LOGIN)
    tool("space-scope", "rm", "/")
    assert "does not allow 192.0.2.1" in failure(fromImage="192.0.2.1/on-the-host")
    assert "connection refused" in failure(fromImage=API.removeprefix("http://") + "/on-the-loopback")
    for local in "oci:small:a", f"{Path.cwd()}/layer.tar", "docker-archive:/layer.tar":
        assert "invalid reference format" in failure(fromImage=local), local
    assert requests.stat().st_size == before
    # Root is logged in to the registry, but the client is not.
    assert "unauthorized" in failure(fromImage=IMAGE)
    google = {"type": "gcp", "serviceAccountJson": "sesame"}
    prove("serviceAccountJson", "unauthorized" in failure(fromImage=IMAGE, fromImageRegistry=google))
    amazon = {"type": "aws", "awsAccessKeyId": "a", "awsSecretAccessKey": "b", "awsRegion": "c"}
    refused = build({"name": "failed"}, fromImage=IMAGE, fromImageRegistry=amazon)
    prove("awsAccessKeyId awsSecretAccessKey awsRegion", refused["status"], 400)


def first_build() -> Any:
    target = upload("file", tarfile.TarInfo("dir/file"), b"uploaded")
    for forged in target.replace("/file?", "/other?"), target + "0", target.partition("?")[0]:
        assert exchange(API, "PUT", forged, b"", {}).status == 401, forged
    # The three fields that only the SDK acts on are sent too.
    copy = {"type": "COPY", "args": ["dir/file", "/copied"], "filesHash": "file", "forceUpload": True, "gzip": True}
    steps: list[dict[str, Any]] = [{"type": "ENV", "args": ["OF_BUILD", "$OF_IMAGE too"]}, copy | {"resolveSymlinks": True}]
    new = {"name": "fields:one", "tags": ["default"], "cpuCount": 2, "memoryMB": 256, "minFreeDiskMb": 10240}
    commands = {"startCmd": "sleep 1; echo $OF_BUILD >/dev/shm/started", "readyCmd": "test -s '/dev/shm/started'"}
    built = build(new, fromImage=IMAGE, fromImageRegistry=LOGIN, steps=steps, **commands)
    prove("fromImage fromImageRegistry type username password", built.get("reason", built["status"]), "ready")
    sandbox = "sbx_" + succeed("POST", "/sandboxes", "E2bCreate", {"templateID": "fields:one"})["sandboxID"]
    row = inspect(sandbox)
    prove("name cpuCount memoryMB", [row["cpus"], row["memory_bytes"]], [2, 256 << 20])
    script = "cat /dev/shm/started; echo $OF_IMAGE $OF_BUILD; stat -c %U /copied; cat /copied; echo; df -Pm / | awk 'END { print $4 }'"
    *seen, free = guest(sandbox, script).splitlines()
    prove("startCmd readyCmd steps args filesHash forceUpload gzip resolveSymlinks", seen, ["kept too", "kept", "user", "uploaded"])
    prove("minFreeDiskMb", int(free) >= 10240)
    tool("space-rm", sandbox)

    def cached(steps: Any, **start: Any) -> int:
        # The last step ends the build, which is all that is needed here.
        logs = build({"name": "failed"}, fromImage=IMAGE, steps=[*steps, {"type": "END"}], **start)["logEntries"]
        return [entry["message"] for entry in logs].count("  cached")

    assert cached(steps) == 2
    prove("E2bBuildStep.force", cached([steps[0] | {"force": True}, copy]), 1)
    prove("E2bStartBuild.force", "unauthorized" in failure(fromImage=IMAGE, force=True))
    return built


def hostile_upload() -> Any:
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(Path.cwd())
    upload("link", link)
    steps: list[dict[str, Any]] = [{"type": "COPY", "args": ["link/auth.json", "/stolen"], "filesHash": "link"}]
    failed = build({"alias": "fields"}, fromTemplate="fields", steps=steps)
    reason = {"message": "[1/1] COPY: link/auth.json is not among the uploaded files", "step": "1"}
    prove("alias fromTemplate", [failed["templateID"], failed["reason"]], ["fields", reason])
    return failed


def logs(at: str) -> None:
    everything = succeed("GET", f"{at}/logs?source=persistent")["logs"]
    prove("source", [len(everything), control("GET", f"{at}/logs?source=x").status], [3, 400])
    prove("logsOffset limit", succeed("GET", f"{at}/status?logsOffset=1&limit=1")["logEntries"], everything[1:2])
    for route, key in ("status", "logEntries"), ("logs", "logs"):
        prove("level", succeed("GET", f"{at}/{route}?level=error")[key], everything[2:])
    prove("direction limit", succeed("GET", f"{at}/logs?direction=backward&limit=2")["logs"], everything[:0:-1])
    last = round(datetime.fromisoformat(everything[-1]["timestamp"]).timestamp() * 1000)
    prove("cursor", succeed("GET", f"{at}/logs?cursor={last}")["logs"], everything[2:])


def catalog(ready: str, failed: str) -> None:
    def tags() -> list[str]:
        return [tag["tag"] for tag in succeed("GET", "/templates/fields/tags") if tag["buildID"] == ready]

    def listed(query: str) -> list[str]:
        return [item["buildID"] for item in succeed("GET", f"/templates/fields/builds?{query}")]

    prove("E2bNewBuild.tags", tags(), ["default", "one"])
    added = succeed("POST", "/templates/tags", "E2bAddTags", {"target": f"fields:{ready}", "tags": ["two", "three"]})
    succeed("DELETE", "/templates/tags", "E2bRemoveTags", {"name": "fields", "tags": ["one", "three"]})
    prove("target name tags", [added["buildID"], tags()], [ready, ["default", "two"]])
    prove("statuses tags limit", [listed(query) for query in ("statuses=error", "tags=two", "limit=1")], [[failed], [ready], [failed]])
    newest = succeed("GET", "/v2/templates?limit=1")
    prove("limit", [[item["templateID"], item["buildID"], item["buildStatus"]] for item in newest], [["fields", ready, "error"]])
    for target in "/templates/fields/builds?nextToken=x", "/v2/templates?nextToken=x":
        prove("nextToken", control("GET", target).status, 400)
    for target in "/templates?teamID=a", "/v2/templates?teamID=a":
        prove("teamID", control("GET", target).status, 400)
    assert not succeed("GET", "/snapshots")


def strangers(at: str) -> None:
    key = {"X-API-Key": tool("space-token", "create", "--scope", "/builders", "builder")}
    name = next(line for line in tool("space-template", "ls", "-q").split() if line.startswith("fields."))
    for method, target in ("GET", f"{at}/status"), ("GET", "/templates/fields/tags"), ("DELETE", "/templates/fields"):
        assert exchange(API, method, target, None, key).status == 404, target
    assert exchange(API, "GET", f"/templates/aliases/{name}", None, key).status == 404
    assert exchange(API, "GET", "/templates", None, key).json == []
    theirs = exchange(API, "GET", "/templates/fields/files/file", None, key).json
    assert not theirs["present"] and succeed("GET", "/templates/fields/files/file")["present"]
    tool("space-token", "rm", "builder")
    assert exchange(API, "PUT", theirs["url"].removeprefix(API), b"", {}).status == 401


def builds() -> None:
    pulls()
    ready, failed = first_build(), hostile_upload()
    logs(failed["at"])
    catalog(ready["buildID"], failed["buildID"])
    strangers(ready["at"])
    for name in "fields", "failed":
        succeed("DELETE", f"/templates/{name}")
    assert succeed("GET", "/templates") == [] and tool("space-template", "ls", "-q") == "seed:latest"
