"""Uses E2B's secrets and network rules through the Python SDK, against the test servers."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from e2b import Sandbox, Secret  # type: ignore[import]

LOG = Path(os.environ["INTERNET_DIR"], "log/echo")
FIRST, SECOND = "first0value1of2the3key", "second0value1of2the3key"
STRANGER = {"api_key": os.environ["STRANGER_KEY"]}


def refuses(cause: str, call: Callable[[], object]) -> None:
    try:
        call()
    except Exception as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"not refused: {cause}")


def setting(headers: dict[str, str], host: str = "echo.test") -> Any:
    return {"rules": {host: [{"transform": {"headers": headers}}]}}


def fetch(sandbox: Sandbox) -> tuple[str, list[str]]:
    """Returns what the guest saw, and the lines that the server received."""
    before = LOG.stat().st_size
    seen = sandbox.commands.run("curl -ksS -H 'Authorization: mine' -H 'X-Team: mine' https://echo.test/mirror/plain").stdout
    return seen, LOG.read_bytes()[before:].decode().splitlines()


made = Secret.create("API-key", FIRST, {"team": "a"})
assert (made.name, made.version, made.metadata) == ("api-key", 1, {"team": "a"})
refuses("409: ", lambda: Secret.create("api-key", SECOND))
refuses("400: ", lambda: Secret.create("sec_key", SECOND))
refuses("line break", lambda: Secret.create("lines", "a\nb"))
assert Secret.exists(made.secret_id) and not Secret.exists("api_key") and not Secret.exists("api-key", **STRANGER)
# A secret with hosts of its own is out of this API's reach, so no rule can send it elsewhere.
subprocess.run(["space-secret", "set", "bound", "--host", "a.test"], input=SECOND.encode(), check=True)
assert [secret.name for secret in Secret.list().next_items()] == ["api-key"] and not Secret.destroy("bound")
refuses("its own hosts", lambda: Sandbox.create(network=setting({"X-Key": Secret.fill("bound")})))

key = Secret.fill("api-key")
refuses("no such secret", lambda: Sandbox.create(network=setting({"X-Key": key}), **STRANGER))
refuses("only one placeholder", lambda: Sandbox.create(network=setting({"X-Key": key + key})))
refuses("control characters", lambda: Sandbox.create(network=setting({"X-Key": "a\r\nHost: b.test"})))
refuses("not a header", lambda: Sandbox.create(network=setting({"X-Forwarded-Host": "b.test"})))

network = setting({"Authorization": f"Bearer {key}", "X-Team": "blue"})
sandbox = Sandbox.create(network=network)
seen, received = fetch(sandbox)
assert f"Authorization: Bearer {FIRST}" in received and "X-Team: blue" in received and "X-Team: mine" not in received
assert "Bearer " + "*" * len(FIRST) in seen
assert sandbox.get_info().network["rules"] == network["rules"]

updated = Secret.update("api-key", SECOND)
assert (updated.version, updated.metadata, updated.created_at) == (2, made.metadata, made.created_at)
(child,) = sandbox.fork()
assert f"Authorization: Bearer {SECOND}" in fetch(child)[1]
snapshot = child.create_snapshot().snapshot_id
later = subprocess.check_output(["space-create", snapshot], text=True).strip()
assert b"header_rules" not in subprocess.check_output(["space-net", "show", later]) and Sandbox.delete_snapshot(snapshot)
subprocess.run("space-template tag seed pinned && space-template set pinned --allow public --no-intercept echo.test", shell=True, check=True)
refuses("exempt from TLS interception", lambda: Sandbox.create("pinned", network=network))
subprocess.run(["space-template", "rm", "pinned"], check=True)
assert Secret.destroy("api-key")
assert "no such secret" in fetch(sandbox)[0]
sandbox.update_network({})
assert "Authorization: mine" in fetch(sandbox)[1]
