"""Builds templates with E2B's Python SDK, in the current directory. usage: template_scenarios.py SCENARIO"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from e2b import Sandbox, Template, wait_for_port, wait_for_timeout  # type: ignore[import]


def build(template: Any, name: str, **options: Any) -> list[str]:
    lines: list[str] = []
    Template.build(template, name, on_build_logs=lambda entry: lines.append(entry.message), **options)
    return lines


def output(template: str, command: str) -> list[str]:
    with Sandbox.create(template) as sandbox:
        return str(sandbox.commands.run(command).stdout).splitlines()


def refuses(cause: str, call: Callable[[], object]) -> None:
    try:
        call()
    except Exception as error:
        assert cause in str(error), error
        return
    raise AssertionError(f"not refused: {cause}")


def tool(*argv: str) -> str:
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


def eventually(condition: Callable[[], object]) -> None:
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise AssertionError("timed out")


def status(info: Any) -> str:
    return str(Template.get_build_status(info).status.value)


def logs(info: Any) -> list[str]:
    return [entry.message for entry in Template.get_build_status(info).log_entries]


def start() -> Any:
    return Template(file_context_path=".").from_base_image()


def files() -> None:
    for name in "app/main.py", "app/sub dir/ü.txt", "app/skipped.log", "a.txt", "b.txt", "run.sh":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name + "\n")
    Path(".dockerignore").write_text("**/*.log\n")
    Path("link").symlink_to("/etc/hostname")

    def template() -> Any:
        copied = start().copy("app", "code").copy("*.txt", "/srv/texts/").copy("link", "/srv/link")
        return copied.copy("run.sh", "/usr/local/bin/run", user="root", mode=0o750)

    assert build(template(), "files").count("  cached") <= 1
    listing = "find code /srv/* /usr/local/bin/run ! -type d -printf '%p %u %m %l\n' | sort; sudo cat /usr/local/bin/run"
    assert [line.strip() for line in output("files", listing)] == [
        "/srv/link user 777 /etc/hostname",
        "/srv/texts/a.txt user 644",
        "/srv/texts/b.txt user 644",
        "/usr/local/bin/run root 750",
        "code/main.py user 644",
        "code/sub dir/ü.txt user 644",
        "run.sh",
    ]
    assert build(template(), "files").count("  cached") == 5
    Path("b.txt").write_text("changed\n")
    assert build(template(), "files").count("  cached") == 2
    assert output("files", "cat /srv/texts/b.txt") == ["changed"]


def dockerfile() -> None:
    text = """
        FROM seed
        ARG VERSION=1.2
        ENV PATH=/opt/tool/bin:$PATH GREETING="it's \\$5, $(date)" HIDDEN=sesame
        WORKDIR /opt/tool
        RUN mkdir bin && echo "echo $VERSION" >bin/tool && chmod +x bin/tool && echo "$(tool) $(whoami) $GREETING" >said
        USER builder
        WORKDIR site
        CMD echo $HIDDEN >index.html && exec python3 -m http.server 8000
    """
    template = Template(file_context_path=".").from_dockerfile(text).set_ready_cmd(wait_for_port(8000))
    assert not [line for line in build(template, "served", memory_mb=256) if "sesame" in line]
    seen = output("served", "cat ../said; whoami; pwd; curl -s localhost:8000; echo ${HIDDEN-unset}")
    assert seen == ["1.2 root it's $5, $(date)", "builder", "/opt/tool/site", "sesame", "unset"], seen
    # A template inherits the user, the directory, the variables, the sizes and the start command.
    build(Template().from_template("served").run_cmd("echo $HIDDEN $(whoami) >inherited"), "derived")
    assert output("derived", "curl -s localhost:8000/inherited") == ["sesame builder"]
    assert Template.get_info("derived").default_build.memory_mb == 256


def failures() -> None:
    lines: list[str] = []
    noisy = start().run_cmd(r"seq 100000; printf 'old\rnew\n\377\nlast words'; exit 3")
    refuses("exited with status 3", lambda: Template.build(noisy, "bad", on_build_logs=lambda e: lines.append(e.message)))
    assert len(lines) < 20000 and {"1", "100000", "new", "\\xff", "last words"} <= set(lines), lines[-10:]
    refuses("does not exist", lambda: build(Template().from_template("absent"), "bad"))
    refuses("status 7", lambda: build(start().set_start_cmd("echo why; exit 7", "false"), "bad"))
    assert not Template.exists("bad") and Template.get_info("bad").build_status.value == "error"
    refuses("404", lambda: Sandbox.create("bad"))
    for name in "base", "a b", "-a", "a/b", "a:", "x" * 250:
        refuses("409: " if name == "base" else "400: ", lambda: print(name, build(start(), name)))


def together() -> None:
    def begin(command: str) -> Any:
        return Template.build_in_background(start().run_cmd(command), "both")

    slow, quick = begin("sleep 20; echo slow >mark"), begin("echo quick >mark")
    refuses("does not exist", lambda: Sandbox.create(f"both:{slow.build_id}"))
    eventually(lambda: [status(slow), status(quick)] == ["ready", "ready"])
    assert output("both", "cat mark") == ["quick"] and output(f"both:{slow.build_id}", "cat mark") == ["slow"]

    killed = begin("echo begun; sleep 600")
    eventually(lambda: "begun" in logs(killed))
    tool("pkill", "-KILL", "--oldest", "-f", f"space-builder .*{killed.build_id}")
    eventually(lambda: status(killed) == "error" and not tool("space-ls", "-q"))
    assert "interrupted" in Template.get_build_status(killed).reason.message and output("both", "cat mark") == ["quick"]

    deleted = begin("echo begun; sleep 601")
    eventually(lambda: "begun" in logs(deleted))
    assert Template.delete("both") and not Template.delete("both")
    eventually(lambda: not tool("space-ls", "-q"))
    assert tool("space-template", "ls", "-q") == "seed:latest"


def tenants() -> None:
    def allow(*hosts: str) -> str:
        Path("policy").write_text(json.dumps({"egress": {"default_action": "deny", "allow": [{"domain": h} for h in hosts]}}))
        return "policy"

    tool("space-scope", "set", "/one", "--policy", allow("a.test"), "--max-memory", "1G")
    keys = {scope: "e2b_" + tool("space-token", "create", "--scope", f"/{scope}", scope)[4:] for scope in ("one", "two")}
    fetch = "(curl -ksm 20 https://a.test; curl -ksm 20 https://b.test || echo refused) >got"
    for scope, expected in ("one", ["a.test", "refused"]), ("two", ["a.test", "b.test"]):
        os.environ["E2B_API_KEY"] = keys[scope]
        assert not Template.exists("same") and "  cached" not in build(start().run_cmd(fetch), "same")
        assert output("same", "cat got") == expected
    os.environ["E2B_API_KEY"] = keys["one"]
    refuses("quota", lambda: build(start().run_cmd("true"), "large", memory_mb=2048))
    # A template's policy limits the builds on it, and the sandboxes of those builds.
    tool("space-template", "tag", "seed", "narrow")
    tool("space-template", "set", "narrow", "--allow", "b.test")
    os.environ["E2B_API_KEY"] = keys["two"]
    build(Template().from_template("narrow").run_cmd(f"{fetch} # is not the cached step"), "limited")
    assert output("limited", f"cat got; {fetch}; cat got") == ["b.test", "b.test"]


def tags() -> None:
    first = Template.build(start().set_start_cmd("true", wait_for_timeout(1000)), "tagged:v1", tags=["stable"])
    assert sorted(first.tags) == ["stable", "v1"] and Template.exists("tagged")
    refuses("404", lambda: Sandbox.create("tagged"))
    assert Template.assign_tags("tagged:v1", ["default", "old"]).build_id == first.build_id
    Template.remove_tags("tagged", ["stable"])
    refuses("400", lambda: Template.remove_tags("tagged", ["default"]))
    refuses("404", lambda: Template.assign_tags("seed:latest", ["mine"]))
    assert [(tag.tag, tag.build_id) for tag in Template.get_tags("tagged")] == [
        (name, first.build_id) for name in ("default", "old", "v1")
    ]
    assert [(item.template_id, item.build_id) for item in Template.list().next_items()] == [("tagged", first.build_id)]
    # A later template of the administrator's does not take the name away.
    tool("space-template", "tag", "seed", "tagged")
    assert output("tagged", "whoami") == ["user"]
    shared = Template.get_tags("seed")[0]
    assert output(f"seed:{shared.build_id}", "whoami") == ["root"]


globals()[sys.argv[1]]()
