"""Lets the `builtin` agent look at pictures."""

import base64
import itertools
import re
from pathlib import Path

from skilltrial_runner import workspace
from skilltrial_runner.gateway import GatewayConnection
from skilltrial_runner.trial import AgentFailure, Json, TrialContext

SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}
REFUSAL = re.compile(r"the model answered (?:400|404|413|415|422)")  # An outage says nothing about pictures.
MAX_BYTES = 3_750_000  # Providers take 5 MB of base64.
MAX_IN_CONTEXT = 4  # Each picture is paid for again in every later call.
MAX_FILES_SEARCHED = 5_000


def has_picture(trial: TrialContext) -> bool:
    """A skill's own pictures do not count, or the arms would start with different tools."""
    homes = workspace.skill_homes(trial.job["skillsFolder"], trial.installed)
    skills = tuple(f"{Path.cwd() / home}/" for home in homes)
    files = itertools.islice(workspace.regular_files([Path.cwd()]), MAX_FILES_SEARCHED)
    return any(path.suffix.lower() in SUFFIXES and not f"{path}/".startswith(skills) for path, _ in files)


class Viewer:
    """A tool's result can only be text, so each picture follows in a message of the user's."""

    def __init__(self) -> None:
        self._waiting: list[Json] = []
        self._in_context: list[Json] = []

    def view(self, path: str) -> str:
        if not Path(path).is_file():
            raise ValueError(f"there is no file {path}")
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES:,} bytes: make a smaller copy, and look at that")
        data = Path(path).read_bytes()
        kind = next((kind for kind, signature in SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)
        if kind is None:
            raise ValueError("it is no PNG, JPEG, GIF or WebP picture")
        url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
        parts = [{"type": "text", "text": path}, {"type": "image_url", "image_url": {"url": url}}]
        self._waiting.append({"role": "user", "content": parts})
        return "The picture follows."

    def complete(self, trial: TrialContext, gateway: GatewayConnection, request: Json) -> Json:
        """Adds the waiting pictures to the request's messages. If the model refuses them, it goes on without."""
        added, self._waiting = self._waiting, []
        request["messages"] += added
        self._in_context += added
        while len(self._in_context) > MAX_IN_CONTEXT:
            _withdraw(self._in_context.pop(0), "is no longer shown")
        try:
            return gateway.complete(trial, request)
        except AgentFailure as failure:
            if not (added and REFUSAL.match(str(failure))):
                raise
        while self._in_context:
            _withdraw(self._in_context.pop(), "cannot be shown, because the model refused it")
        return gateway.complete(trial, request)


def _withdraw(message: Json, why: str) -> None:
    message["content"] = f"[The picture {message['content'][0]['text']} {why}.]"
