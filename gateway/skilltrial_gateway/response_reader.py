"""Learns a response's usage, and how it ended, while its bytes pass through unchanged."""

import json
import re

from skilltrial.model.models import Tokens
from skilltrial_gateway.protocols import MALFORMED, Dialect, ResponseState, is_list_of_objects

ERROR_EVENT = re.compile(rb'"error":\s*\{|"type":\s*"error"')
# Only these events are parsed. The rest of a stream, nearly all of it, passes through unread.
RELEVANT_EVENT = re.compile(
    ERROR_EVENT.pattern
    + rb'|"(?:usage":\s*\{|(?:finish_reason|stop_reason|refusal)":\s*"|response\.(?:completed|incomplete)")'
)
STREAM_BYTES_PER_CONTENT_BYTE = 40  # nearly all of a stream is framing


class ResponseReader:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._unfinished_line = b""
        self.state = ResponseState()
        self.content_bytes = 0  # an estimate
        self.tokens: Tokens | None = None  # the counts that a complete response stated, provided that they make sense

    def read_body(self, body: bytes) -> None:
        self.content_bytes += len(body)
        self._read(body, is_event=False)

    def read_chunk(self, chunk: bytes) -> None:
        self.content_bytes += len(chunk) // STREAM_BYTES_PER_CONTENT_BYTE
        lines, _, self._unfinished_line = (self._unfinished_line + chunk).rpartition(b"\n")
        if RELEVANT_EVENT.search(lines):
            for line in lines.split(b"\n"):
                if line.startswith(b"data:") and RELEVANT_EVENT.search(line):
                    self._read(line.removeprefix(b"data:"), is_event=True)

    def _stated_tokens(self) -> Tokens | None:
        if not (self.state.is_complete and self.state.usage):
            return None
        try:
            tokens = self._dialect.tokens(self.state.usage)
        except (KeyError, TypeError, AttributeError):
            return None
        return tokens if _is_plausible(tokens) else None

    def _read(self, data: bytes, is_event: bool) -> None:
        state = self.state
        try:
            document = json.loads(data)
            self._dialect.read(document, state)
            if not state.is_complete and ERROR_EVENT.search(data):
                error = document.get("response", document).get("error") or document
                state.error = json.dumps(error).encode()
            if not is_event and not is_list_of_objects(self._dialect.parts(document)):
                state.is_complete = False
        except MALFORMED:
            state.is_complete = False
        self.tokens = self._stated_tokens()


def _is_plausible(tokens: Tokens) -> bool:
    if not all(isinstance(count, int) and count >= 0 for count in tokens):
        return False
    cache_tokens = tokens.cached + tokens.cache_written + tokens.cache_written_for_an_hour
    return tokens.input > 0 and cache_tokens <= tokens.input
