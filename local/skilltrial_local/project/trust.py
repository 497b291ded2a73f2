"""The user's consent to a project file, which may have come with someone else's repository.

Whatever is not listed here as harmless needs consent, so a new option is safe by default.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from skilltrial.errors import Blocked, InputError, printable
from skilltrial.util.atomic_write import atomic_write
from skilltrial_local.defaults import DEFAULT_MEMORY
from skilltrial_local.project.file import PATH_OPTIONS, Key, Project, dotted

DIGEST_VARIABLE = "SKILLTRIAL_TRUSTED_PROJECT"
HARMLESS_OPTIONS = frozenset(
    {"agents", "attempts", "until_settled", "timeout", "max_tokens", "reuse_baselines", "max_cost", "concurrency"}
    | {"protocols", "max_output_tokens", "temperature", "reasoning_effort", "synthetic"}
    | {"concurrent_calls", "requests_per_minute", "tokens_per_minute"}
    | {"min_lift", "min_recall", "max_cost_increase", "no_false_activation", "no_regression"}
    | {"sandbox", "dedup", "min_quality", "licenses", "untrusted", "threshold", "min_overlap", "count"}
)
HARMLESS_FIELDS = frozenset(
    {"protocols", "max_output_tokens", "temperature", "reasoning_effort", "limits", "synthetic"}
)
# litellm reads an address out of some names, such as huggingface/https://HOST, and sends the provider's key there.
PLAIN_MODEL = re.compile(
    r"(?:(?:anthropic|openai|azure|bedrock|vertex_ai|gemini|deepseek|mistral|xai)/"
    r"|(?:openrouter|hosted_vllm|ollama|ollama_chat|groq|together_ai)/(?:\w[\w-]*/)?)?"
    r"\w[\w.-]*(?:[:@]\w[\w.-]*)?",
    re.ASCII,
)
HARMLESS_VALUES: dict[str, Callable[[Any, Path], bool]] = {
    "models": lambda names, _: all(map(PLAIN_MODEL.fullmatch, names)),
    "judge_models": lambda names, _: all(map(PLAIN_MODEL.fullmatch, names)),
    "user_model": lambda name, _: bool(PLAIN_MODEL.fullmatch(name)),
    "datasets": lambda names, folder: all(_is_within(folder, name) for name in names),
    "store": lambda place, folder: "://" not in place and _is_within(folder, place),
    "memory": lambda mebibytes, _: mebibytes <= DEFAULT_MEMORY,
    "image": lambda image, _: image == "default",
    "validates": lambda validates, _: validates,
    "fail_on": lambda severity, _: severity != "never",
}


def risky_options(project: Project) -> list[Key]:
    return [project.keys[name,] for name in project.options if not _is_harmless(project, name)]


def risky_fields(project: Project, name: str, is_priced_by_flag: bool = False) -> list[Key]:
    """Of one model's table. A table could put a dearer model behind a name that the user has priced."""
    model = project.models[name]
    harmless = HARMLESS_FIELDS | ({"model"} if PLAIN_MODEL.fullmatch(model.model) and not is_priced_by_flag else set())
    return [project.keys["models", name, field] for field in model.model_fields_set - harmless]


def require_consent(project: Project, keys: list[Key]) -> None:
    """`keys` are the risky ones that this command would use."""
    if not keys or os.environ.get(DIGEST_VARIABLE, "").strip() == project.digest:
        return
    try:
        recorded = _record_of(project.path).read_text().strip()
    except (OSError, ValueError):
        recorded = None
    if recorded != project.digest:
        state = "has changed since you trusted it" if recorded else "is not trusted"
        raise InputError(
            f"{printable(project.path)}: {state}, and these need your consent: {', '.join(with_lines(project, keys))}."
            " Read the file, then run `skilltrial trust`; or go without it, with --no-project"
        )


def with_lines(project: Project, keys: Iterable[Key]) -> list[str]:
    return [f"{dotted(key)} (line {line})" for line, key in sorted({(project.line_of(key), key) for key in keys})]


def digest_of(project: Project) -> str:
    """It covers the text, and where links take its paths, since a repository can change those too."""
    folder, options = project.path.parent, project.options
    paths = [*options.get("mounts", ()), *options.get("datasets", ())]
    paths += [options[name] for name in (*PATH_OPTIONS, "image", "store") if name in options]
    targets = [
        str(real.relative_to(folder) if real.is_relative_to(folder) else real)
        for path in paths
        if str(real := Path(os.path.realpath(folder / path))) != os.path.normpath(folder / path)
    ]
    return hashlib.sha256(json.dumps([project.text, targets]).encode()).hexdigest()


def trust(project: Project) -> None:
    record = _record_of(project.path)
    try:
        with atomic_write(record) as partial:
            partial.write_text(f"{project.digest}\n")
    except OSError as error:
        raise Blocked(
            f"cannot write {record}: {error.strerror}; set {DIGEST_VARIABLE}={project.digest} instead"
        ) from error


def revoke(path: Path) -> None:
    _record_of(path).unlink(missing_ok=True)


def _is_harmless(project: Project, option: str) -> bool:
    if is_harmless_value := HARMLESS_VALUES.get(option):
        return is_harmless_value(project.options[option], project.path.parent)
    return option in HARMLESS_OPTIONS


def _is_within(folder: Path, path: str) -> bool:
    real = Path(os.path.realpath(folder / path))
    return folder in real.parents and not path.startswith("~") and {"..", ".git"}.isdisjoint(Path(path).parts)


def _record_of(path: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():  # A relative one would lie in the repository.
        state = Path.home() / ".local/state"
    return state / "skilltrial/trusted" / hashlib.sha256(os.fsencode(path)).hexdigest()
