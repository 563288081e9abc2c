"""Jupyter's Python kernel, with what it needs to be part of a snapshot from which many sandboxes start.

The metadata of each execute request has the environment variables of the sandbox, and those of the call.
"""

import math
import os
import random
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

# These are imported dynamically, because the linter runs on a machine that does not have them.
ipkernel: Any = import_module("ipykernel.ipkernel")
kernelapp = import_module("ipykernel.kernelapp")
formatters: Any = import_module("IPython.core.formatters")

TABLE_MEDIA_TYPE = "application/vnd.space.table+json"
MAX_TABLE_CELLS = 1_000_000


def reseed() -> None:
    """Every sandbox from one snapshot would otherwise draw the same numbers, temporary names and TLS keys."""
    random.seed()
    ssl.RAND_add(os.urandom(32), 32)
    setattr(tempfile, "_name_sequence", None)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def temporary_variables(variables: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        set_variables(earlier)


def json_cell(value: Any) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (int, str)):
        return value
    pandas = import_module("pandas")
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, import_module("numpy").number) and not isinstance(value.item(), complex):
        return json_cell(float(value) if value.dtype.kind == "f" else value.item())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class TableFormatter(formatters.BaseFormatter):  # type: ignore[misc]
    """Gives a data frame as a list of values for each column."""

    format_type = TABLE_MEDIA_TYPE
    _return_type = dict

    def __call__(self, value: Any) -> dict[str, list[object]] | None:
        pandas = sys.modules.get("pandas")
        if not pandas or not isinstance(value, pandas.DataFrame) or value.size > MAX_TABLE_CELLS:
            return None
        return {str(name): [json_cell(cell) for cell in column.tolist()] for name, column in value.items()}


class Kernel(ipkernel.IPythonKernel):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.sandbox_variables: dict[str, str] = {}
        self.shell.run_line_magic("colors", "NoColor")
        self.shell.display_formatter.formatters[TABLE_MEDIA_TYPE] = TableFormatter(parent=self.shell.display_formatter)

    def enter_sandbox(self, variables: dict[str, str]) -> None:
        """Applies only what has changed since the last call, so that the code's own changes last."""
        earlier, self.sandbox_variables = self.sandbox_variables, variables
        changes = {name: variables.get(name) for name in earlier | variables if earlier.get(name) != variables.get(name)}
        set_variables(changes)
        if "SPACE_SANDBOX_ID" in changes:
            reseed()

    async def execute_request(self, stream: Any, identity: Any, request: dict[str, Any]) -> None:
        self.enter_sandbox(request["metadata"].get("sandbox_variables", {}))
        with temporary_variables(request["metadata"].get("call_variables", {})):
            await super().execute_request(stream, identity, request)


if __name__ == "__main__":
    kernelapp.IPKernelApp.launch_instance(kernel_class=Kernel)
