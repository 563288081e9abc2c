"""Runs Inspect's own checks of a sandbox provider, and prints the name of each that fails.

usage: inspect_checks.py DOCKERFILE
"""

import asyncio
import sys
import traceback

from inspect_ai.util._sandbox import self_check  # type: ignore[import]
from inspect_sandboxes.e2b._e2b import E2BSandboxEnvironment as Provider  # type: ignore[import]


async def main(dockerfile: str) -> None:
    checks = {name: check for name, check in vars(self_check).items() if name.startswith("test_")}
    assert len(checks) >= 50, list(checks)
    await Provider.task_init("checks", dockerfile)
    sandboxes = await Provider.sample_init("checks", dockerfile, {})
    for name, check in checks.items():
        try:
            await check(sandboxes["default"])
        except Exception:
            print(name)
            print(f"{name}: {traceback.format_exc(limit=-2)[-1500:]}", file=sys.stderr)
    await Provider.sample_cleanup("checks", dockerfile, sandboxes, False)


asyncio.run(main(sys.argv[1]))
