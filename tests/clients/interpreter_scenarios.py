"""usage: interpreter_scenarios.py SCENARIO

The environment variables that e2b.bash exports must be set.
"""

import base64
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from threading import Event
from typing import Any

# The clients are imported dynamically, because the linter runs outside the virtual environment that has them.
sdk = import_module("e2b_code_interpreter")


def same(got: object, expected: object) -> None:
    assert got == expected, f"expected {expected!r:.500}, got {got!r:.500}"


def value(sandbox: Any, code: str, **options: Any) -> Any:
    execution = sandbox.run_code(code, **options)
    assert not execution.error, execution.error
    return execution.text


def raises(text: str, action: Callable[[], object]) -> None:
    try:
        action()
    except Exception as error:
        assert text in f"{type(error).__name__}: {error}", repr(error)
    else:
        raise AssertionError(f"no error with {text!r}")


def results() -> None:
    sandbox = sdk.Sandbox.create()
    same(sandbox.run_code("x = 1").execution_count, 1)
    same([value(sandbox, code) for code in ("x += 1; x", "'é'", "'pandas' in dir()")], ["2", "é", "False"])

    # The code ends only after the client has seen its first line.
    code = "import os, sys, time\nprint('one')\nwhile not os.path.exists('go'): time.sleep(0.1)\nprint('two', file=sys.stderr)"
    logs = sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("go", "")).logs
    same((logs.stdout, logs.stderr), (["one\n"], ["two\n"]))
    lines = sandbox.run_code("for n in range(1500): print(n, flush=True)").logs.stdout
    same("".join(lines).split(), [str(n) for n in range(1500)])
    same("".join(sandbox.run_code("!whoami").logs.stdout).strip(), "user")

    error = sandbox.run_code("def fail():\n    return 1 / 0\nfail()").error
    same((error.name, error.value), ("ZeroDivisionError", "division by zero"))
    assert "return 1 / 0" in error.traceback and "\x1b" not in error.traceback, error.traceback
    same(sandbox.run_code("input()").error.name, "StdinNotImplementedError")

    (chart,) = sandbox.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\nplt.show()").results
    assert base64.b64decode(chart.png, validate=True).startswith(b"\x89PNG") and not chart.is_main_result
    (table,) = sandbox.run_code("""import pandas
pandas.DataFrame({"n": pandas.array([2**60, None], "Int64"), "x": [0.1, float("nan")], 3: pandas.to_datetime(["2020-01-02", None])})""").results
    same(table.data, {"n": [2**60, None], "x": [0.1, None], "3": ["2020-01-02T00:00:00", None]})
    assert "<table" in table.html and table.is_main_result
    raises("only Python", lambda: sandbox.run_code("1", language="r"))


def environment() -> None:
    sandbox = sdk.Sandbox.create(envs={"A": "sandbox é", "LONG": "x" * 30000})
    show = "import os; os.environ['A'], os.environ.get('B'), len(os.environ['LONG'])"
    same(value(sandbox, show, envs={"A": "call", "B": "b"}), "('call', 'b', 30000)")
    same(value(sandbox, show), "('sandbox é', None, 30000)")
    value(sandbox, "os.environ['A'] = 'code'")
    same(value(sandbox, show), "('code', None, 30000)")
    same(value(sandbox, "os.environ['E2B_SANDBOX_ID']"), sandbox.sandbox_id)
    raises("invalid name", lambda: sandbox.run_code("1", envs={"A=B": ""}))
    same(value(sandbox, "import ipykernel; ipykernel.get_connection_info(unpack=True)['transport']"), "ipc")
    visitor = {"Host": sandbox.get_host(49999), "E2B-Traffic-Access-Token": sandbox.traffic_access_token, "Space-Environment": "e30="}
    same(import_module("httpx").post(f"{os.environ['E2B_API_URL']}/execute", json={"code": "1"}, headers=visitor).status_code, 403)


