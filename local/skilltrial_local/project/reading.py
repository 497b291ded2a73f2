"""Reads and checks the project file."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from skilltrial.errors import InputError
from skilltrial.model.agents import AGENT_NAMES, AGENT_PATTERN
from skilltrial.model.models import CallLimits, LongContext, Model, Price
from skilltrial.suite.documents import parse_document, read_text
from skilltrial_local.defaults import EMBEDDED
from skilltrial_local.models import agent_models_and_judges, server_name, with_user_model
from skilltrial_local.options import RunOptions, Several, ValidateOptions
from skilltrial_local.prices import prices_from
from skilltrial_local.project.file import PATH_OPTIONS, Key, Project, dotted
from skilltrial_local.project.trust import digest_of
from skilltrial_local.sandboxes.choice import IMAGE_REFERENCE

M = TypeVar("M", bound=BaseModel)
MAX_BYTES = 64 * 2**10
MODEL_NAME = re.compile(r"\w[\w.-]{0,62}")
INNER_TABLES: dict[str, type[BaseModel]] = {"price": Price, "long_context": LongContext, "limits": CallLimits}
ONLY_FOR_ONE_COMMAND = frozenset({"paths", "project", "fresh", "retry_lost", "release_held"})


def _known_agent(name: str) -> str:
    if not re.match(AGENT_PATTERN, name):
        raise ValueError(f"{name!r} is not {AGENT_NAMES}")
    return name


def _plain_url(url: str) -> str:
    try:
        Model(model="", base_url=url)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error
    return url


class ProjectOptions(RunOptions, ValidateOptions):
    """All that the file may set. A path need only exist for the commands that use it."""

    paths: Several[Path] = ()
    agents: Several[Annotated[str, AfterValidator(_known_agent)]] = Field((), alias="agent")
    base_url: Annotated[str, AfterValidator(_plain_url)] | None = None
    mounts: Several[Path] = Field((), alias="mount")
    baseline: Path | None = None
    catalog: Path | None = None
    policy: Path | None = None
    threshold: float | None = Field(None, ge=0.3, le=1)
    min_overlap: float | None = Field(None, ge=0.01, le=1)
    count: int | None = Field(None, ge=1, le=200)
    profile: str | None = None
    context: str | None = None
    namespace: str | None = None
    ttl: int | None = Field(None, ge=60)


def read_project(path: Path) -> Project:
    project = Project(path, read_text(path, MAX_BYTES))
    document = parse_document(project.text, path)
    assert isinstance(document, dict), "a TOML document is a table"
    tables = document.pop("models", {})
    if not isinstance(tables, dict):
        raise project.error(("models",), "holds the [models.NAME] tables; the option is `model`")
    options = _validated(project, ProjectOptions, document, ())
    _add_options(project, options)
    for name, table in tables.items():
        project.keys["models", name] = key = ("models", name)
        if name == EMBEDDED or not MODEL_NAME.fullmatch(name):
            raise project.error(key, f"a name has only letters, digits, '.', '-' and '_', and is not {EMBEDDED!r}")
        project.models[name] = _validated(project, Model, table, key)
    served = [name for name in (*options.models, *options.judge_models) if name not in (*tables, EMBEDDED)]
    first = Model(model=next(iter(served), ""), base_url=options.base_url)
    return replace(project, digest=digest_of(project), key_server=server_name(first) or None)


def _add_options(project: Project, options: ProjectOptions) -> None:
    for name in sorted(options.model_fields_set):
        try:
            project.options[name] = _from_folder(project.path.parent, name, getattr(options, name))
        except ValueError as error:
            raise project.error(project.keys[name,], error) from error
    if key := project.keys.get(("prices",)) or project.keys.get(("judge_prices",)):
        # A price is tied to its model now, because a flag may choose another model.
        agent_models, judges = agent_models_and_judges(options)
        try:
            project.prices.update(prices_from(options, agent_models, with_user_model(options, judges)))
        except InputError as error:
            raise project.error(key, str(error).partition(": ")[2]) from error
        if not project.prices:
            raise project.error(key, "is for no model: set `model` too, or give the price in [models.NAME]")


def _from_folder(folder: Path, name: str, value: Any) -> object:
    """The value, with its paths taken from the file's folder."""

    def anchored(path: str | Path) -> Path:
        if "\0" in str(path):
            raise ValueError("a path cannot hold a null character")
        return folder / os.path.expanduser(path)  # noqa: PTH111 (Path's raises an error for an unknown user)

    if name == "mounts":
        return tuple(map(anchored, value))
    if name in PATH_OPTIONS:
        return anchored(value)
    if name == "image" and (value == "default" or (IMAGE_REFERENCE.fullmatch(value) and not anchored(value).exists())):
        return value
    if name == "image" or (name == "store" and "://" not in value):
        return str(anchored(value))
    if name == "datasets":  # Each skill may have a file of this name, and commands look in the current folder next.
        return tuple(
            str(anchored(each)) if anchored(each).is_file() and folder != Path.cwd() else each for each in value
        )
    return value


