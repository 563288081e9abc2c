"""A stand-in for a language model, behind the APIs of Anthropic, OpenAI and Google.

If the conversation contains RUN{{command}} and the agent offers a shell tool, the model calls that tool with the
command. Once the conversation has the tool's result, and in any other case, the model says "All done."
"""

import json
import re
import subprocess
from typing import Any

DONE = "All done."
Event = dict[str, Any]


def command_in(request: Event, result_marker: str) -> str | None:
    text = json.dumps(request)
    found = re.search(r"RUN\{\{(.*?)\}\}", text)
    return json.loads(f'"{found[1]}"') if found and f'"{result_marker}"' not in text else None


def event_stream(events: list[Event]) -> tuple[bytes, str]:
    text = ""
    for event in events:
        text += f"event: {event['type']}\n" if "type" in event else ""
        text += f"data: {json.dumps(event)}\n\n"
    return text.encode(), "text/event-stream"


def anthropic(request: Event) -> list[Event]:
    tool = next((tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"), None)
    if command := tool and command_in(request, "tool_result"):
        block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command, "description": "Work"})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": [],
               "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(request: Event) -> list[Event]:
    item: Event = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
    if command := command_in(request, "function_call_output"):
        item = {"type": "function_call", "call_id": "call_1", "name": "exec_command",
                "arguments": json.dumps({"cmd": command, "yield_time_ms": 30000})}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]


def google(request: Event) -> Event:
    command = "tools" in request and command_in(request, "functionResponse")
    part: Event = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}} if command else {"text": DONE}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def respond(target: str, body: bytes, encoding: str | None) -> tuple[bytes, str] | None:
    """Returns the response's body and content type, or None if the target is not that of a model API."""
    path = target.partition("?")[0]
    if encoding == "zstd":
        body = subprocess.run(["zstd", "-d"], input=body, capture_output=True, check=True).stdout
    if path.endswith("/v1/messages"):
        return event_stream(anthropic(json.loads(body)))
    if path.endswith("/responses"):
        return event_stream(openai(json.loads(body)))
    if path.endswith("/accounts/check"):
        account = {"id": "test-account", "workspace_backend_origin": "NO_CONSTRAINT",
                   "account_routing_override": "NO_CONSTRAINT"}
        return json.dumps({"accounts": [account]}).encode(), "application/json"
    if path.endswith("/codex/models"):
        return b'{"models": []}', "application/json"
    if path.endswith(":streamGenerateContent"):
        return event_stream([google(json.loads(body))])
    if path.endswith(":generateContent"):
        return json.dumps(google(json.loads(body))).encode(), "application/json"
    return None
