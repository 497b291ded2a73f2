"""What a provider needs of a Chat Completions call, beyond what litellm does for it."""

from pydantic_core import to_json

from skilltrial_gateway.protocols import Json

CLAUDE_PROVIDERS = ("bedrock", "vertex_ai", "azure_ai", "openrouter")
OPENAI_PROVIDERS = ("openai", "azure")
MAX_UNSTREAMED_TOKENS = 21_333  # Networks drop a connection that is silent for so long, and Anthropic's SDK refuses.
MIN_OLLAMA_CONTEXT = 32_768
BYTES_PER_DENSE_TOKEN = 3
INSTRUCTING_ROLES = ("system", "developer")


class ProviderNeeds:
    def __init__(self, provider: str, name: str) -> None:
        self._provider = provider
        self._is_claude = provider == "anthropic" or (provider in CLAUDE_PROVIDERS and "claude" in name.lower())
        self._is_gemini = provider == "gemini" or "gemini" in name.lower()
        self._ollama_context = MIN_OLLAMA_CONTEXT

    def must_stream(self, arguments: Json) -> bool:
        return self._is_claude and _reply_limit(arguments) > MAX_UNSTREAMED_TOKENS

    def met_in(self, arguments: Json) -> Json:
        arguments = dict(arguments)
        if arguments.get("tools"):
            # litellm would drop them for a model that it does not know to take them, and no skill could load.
            arguments["allowed_openai_params"] = [*(arguments.get("allowed_openai_params") or ()), "tools"]
        if self._provider not in OPENAI_PROVIDERS:
            arguments["messages"] = _with_one_system_message(arguments["messages"], keeps_later=self._is_claude)
        if self._is_claude and b'"cache_control":' not in to_json(arguments["messages"]):
            # Trials share their instructions. The rest is worth its dearer write only if another turn may follow.
            marked = [0] if arguments["messages"][0].get("role") == "system" else []
            if arguments.get("tools"):
                marked.append(-1)
            arguments["cache_control_injection_points"] = [{"location": "message", "index": index} for index in marked]
        if self._is_gemini:  # It caches by itself. A mark would make a cache that is billed outside the meter.
            arguments["messages"] = _without_cache_marks(arguments["messages"])
            arguments["tools"] = _without_cache_marks(arguments.get("tools"))
            arguments.pop("cache_control", None)
        if self._provider == "ollama_chat":
            arguments.setdefault("num_ctx", self._context_for(arguments))
        return arguments

    def _context_for(self, arguments: Json) -> int:
        """Ollama cuts a prompt to its context, and loads the model again whenever that changes. So it only doubles."""
        size = len(to_json([arguments["messages"], arguments.get("tools")]))
        while self._ollama_context < size // BYTES_PER_DENSE_TOKEN + _reply_limit(arguments):
            self._ollama_context *= 2
        return self._ollama_context


def _reply_limit(arguments: Json) -> int:
    return int(arguments.get("max_tokens") or arguments["max_completion_tokens"])


def _with_one_system_message(messages: list[Json], keeps_later: bool) -> list[Json]:
    """Many chat templates refuse a system message anywhere but first."""
    count = next((n for n, m in enumerate(messages) if m.get("role") not in INSTRUCTING_ROLES), len(messages))
    leading, rest = messages[:count], messages[count:]
    if not keeps_later:
        rest = [m | {"role": "user"} if m.get("role") in INSTRUCTING_ROLES else m for m in rest]
    if count < 2:
        return [*leading, *rest]
    contents = (message.get("content") or [] for message in leading)
    parts = [part for c in contents for part in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]
    return [{"role": "system", "content": parts}, *rest]


def _without_cache_marks(value: object) -> object:
    """Marks stand on messages, tools, and the parts and calls within them. Schemas and arguments are left alone."""
    if isinstance(value, list):
        return [_without_cache_marks(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without_cache_marks(inner) if name in ("content", "tool_calls", "function", "thinking_blocks") else inner
        for name, inner in value.items()
        if name not in ("cache_control", "prompt_cache_breakpoint")
    }
