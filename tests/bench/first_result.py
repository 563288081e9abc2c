"""The client of frameworks.py. Prints the milliseconds until the first result of a warm and of a cold kernel.

usage: first_result.py ROUNDS
"""

import json
import sys
import time
from importlib import import_module

from process import PAUSE_SECONDS

# The SDK is imported dynamically, because the linter runs outside the virtual environment that has it.
sdk = import_module("e2b_code_interpreter")
warm: list[float] = []
cold: list[float] = []

for _ in range(int(sys.argv[1])):
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    with sdk.Sandbox.create() as sandbox:
        assert sandbox.run_code("1 + 1").text == "2"
        warm.append((time.perf_counter() - started) * 1000)
        started = time.perf_counter()
        assert sandbox.run_code("1 + 1", context=sandbox.create_code_context(request_timeout=600)).text == "2"
        cold.append((time.perf_counter() - started) * 1000)
print(json.dumps({"warm": warm, "cold": cold}))
