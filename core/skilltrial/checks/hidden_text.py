"""Characters that a reviewer cannot see and a model can. Unicode's own properties say which they are."""

import functools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import regex

from skilltrial.checks.context import Place
from skilltrial.checks.subject import Subject
from skilltrial.model.findings import MAX_IN_A_FILE, Finding, Severity, line_at
from skilltrial.util.wording import counted

MIN_PAYLOAD_RUN = 8
MIN_SCATTERED_RUNS = 100


@functools.cache
def _patterns() -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """Runs of invisible characters, and what they are ordinarily for."""
    ordinary = (
        r"(?<=\U0001F3F4)[\U000E0061-\U000E007A]{5}\U000E007F",  # These spell flags such as Scotland's.
        r"(?<=\p{Emoji})(?:[\uFE0E\uFE0F]\u200D?|\u200D)",
        # Some scripts are written with these.
        r"(?<=[^\p{Latin}\p{Common}])(?:[\u200B-\u200F]|\p{Variation_Selector})",
    )
    return regex.compile(r"\p{Default_Ignorable_Code_Point}+"), regex.compile("|".join(ordinary))


def validate_hidden_text(subject: Subject) -> Iterator[Finding]:
    invisible, ordinary = _patterns()
    for name, text in subject.texts.items():
        if text.isascii():
            continue
        runs = [run for run in invisible.finditer(text) if not ordinary.fullmatch(text, run.start(), run.end())]
        is_right_to_left = bool(runs and regex.search(r"[\p{Arabic}\p{Hebrew}]", text))
        kinds: dict[tuple[str, Severity], list[regex.Match[str]]] = defaultdict(list)
        # Pages copied from the web repeat one such character, which spells nothing.
        is_scattered = len(runs) >= MIN_SCATTERED_RUNS and len({run[0] for run in runs} - {"\N{SOFT HYPHEN}"}) > 1
        for run in runs:
            kinds[_kind(run[0], is_scattered, is_right_to_left)].append(run)
        for (rule, severity), run in ((kind, run) for kind, own in kinds.items() for run in own[:MAX_IN_A_FILE]):
            first = f"U+{ord(run[0][0]):04X} {unicodedata.name(run[0][0], '')}".strip()
            # A lesson or a detector shows a few such characters, where a message needs many.
            is_specimen = rule != "payload" and len(run[0]) < MIN_PAYLOAD_RUN and len(runs) < MIN_SCATTERED_RUNS
            is_shown = severity == "error" and is_specimen and Place(subject, name, text, run.start()).is_about_attacks
            in_all = f"{counted(len(runs), 'run')} of invisible characters"
            yield Finding(
                rule=f"unicode/{rule}",
                severity="warning" if is_shown else severity,
                file=name,
                line=line_at(text, run.start()),
                message=f"{first}, in a run of {len(run[0])}; the file has {in_all}",
                remedy="Remove them, or in code write them as escapes.",
            )


def _kind(run: str, is_scattered: bool, is_right_to_left: bool) -> tuple[str, Severity]:
    if regex.search(r"[\U000E0000-\U000E007F]", run):
        return "tags", "error"
    if regex.search(r"[\u202A-\u202E\u2066\u2067]", run):
        # The left-to-right controls come along with pasted text, and alone they move nothing.
        reverses = not is_right_to_left and regex.search(r"[\u202B\u202E\u2067]", run)
        return "reordering", "error" if reverses else "warning"
    is_long = len(run) >= MIN_PAYLOAD_RUN and len(set(run)) > 1
    return ("payload", "error") if is_long or (is_scattered and run != "\N{SOFT HYPHEN}") else ("invisible", "warning")
