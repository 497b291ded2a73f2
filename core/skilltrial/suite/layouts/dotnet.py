"""The `eval.yaml` of dotnet/skills: `scenarios` for its first validator, and `stimuli` for Vally, which followed it."""

import re
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.model.cases import Check
from skilltrial.suite import check_kinds
from skilltrial.suite.case_fields import has_request
from skilltrial.suite.check_kinds import Attempt, attempted, checked_pattern, sought_text, weight_of
from skilltrial.suite.fields import Fields, as_text
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import Entry, InputEntry, Reading, name_in, setup_entry

SOUGHT = re.compile(r"(?P<target>output|file)_(?P<negation>not_)?(?P<verb>contains|matches|exists)")
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}


def is_spec(document: object, path: Path) -> bool:
    if not isinstance(document, dict):
        return False
    cases = document.get("stimuli") or (path.stem.lower() == "eval" and document.get("scenarios"))
    return isinstance(cases, list) and any(map(has_request, cases))


def read(document: object, path: Path, reading: Reading) -> None:
    spec = Fields(document)
    config = spec.child("config" if "config" in spec else "defaults")
    shared = _environment(spec, "environment", reading)
    for item, where in spec.items("scenarios", "stimuli"):
        with reading.case(path, where, name_in(item)):
            reading.entries.append(_entry(Fields(item, where), config, shared, path, reading))
    reading.skip(spec, "name", "description", "version", "type", "tags", prefix="top-level ")
    reading.skip(config, "timeout", prefix="config.")
    reading.skip(shared, "skills", prefix="environment.")


def _entry(case: Fields, config: Fields, shared: Fields, path: Path, reading: Reading) -> Entry:
    is_vally = case.where.startswith("stimuli")
    own, limits = _environment(case, "environment" if is_vally else "setup", reading), case.child("constraints")
    checks = attempted(case.items("assertions", "graders"), lambda item, where: _checks(item, where, is_vally, reading))
    checks += [*_limits(case), *_limits(limits)]
    files = [*_files(shared, path, reading), *_files(own, path, reading)]
    files += setup_entry([*shared.texts("commands"), *own.texts("commands")])
    fields: dict[str, object] = {"id": case.text("name"), "timeout_seconds": _seconds(case) or _seconds(config)}
    is_disallowed = any(isinstance(check, Check) and check.kind == "skill_loaded" and check.negated for check in checks)
    if is_disallowed or not {"*", *reading.members}.isdisjoint(limits.texts("reject_skills")):
        fields["should_trigger"] = False
    installed = [Path(name.removesuffix("/SKILL.md")).name for name in (*shared.texts("skills"), *own.texts("skills"))]
    owners = limits.texts("expect_skills") or installed
    reading.skip(own, prefix="environment.")
    reading.skip(limits, prefix="constraints.")
    return Entry(fields | case.rest(), path, case.where, checks, tuple(files), owners=owners)


def _environment(fields: Fields, key: str, reading: Reading) -> Fields:
    if isinstance(fields.peek(key), str):
        reading.notes.append(f"the environment {fields.get(key)!r} is defined elsewhere, and is not applied")
        return Fields({})
    return fields.child(key)


def _seconds(fields: Fields) -> float | None:
    if (written := fields.text("timeout")) is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|)", written.strip())):
        raise InputError(f"{fields.place('timeout')}: must be a time such as 120 or 2m")
    return float(found[1]) * UNIT_SECONDS[found[2]]


def _files(setup: Fields, path: Path, reading: Reading) -> list[InputEntry]:
    files = [InputEntry(str(path.parent), place=".")] if setup.flag("copy_test_files") else []
    for file in (Fields(*item) for item in setup.items("files")):
        place, content = file.required_text("path", "dest"), file.get("content")
        if content is not None:
            files.append(InputEntry(place, as_text(content, file.place("content")), place))
        elif source := file.text("source"):  # Unlike `src`, it is a path from the skill's folder.
            files.append(InputEntry(str(reading.folder / source), place=place))
        else:
            files.append(InputEntry(file.required_text("src"), place=place))
    return files


def _limits(fields: Fields) -> list[Attempt]:
    checks: list[Attempt] = [check_kinds.tool_check(name) for name in fields.texts("expect_tools")]
    checks += [check_kinds.tool_check(name, 0, 0) for name in fields.texts("reject_tools")]
    limits = (key for key in ("max_turns", "max_tokens", "max_duration") if fields.get(key))
    return checks + [NoEquivalent(fields.place(key), f"a check on {key}") for key in limits]


def _checks(item: object, where: str, is_vally: bool, reading: Reading) -> list[Check]:
    if not isinstance(item, dict):
        return [Check(text=as_text(item, where).strip())]
    grader = Fields(item, where)
    kind, config = grader.required_text("type"), grader.child("config") if is_vally else grader
    weight = weight_of(grader)
    if sought := SOUGHT.fullmatch(kind.replace("-", "_")):
        checks = [_sought(sought, config, is_vally)]
    elif kind in ("exit_success", "exit-success", "completed"):
        checks = [check_kinds.pattern_check("anything", r"\S")]
    elif kind == "prompt":  # Without words of its own, it stands for the case's rubric.
        checks = [Check(text=text.strip()) for text in config.texts("prompt")]
    elif kind == "skill-invocation" and not {*reading.members}.isdisjoint(config.texts("required", "disallowed")):
        checks = [check_kinds.loaded_check(negated={*reading.members}.isdisjoint(config.texts("required")))]
        if not {*config.texts("required", "disallowed")} <= {*reading.members}:
            reading.notes.append("only this skill is installed, so the use of the others is not checked")
    else:
        raise NoEquivalent(where, f"the grader {kind!r}")
    reading.skip(config, "name", "description", "weight", prefix="graders.")
    return [check.with_changes(weight=weight) for check in checks]


def _sought(sought: re.Match[str], config: Fields, is_vally: bool) -> Check:
    negated = bool(sought["negation"]) != bool(config.flag("negate"))
    file = config.required_text("path") if sought["target"] == "file" else None
    if sought["verb"] == "exists":
        return check_kinds.exists_check(file or config.required_text("path"), negated)
    if sought["verb"] == "contains":
        phrase = sought_text(config.required_text("value", "substring"), config.where)
        return check_kinds.phrase_check(phrase, negated, file, exact_case=bool(file or config.flag("case_sensitive")))
    written = config.required_text("pattern")
    # The first validator uses .NET's patterns, and ignores letter case. Vally uses JavaScript's.
    pattern = checked_pattern(written, config.place("pattern"), "" if is_vally else "i", is_ascii=is_vally)
    return check_kinds.pattern_check(written, pattern, negated, file)