def contexts() -> None:
    sandbox = sdk.Sandbox.create()
    other = sandbox.create_code_context(cwd="/tmp")
    value(sandbox, "x = 1")
    same(value(sandbox, "import os; os.getcwd(), 'x' in dir()", context=other), "('/tmp', False)")
    same([context.cwd for context in sandbox.list_code_contexts()], ["/home/user", "/tmp"])
    raises("Timeout", lambda: sandbox.run_code("while True: pass", timeout=2))
    same(value(sandbox, "x"), "1")
    raises("Timeout", lambda: sandbox.run_code("try:\n    while True: pass\nexcept KeyboardInterrupt:\n    while True: pass", timeout=2))
    same(value(sandbox, "x"), "1")

    # Code whose caller gives up while it waits for its turn must never run.
    blocking = Event()
    with ThreadPoolExecutor() as pool:
        block = "import os, time; print()\nwhile not os.path.exists('/tmp/release'): time.sleep(0.1)"
        pool.submit(sandbox.run_code, block, on_stdout=lambda _: blocking.set())
        assert blocking.wait(120)
        raises("Timeout", lambda: sandbox.run_code("x = 2", timeout=2))
        sandbox.commands.run("sleep 1; touch /tmp/release")
    same(value(sandbox, "x"), "1")

    started = Event()
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(sandbox.run_code, "import time; print(); time.sleep(600)", context=other, on_stdout=lambda _: started.set())
        assert started.wait(120)
        sandbox.restart_code_context(other)
        same(endless.result().error.name, "KernelDied")
    same(value(sandbox, "'os' in dir()", context=other), "False")
    sandbox.remove_code_context(other)
    raises("NotFound", lambda: sandbox.run_code("1", context=other))
    raises("cannot enter", lambda: sandbox.create_code_context(cwd="/nowhere"))

    same(sandbox.run_code("import os; os._exit(1)").error.name, "KernelDied")
    same(value(sandbox, "'x' in dir()"), "False")


def forks() -> None:
    draw = "import random, numpy, tempfile; print(random.random(), numpy.random.rand(), tempfile.mktemp())"
    first, second = sdk.Sandbox.create(), sdk.Sandbox.create()
    drawn = [sandbox.run_code(draw).logs.stdout for sandbox in (first, second)]
    value(first, "x = 42")
    children = first.fork(count=2)
    drawn += [sandbox.run_code(draw).logs.stdout for sandbox in (first, *children)]
    same(len({word for output in drawn for word in "".join(output).split()}), 15)
    same([value(child, "x") for child in children], ["42", "42"])
    value(second, "random.seed(1)")
    second.pause()
    same(value(second.connect(), "random.random()"), "0.13436424411240122")


def smolagents() -> None:
    library: Any = import_module("smolagents")
    replies = ["total = sum(range(10))\nprint(total)", "missing_name", "import os\nfinal_answer([total, os.environ['E2B_SANDBOX']])"]
    prompts: list[str] = []

    class ScriptedModel(library.Model):  # type: ignore[misc]
        def generate(self, messages: Any, **options: Any) -> Any:
            prompts.append(str(messages[-1]))
            return library.ChatMessage(role="assistant", content=f"<code>\n{replies[len(prompts) - 1]}\n</code>")

    with library.CodeAgent(tools=[], model=ScriptedModel(), executor_type="e2b", verbosity_level=0) as agent:
        same(agent.run("Add the digits."), [45, "true"])
    assert "45" in prompts[1] and "NameError" in prompts[2], prompts[1:]


def base() -> None:
    script = """echo 'int main(void) { return 0; }' | cc -x c -o compiled - && ./compiled
        node -p '6 * 7' && npm init --yes >/dev/null && whoami && ls package.json && command -v yarn gh"""
    with import_module("e2b").Sandbox.create() as sandbox:
        output = sandbox.commands.run(f"set -e; {script}", timeout=600).stdout
        same(output.split(), ["42", "user", "package.json", "/usr/bin/yarn", "/usr/bin/gh"])


globals()[sys.argv[1]]()
