"""Tests through the Python SDK that access is limited and that reboots are reported. usage: safety.py CASE"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from e2b import Sandbox, Template  # type: ignore[import]
from e2b.exceptions import GuestUnresponsiveException  # type: ignore[import]

ALL = "0.0.0.0/0"
URLS = ["https://a.test", "https://b.test", "http://203.0.113.9", "http://198.51.100.9"]


def refuses(cause: str, call: Callable[[], object]) -> Exception:
    try:
        call()
    except Exception as error:
        assert cause in str(error), error
        return error
    raise AssertionError(f"not refused: {cause}")


def tool(name: str, *arguments: str) -> Any:
    return json.loads(subprocess.run([name, "--json", *arguments], check=True, stdout=subprocess.PIPE).stdout)


def reached(sandbox: Sandbox) -> list[str]:
    """Returns the URLS that the sandbox's policy allows. It only checks the policy, and sends no traffic."""
    check = ["space-net", "check", f"sbx_{sandbox.sandbox_id}"]
    return [url for url in URLS if subprocess.run([*check, url], stdout=subprocess.DEVNULL).returncode == 0]


def requests() -> None:
    policy = json.dumps({"egress": {"default_action": "deny", "allow": [{"domain": "a.test"}]}})
    for hosts in ["a.test"], ["203.0.113.9"]:
        refuses("400: allowOut alone", lambda: Sandbox.create(network={"allow_out": hosts}))
    refuses("400: ", lambda: Sandbox.create(metadata={"network.policy": policy}, network={"deny_out": [ALL]}))
    refuses("400: ", lambda: Sandbox.create(metadata={"network.policy": policy}, allow_internet_access=True))
    wrong = {"network.policy": policy.replace("egress", "egres"), "network.tls_interception": "yes", "space.resources": "{"}
    for key, value in wrong.items():
        refuses(key, lambda: Sandbox.create(metadata={key: value}))
    with Sandbox.create(metadata={"network.policy": policy, "job": "a"}) as sandbox:
        assert reached(sandbox) == URLS[:1] and sandbox.get_info().metadata == {"job": "a"}
        refuses("400: allowOut alone", lambda: sandbox.update_network({"allow_out": ["b.test"]}))
        assert reached(sandbox) == URLS[:1]
    with Sandbox.create(metadata={"network.tls_interception": "on"}, allow_internet_access=False) as sandbox:
        assert not reached(sandbox)
        sandbox.update_network({})
        assert reached(sandbox) == URLS
        assert tool("space-net", "show", f"sbx_{sandbox.sandbox_id}")["tls_interception"] == "on"


def template() -> None:
    beyond = {"deny_out": [ALL], "allow_out": ["b.test"]}
    widest = json.dumps({"egress": {"default_action": "allow"}})
    refuses("b.test", lambda: Sandbox.create("narrow", network=beyond))
    refuses("403: ", lambda: Sandbox.create("narrow", metadata={"network.policy": widest}))
    sandbox = Sandbox.create("narrow")
    assert reached(sandbox) == [URLS[0], URLS[2]]
    refuses("b.test", lambda: sandbox.update_network(beyond))
    refuses("198.51.100.9", lambda: sandbox.update_network({"deny_out": ["198.51.100.0/24"], "allow_out": ["198.51.100.9"]}))
    sandbox.update_network({"allow_out": [ALL]})
    assert reached(sandbox) == [URLS[0], URLS[2]]
    sandbox.update_network({"deny_out": ["203.0.113.0/28"]})
    assert reached(sandbox) == URLS[:1]

    (child,) = sandbox.fork()
    assert isinstance(child, Sandbox) and reached(child) == URLS[:1]
    refuses("b.test", lambda: child.update_network(beyond))
    child.pause()
    assert reached(Sandbox.connect(child.sandbox_id)) == URLS[:1]

    snapshot = sandbox.create_snapshot(name="kept")
    refuses("b.test", lambda: Sandbox.create("kept", network=beyond))
    again = Sandbox.create("kept")
    assert reached(again) == URLS[:1]
    Sandbox.delete_snapshot(snapshot.snapshot_id)
    again.update_network({})
    assert reached(again) == URLS[:1]


