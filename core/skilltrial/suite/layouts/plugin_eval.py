"""The cases of `claude plugin eval`: a folder each, with `prompt.md` and `graders/*.md`, or `case.yaml`, or both."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import regex

from skilltrial.errors import InputError
from skilltrial.model.cases import Check, ToolRule
from skilltrial.suite import check_kinds
from skilltrial.suite.check_kinds import Attempt, attempted, checked_pattern, weight_of
from skilltrial.suite.documents import MAX_BYTES
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import read_file
from skilltrial.suite.markdown_files import parse_markdown_file
from skilltrial.suite.omissions import NoEquivalent
from skilltrial.suite.reading import SETUP_FOLDER, Entry, InputEntry, Reading, setup_entry

FOR_PEOPLE = ("schema_version", "name", "description", "tags", "expected_outcome", "plugins")


def is_case(folder: Path, names: Sequence[str]) -> bool:
    if "prompt.md" in names:
        return "case.yaml" in names or (folder / "graders").is_dir()
    return "case.yaml" in names and _has_execution(folder)


def _has_execution(folder: Path) -> bool:
    """Other tools also call a file case.yaml."""
    try:
        return bool(re.search(rb"^.?execution\W{0,2}:", read_file(folder / "case.yaml", MAX_BYTES).data, re.MULTILINE))
    except InputError:
        return False


def read(folder: Path, name: str, reading: Reading) -> None:
    page, file = folder / "prompt.md", folder / "case.yaml"
    with reading.case(page if page.exists() else file, "", name):
        case = Fields(reading.document(file) or {} if file.exists() else {})
        execution, context = case.child("execution"), case.child("context")
        front, body = _page(page, reading) if page.exists() else (Fields({}), "")
        graders = [(item, f"{file}: {where}") for item, where in case.items("graders")]
        checks = attempted(graders, lambda item, where: _checks(Fields(item, where), "", reading))
        pages = ((path, str(path)) for path in sorted(folder.glob("graders/*.md")))
        checks += attempted(pages, lambda path, _: _checks(*_page(path, reading), reading))
        if context.text("history_file"):
            raise NoEquivalent("context.history_file", "a transcript to resume")
        loading = [each for each in checks if isinstance(each, Check) and _is_on_loading(each)]
        fields = {
            "id": name,
            "prompt": body.strip() or execution.text("prompt"),
            "timeout_seconds": front.get("timeout_seconds") or execution.get("timeout_seconds"),
            "should_trigger": _should_trigger(loading, reading),
        }
        owners = reading.members if any(_wants_call(check) for check in loading) else ()
        reading.entries.append(
            Entry(fields, page if body else file, "", checks, _files(context, folder, reading), owners=owners)
        )
        for part in (case, execution, context, front):
            reading.skip(part, *FOR_PEOPLE, "prompt", "timeout_seconds")


def _page(path: Path, reading: Reading) -> tuple[Fields, str]:
    front_matter, body = parse_markdown_file(reading.text(path), path)
    return Fields(front_matter or {}, f"{path}: frontmatter"), body


def _files(context: Fields, folder: Path, reading: Reading) -> tuple[InputEntry, ...]:
    files = [InputEntry(name, place=name) for name in context.texts("add_dirs")]
    if script := context.text("scaffold_script"):
        # The script may copy what lies beside it, or beside its case.
        text = reading.text(folder / script)
        own = [path.name for path in folder.iterdir() if path.name != script and path.name in text]
        shared = [
            name for name in dict.fromkeys(re.findall(r"\.\./([\w-][\w.-]*)", text)) if (folder.parent / name).exists()
        ]
        files += [
            InputEntry(name, place=f"{SETUP_FOLDER}/case/{name}")
            for name in sorted(own)
            if name not in ("graders", "prompt.md", "case.yaml")
        ]
        files += [InputEntry(f"../{name}", place=f"{SETUP_FOLDER}/{name}") for name in shared]
        files += [InputEntry(script, text, f"{SETUP_FOLDER}/case/{script}")]
        files += setup_entry([f'bash "$SETUP"/case/{shlex.quote(script)}'])
    return tuple(files)


def _checks(grader: Fields, body: str, reading: Reading) -> list[Attempt]:
    kind = grader.required_text("type")
    if kind == "regex":
        check = _regex(grader, body)
    elif kind == "tool_used":
        check = _tool_used(grader, reading)
    elif kind == "file_exists":
        check = check_kinds.exists_check(grader.required_text("path"), negated=grader.flag("exists") is False)
    elif kind == "llm":
        check = _judged(grader, body)
    else:
        raise NoEquivalent(grader.where, f"the grader {kind!r}")
    is_usage = check.usage or grader.text("arm") == "with-only"
    weight = weight_of(grader)
    reading.skip(grader, "name", "arm", "description", prefix="graders.")
    if is_usage and check.kind == "prose":
        raise NoEquivalent(grader.where, "a judged grader for one arm")
    return [check.with_changes(weight=weight, usage=is_usage or None)]


def _target(grader: Fields, key: str) -> tuple[str, str | None]:
    """What the grader looks at, and the file if it is one."""
    if isinstance(grader.peek(key), dict):
        return "file", grader.child(key).required_text("path")
    return grader.text(key) or "last_message", None


def _regex(grader: Fields, body: str) -> Check:
    target, file = _target(grader, "target")
    if target not in ("last_message", "file"):
        raise NoEquivalent(grader.where, f"a pattern over {target!r}")
    written = grader.text("pattern") or body.strip() or grader.required_text("pattern")
    flags = grader.text("flags") or ""
    where, match = grader.place("pattern"), grader.text("match") or "contains"
    if match in ("contains", "not_contains", "count:0"):
        pattern = checked_pattern(written, where, flags, is_ascii=True)
        return check_kinds.pattern_check(written, pattern, negated=match != "contains", file=file)
    if not (count := re.fullmatch(r"count:(\d{1,3})", match)):
        raise InputError(f"{grader.place('match')}: must be contains, not_contains or count:N")
    if re.search(r"\\[1-9k]", written):
        raise NoEquivalent(where, "a count of a pattern with a back-reference")
    one = rf"(?>[\s\S]*?(?:{written}))"
    counted = checked_pattern(rf"\A{one}{{{count[1]}}}(?!{one})", where, flags, is_ascii=True)
    return check_kinds.pattern_check(f"{written}, {count[1]} times", counted, file=file)


def _judged(grader: Fields, body: str) -> Check:
    focus, file = _target(grader, "focus")
    if focus == "mock_calls":
        raise NoEquivalent(grader.where, "a rubric over mock_calls")
    criteria = grader.text("criteria") or body.strip() or grader.required_text("criteria")
    subjects = {"file": f"the file {file}", "trace": "the agent's actions", "files": "the names of the files made"}
    return Check(text=f"Judge {subjects[focus]}. {criteria}" if focus in subjects else criteria.strip())


def _tool_used(grader: Fields, reading: Reading) -> Check:
    tool, written = grader.required_text("tool"), grader.text("input_match")
    pattern = written and checked_pattern(written, grader.place("input_match"), is_ascii=True)
    least, most = grader.whole_number("min", 0, 10**6), grader.whole_number("max", 0, 10**6)
    least = 1 if least is None else least
    is_of_subject = tool == "Skill" and all(_fits(pattern, member, reading) for member in reading.members)
    if is_of_subject and (least, most) in ((1, None), (0, 0)):
        return check_kinds.loaded_check(negated=most == 0)  # Unlike the tool's name, this holds for every agent.
    check = check_kinds.tool_check(tool, least, most)
    return check.with_changes(
        text=f"{check.text}, with {written}" if written else check.text,
        tool=ToolRule(name=tool, least=least, most=most, pattern=pattern),
        usage=tool == "Skill" or None,
    )


def _fits(pattern: str | None, member: str, reading: Reading) -> bool:
    """Whether a call of that skill would match, under its own name or with its plugin's before it."""
    plugins = {reading.name, *re.findall(r"([\w-]+):", pattern or "")}
    calls = (
        json.dumps({"skill": name}, separators=(",", ":")) for name in (member, *(f"{p}:{member}" for p in plugins))
    )
    try:
        return any(regex.search(pattern or "", call, timeout=0.1) for call in calls)
    except TimeoutError:
        return False


def _is_on_loading(check: Check) -> bool:
    return check.kind == "skill_loaded" or bool(check.tool and check.tool.name == "Skill")


def _wants_call(check: Check) -> bool:
    return check.kind == "skill_loaded" and not check.negated


def _should_trigger(loading: list[Check], reading: Reading) -> bool | None:
    """None leaves it to the usual rule, by which a case with checks is meant for the skill."""
    of_members = [
        check.tool
        for check in loading
        if check.tool and any(_fits(check.tool.pattern, m, reading) for m in reading.members)
    ]
    if any(map(_wants_call, loading)) or any(rule.least for rule in of_members):
        return True
    return False if any(check.negated for check in loading) or any(rule.most == 0 for rule in of_members) else None
