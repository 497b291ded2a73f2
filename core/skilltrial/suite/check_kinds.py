"""Makes each kind of check from its parts. The readers of all layouts share these."""

import math
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import TypeVar

import regex

from skilltrial.errors import InputError
from skilltrial.model.cases import Check, ToolRule
from skilltrial.suite.fields import Fields, as_text

MAX_PATTERN_CHARACTERS = 2_000
MAX_REPEATS = 100_000
MIN_WEIGHT, MAX_WEIGHT = 1e-6, 1_000
# Within double quotes, JSON and YAML turn \b and \f into control characters that no author means.
AS_TYPED = str.maketrans({"\b": r"\b", "\f": r"\f"})
WORD = "[A-Za-z0-9_]"
ASCII_ESCAPES = {
    r"\w": WORD,
    r"\W": "[^A-Za-z0-9_]",
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\b": rf"(?:(?<!{WORD})(?={WORD})|(?<={WORD})(?!{WORD}))",
    r"\B": rf"(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))",
    "[^]": r"[\s\S]",
}
ESCAPE_OR_CLASS = regex.compile(r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*+\]", regex.DOTALL)

Item = TypeVar("Item")
Attempt = Check | InputError  # A check that cannot be used is kept as its cause, so that it can be named.


def attempted(items: Iterable[tuple[Item, str]], read: Callable[[Item, str], Iterable[Attempt]]) -> list[Attempt]:
    """The checks of each item, or why it has none."""
    attempts: list[Attempt] = []
    for item, where in items:
        try:
            attempts += list(read(item, where))
        except InputError as error:
            attempts.append(error)
    return attempts


def weight_of(fields: Fields, *keys: str) -> float:
    """A check's weight, under the first of these keys that it has."""
    weights = (fields.number(key, MIN_WEIGHT, MAX_WEIGHT) for key in keys or ["weight"])
    return next(filter(None, weights), 1.0)


def sharing(weight: float | None, attempts: list[Attempt]) -> list[Attempt]:
    """The parts of one grader, which together weigh as much as it does."""
    share = (1.0 if weight is None else weight) / max(len(attempts), 1)
    return [each.with_changes(weight=share) if isinstance(each, Check) else each for each in attempts]


def sought_text(value: object, where: str) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_text(value, where)
    return text.translate(AS_TYPED)


def phrase_check(phrase: str, negated: bool = False, file: str | None = None, exact_case: bool = False) -> Check:
    text = f"{file or 'The answer'} {'lacks' if negated else 'contains'}: {phrase}"
    if exact_case:
        return Check(text=text, kind="contains_pattern", value=regex.escape(phrase), file=file, negated=negated)
    return Check(text=text, kind="contains_phrase", value=phrase, file=file, negated=negated)


def phrases_check(phrases: list[str], needs_all: bool, negated: bool = False, exact_case: bool = False) -> Check:
    escaped = list(map(regex.escape, phrases))
    pattern = r"\A" + "".join(f"(?=.*?{each})" for each in escaped) if needs_all else "|".join(escaped)
    verb = "does not contain" if negated else "contains"
    text = f"The answer {verb} {'all' if needs_all else 'any'} of: {', '.join(phrases)}"
    flags = "s" if exact_case else "si"
    return Check(text=text, kind="contains_pattern", value=f"(?{flags}){pattern}", negated=negated)


def pattern_check(written: str, pattern: str, negated: bool = False, file: str | None = None) -> Check:
    text = f"{file or 'The answer'} {'does not match' if negated else 'matches'}: {written}"
    return Check(text=text, kind="contains_pattern", value=pattern, file=file, negated=negated)


def exists_check(file: str, negated: bool = False) -> Check:
    text = f"{file} is not made" if negated else f"{file} is made"
    return Check(text=text, kind="file_exists", value=file, file=file, negated=negated)


def unchanged_check(file: str) -> Check:
    """The runner lists only what the agent made or changed."""
    return exists_check(file, negated=True).with_changes(text=f"{file} is not changed", passes_untouched=True)


def tool_check(name: str | None, least: int = 1, most: int | None = None) -> Check:
    times = "never" if most == 0 else f"at least {least} times" if most is None else f"{least} to {most} times"
    rule = ToolRule(name=name, least=least, most=most)
    return Check(text=f"Calls {name or 'tools'}: {times}", kind="tool_call", tool=rule)


def loaded_check(negated: bool = False) -> Check:
    text = "The skill is not loaded" if negated else "The skill is loaded"
    return Check(text=text, kind="skill_loaded", negated=negated, usage=True)


def checked_pattern(written: str, where: str, flags: str = "", is_ascii: bool = False) -> str:
    r"""In JavaScript and Go, `\w`, `\d` and `\b` know only ASCII, which `is_ascii` keeps so."""
    if len(written) > MAX_PATTERN_CHARACTERS:
        raise InputError(f"{where}: is longer than {MAX_PATTERN_CHARACTERS:,} characters")
    if _repeats(written) > MAX_REPEATS:
        raise InputError(f"{where}: its counted repeats multiply to more than {MAX_REPEATS:,}")
    pattern = written.replace("\b", r"\b")
    if is_ascii:
        pattern = ESCAPE_OR_CLASS.sub(lambda found: ASCII_ESCAPES.get(found[0], found[0]), pattern)
    if known := "".join(flag for flag in flags if flag in "ims"):
        pattern = f"(?{known}){pattern}"
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError, RecursionError) as error:
        raise InputError(f"{where}: is not a regular expression: {error}") from error
    return pattern


def _repeats(pattern: str) -> int:
    """An upper bound on the copies that compiling makes of counted repeats. Only repeats of groups can be nested."""
    found = [
        (bool(single), int("".join(least.split())))
        for single, least in regex.findall(r"([\]\w.])?\{\s*(\d[\d\s]*)", pattern)
    ]
    longest = max((count for is_single, count in found if is_single), default=1)
    return max(longest, 1) * math.prod(max(count, 1) for is_single, count in found if not is_single)


def is_named_by(path: str, wanted: str) -> bool:
    """Whether a check's `file` names this path: as itself, as a folder or as a glob, in which `**/` may be nothing."""
    globs = (wanted, wanted.replace("**/", ""))
    return f"{path}/".startswith(f"{wanted}/") or any(fnmatchcase(path, glob) for glob in globs)
