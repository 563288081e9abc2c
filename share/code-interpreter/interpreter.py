"""Serves the HTTP API of E2B's code interpreter in a guest.

This program was started before its sandbox existed, so space-serve sends the sandbox's environment variables
in a header. It does that only for a client with the sandbox's access token, and nobody else may run code.
"""

import asyncio
import base64
import json
import os
import uuid
from contextlib import aclosing
from importlib import import_module
from typing import Any

from context import Context

web = import_module("aiohttp.web")

PORT = 49999
ENVIRONMENT_HEADER = "Space-Environment"
MAX_REQUEST_BYTES = 256 << 20
MAX_HEADER_BYTES = 4 << 20
# The first use of these takes seconds, so it happens before the snapshot. It defines no names.
WARM_UP = """
def warm_up():
    import io, pandas, matplotlib.pyplot as pyplot
    pandas.DataFrame({"a": [1]}).plot().figure.savefig(io.BytesIO())
    pyplot.close("all")
warm_up()
del warm_up
"""

default_context = Context(str(uuid.uuid4()), os.getcwd())
contexts = {default_context.identifier: default_context}


async def read_fields(request: Any, **types: type) -> dict[str, Any]:
    try:
        fields = await request.json()
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"the body is not valid JSON: {error}") from error
    if not isinstance(fields, dict):
        raise web.HTTPBadRequest(text="the body must be a JSON object")
    for name, wanted in types.items():
        if not isinstance(fields.get(name), wanted | None):
            raise web.HTTPBadRequest(text=f"{name} has the wrong type")
    if (fields.get("language") or "python").lower() != "python":
        raise web.HTTPBadRequest(text=f"this template runs only Python, not {fields['language']}")
    return fields


def find_context(identifier: str) -> Context:
    if identifier not in contexts:
        raise web.HTTPNotFound(text=f"there is no context {identifier}")
    return contexts[identifier]


def check_variables(variables: dict[str, Any]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or not isinstance(value, str) or "\0" in name + value:
            raise web.HTTPBadRequest(text=f"the environment variable {name!r} has an invalid name or value")
    return variables


async def execute(request: Any) -> Any:
    if ENVIRONMENT_HEADER not in request.headers:
        raise web.HTTPForbidden(text="running code needs the sandbox's access token in X-Access-Token")
    fields = await read_fields(request, code=str, context_id=str, language=str, env_vars=dict)
    context = find_context(fields["context_id"]) if fields.get("context_id") else default_context
    metadata = {"sandbox_variables": json.loads(base64.b64decode(request.headers[ENVIRONMENT_HEADER])),
                "call_variables": check_variables(fields.get("env_vars") or {})}
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    await response.prepare(request)

    def is_connected() -> bool:
        return request.transport is not None and not request.transport.is_closing()

    async with aclosing(context.execute(fields.get("code") or "", metadata, is_connected)) as events:
        async for event in events:
            await response.write(json.dumps(event).encode() + b"\n")
    return response


async def create_context(request: Any) -> Any:
    fields = await read_fields(request, cwd=str, language=str)
    context = Context(str(uuid.uuid4()), fields.get("cwd") or default_context.directory)
    if not os.path.isdir(context.directory) or not os.access(context.directory, os.X_OK):
        raise web.HTTPBadRequest(text=f"cannot enter the directory {context.directory}")
    contexts[context.identifier] = context
    await context.restart()
    return web.json_response(context.describe())


async def list_contexts(request: Any) -> Any:
    return web.json_response([context.describe() for context in contexts.values()])


async def restart_context(request: Any) -> Any:
    await find_context(request.match_info["id"]).restart()
    return web.Response()


async def remove_context(request: Any) -> Any:
    context = find_context(request.match_info["id"])
    if context is default_context:
        raise web.HTTPBadRequest(text="the default context can be restarted, but not removed")
    del contexts[context.identifier]
    await context.remove()
    return web.Response()


async def health(request: Any) -> Any:
    return web.Response()


async def main() -> None:
    async for event in default_context.execute(WARM_UP, {}, lambda: True, silent=True):
        if event["type"] == "error":
            raise SystemExit(f"the kernel does not work: {event['value']}\n{event['traceback']}")
    application = web.Application(client_max_size=MAX_REQUEST_BYTES)
    application.add_routes([
        web.get("/health", health),
        web.post("/execute", execute),
        web.get("/contexts", list_contexts),
        web.post("/contexts", create_context),
        web.post("/contexts/{id}/restart", restart_context),
        web.delete("/contexts/{id}", remove_context),
    ])
    runner = web.AppRunner(application, max_field_size=MAX_HEADER_BYTES, max_line_size=MAX_HEADER_BYTES)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT).start()
    await asyncio.Event().wait()


asyncio.run(main())