def _validated(project: Project, kind: type[M], table: object, place: Key) -> M:
    fields = _by_field(project, kind, table, place, place)
    try:
        return kind.model_validate(fields, by_alias=False, by_name=True)
    except ValidationError as error:
        fault = error.errors()[0]
        steps = (*place, *(step for step in fault["loc"] if isinstance(step, str) and step != "[key]"))
        known = max(length for length in range(len(steps) + 1) if not length or steps[:length] in project.keys)
        key = (*project.keys.get(steps[:known], ()), *(steps[known:] if place else ()))
        raise project.error(key, fault["msg"].removeprefix("Value error, ")) from error


def _by_field(project: Project, kind: type[BaseModel], table: object, names: Key, written: Key) -> dict[str, Any]:
    """The table by the names of fields. A key may be spelled as a flag, as a keyword or as in the chart."""
    if not isinstance(table, dict):
        raise project.error(
            written, f"must be a table, such as {{{' = ..., '.join(list(kind.model_fields)[:2])} = ...}}"
        )
    spellings = {
        to_camel(name) if names else (field.alias or name).replace("_", "-"): name
        for name, field in kind.model_fields.items()
        if name not in ONLY_FOR_ONE_COMMAND
    }
    by_letters = {_letters(spelling): name for spelling, name in spellings.items()}
    fields: dict[str, Any] = {}
    for spelled, value in table.items():
        key, name = (*written, spelled), by_letters.get(_letters(spelled))
        if name is None:
            raise project.error(key, _why_unknown(spelled, spellings, is_option=not names))
        if name in fields:
            raise project.error(key, f"repeats {dotted(project.keys[*names, name])}")
        if isinstance(value, bool) and kind.model_fields[name].annotation is not bool:
            raise project.error(key, "cannot be true or false")  # pydantic would take it for a number.
        project.keys[*names, name] = key
        inner = INNER_TABLES.get(name) if names else None
        fields[name] = _by_field(project, inner, value, (*names, name), key) if inner else value
    return fields


def _letters(key: str) -> str:
    return re.sub("[-_]", "", key).lower()


def _why_unknown(key: str, spellings: Mapping[str, str], is_option: bool) -> str:
    if _letters(key) in map(_letters, ONLY_FOR_ONE_COMMAND):
        return "is for one command, and cannot be a default"
    if not is_option and _letters(key) in map(_letters, (f.alias or n for n, f in ProjectOptions.model_fields.items())):
        return "is not a field of this table; options go above the first [models.NAME]"
    nearest = difflib.get_close_matches(key, spellings, n=1, cutoff=0.55)
    return f"is not a known key; did you mean {nearest[0]}?" if nearest else "is not a known key"
