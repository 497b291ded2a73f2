"""Asks a model for JSON: with a schema where its server takes one, and otherwise in words alone."""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

Json = dict[str, Any]
# Sends a Chat Completions request to the gateway with a token, and returns the status and the body.
Complete = Callable[[str, Json], Awaitable[tuple[int, bytes]]]

BAD_REQUEST_STATUSES = (400, 413, 415, 422)
TOO_LONG = re.compile(rb"context.?(?:length|window|size|limit)|too long|too many (?:input )?tokens", re.IGNORECASE)
ABOUT_PICTURES = re.compile(rb"\b(?:image|vision|multi-?modal)", re.IGNORECASE)
ABOUT_FORMAT = re.compile(rb"response.?format|schema|json.?mode|structured.?output|grammar|guided", re.IGNORECASE)
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
# A model that is asked the very same thing again may give the very same bad reply.
REMINDER = "\n\nAn earlier reply was unusable. Keep to the format."


def closed_object(**properties: object) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(entry: Json) -> Json:
    return {"type": "array", "items": entry}


def reply_format(name: str, **properties: object) -> Json:
    """The `response_format` of a reply that is an object with these properties."""
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": closed_object(**properties)}}


def json_request(instructions: str, document: Json, response_format: Json) -> Json:
    """The material is a JSON document in a message of its own, so that none of it can pass for an instruction."""
    messages = [
        {"role": "system", "content": instructions},
        {"role": "user", "content": json.dumps(document, ensure_ascii=False)},
    ]
    return {"messages": messages, "response_format": response_format}


def quoted_failure(status: int, body: bytes) -> str:
    return f"{status}: {body[:300].decode(errors='replace')}"


class JsonCaller:
    """It remembers the models that refuse a schema, because a refused call still counts against a rate limit."""

    def __init__(self, complete: Complete) -> None:
        self._complete = complete
        self._refusing_schemas: set[str] = set()

    async def ask(self, model: str | None, token: str, request: Json) -> tuple[int, bytes]:
        """The request's messages must describe the format too."""
        if model not in self._refusing_schemas:
            status, body = await self._complete(token, request)
            if not _may_refuse_schema(status, body):
                return status, body
        status, body = await self._complete(token, {k: v for k, v in request.items() if k != "response_format"})
        if status == 200 and model:
            self._refusing_schemas.add(model)
        return status, body


def _may_refuse_schema(status: int, body: bytes) -> bool:
    """Many servers do not say which field they refuse, and some answer 500."""
    if status == 200 or TOO_LONG.search(body):
        return False
    return bool(ABOUT_FORMAT.search(body)) or (status in BAD_REQUEST_STATUSES and not ABOUT_PICTURES.search(body))