def absence() -> None:
    assert Template.exists("base") and Template.exists("seed") and Template.exists("seed:latest")
    assert not Template.exists("absent") and not Template.exists("seed:absent") and not Template.exists("mine")
    with Sandbox.create() as sandbox:
        sandbox.create_snapshot(name="mine")
        assert Template.exists("mine")
        refuses("501: ", lambda: sandbox.set_paused_retention(3600))


def status_of(url: str, headers: dict[str, str]) -> int:
    try:
        return int(urlopen(Request(url, headers=headers)).status)
    except HTTPError as error:
        return error.code


def revoked() -> None:
    brief = Sandbox.create(api_key=os.environ["BRIEF_KEY"], network={"allow_public_traffic": False})
    other = Sandbox.connect(brief.sandbox_id)

    def statuses(sandbox: Sandbox) -> list[int]:
        """Returns the HTTP statuses of a signed URL, and of a port on which nothing listens."""
        origin, query = os.environ["E2B_API_URL"], urlsplit(sandbox.download_url("/etc/passwd")).query
        headers = {"Host": sandbox.get_host(8000), "e2b-traffic-access-token": sandbox.traffic_access_token}
        return [status_of(f"{origin}/files?{query}", {}), status_of(origin, headers)]

    command = brief.commands.run("sleep 600", background=True, timeout=0)
    assert statuses(brief) == [200, 502]
    subprocess.run(["space-token", "rm", "brief"], check=True)
    assert statuses(brief) == [401, 403]
    refuses("X-Access-Token", lambda: brief.commands.run("true"))
    refuses("", command.wait)
    assert statuses(other) == [200, 502] and [process.pid for process in other.commands.list()] == [command.pid]


def lost() -> None:
    sandbox = Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    own_id = f"sbx_{sandbox.sandbox_id}"
    sandbox.commands.run("echo kept >note; sync")
    command = sandbox.commands.run("sleep 600", background=True)
    os.kill(tool("space-inspect", own_id)["vmm_pid"], signal.SIGKILL)
    for _ in range(1200):
        if tool("space-inspect", own_id)["lost"]:
            break
        time.sleep(0.1)

    cause = "processes were lost"
    refuses(cause, command.wait)
    refuses(cause, lambda: sandbox.commands.run("true"))
    refuses(cause, lambda: sandbox.files.read("note"))
    refuses(cause, lambda: sandbox.files.make_dir("new"))
    refuses(cause, lambda: sandbox.set_timeout(600))
    for call in sandbox.pause, sandbox.fork, sandbox.create_snapshot:
        refuses(cause, call)
    assert isinstance(refuses(cause, sandbox.connect), GuestUnresponsiveException)
    info = sandbox.get_info()
    assert info.envd_unresponsive_at_pause and info.metadata["space.processes_lost"] and not sandbox.is_running()
    assert tool("space-inspect", own_id)["state"] == "stopped"

    sandbox.connect(on_resume="reboot")
    assert sandbox.files.read("note") == "kept\n"
    assert sorted(sandbox.get_info().metadata) == ["space.reboot_reason", "space.rebooted_at"]

    # A client does not expect a reboot after somebody else has stopped the sandbox either.
    subprocess.run(["space-stop", "--now", own_id], check=True)
    refuses(cause, sandbox.connect)
    by_hand = tool("space-create")["id"]
    subprocess.run(["space-stop", "--now", by_hand], check=True)
    refuses(cause, lambda: Sandbox.connect(by_hand))


{"requests": requests, "template": template, "absence": absence, "revoked": revoked, "lost": lost}[sys.argv[1]]()
