"""Sends requests to E2B's control API, and notes their fields as ../api/evidence.py describes."""

import json
import os
import re
from typing import Any
from urllib.parse import parse_qs

from evidence import Evidence, Reply, exchange

API = os.environ["E2B_API_URL"]
# The parts of a path that a route's pattern leaves open: an ID, or the name of a template or a secret.
ARGUMENT = re.compile(r"[0-9a-f-]{36}|(?<=/templates/)[^/]+(?=/)|(?<=/secrets/).+")
evidence = Evidence()
prove = evidence.prove


def control(method: str, target: str, schema: str | None = None, body: Any = None, key: str | None = None) -> Reply:
    path, _, query = target.partition("?")
    evidence.sent.update(f"{ARGUMENT.sub('{}', path)}?{name}" for name in parse_qs(query))
    if schema:
        evidence.sending(schema, body)
    headers = {"X-API-Key": os.environ["E2B_API_KEY"], "Content-Type": "application/json"}
    headers |= {"Idempotency-Key": key} if key else {}
    return exchange(API, method, target, None if body is None else json.dumps(body).encode(), headers)


def succeed(method: str, target: str, schema: str | None = None, body: Any = None, key: str | None = None) -> Any:
    reply = control(method, target, schema, body, key)
    assert reply.status < 300, (method, target, reply)
    return reply.json if reply.data else None
