"""Findings on repeated guidance, overlapping skills, and descriptions that compete."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skilltrial.model.findings import Finding, OverlapPolicy, Quote, SkillReport, excerpt
from skilltrial.overlap.catalog import Entry, embed
from skilltrial.overlap.embedding import Vectors, unit
from skilltrial.overlap.matching import Match, nearest, same_passages
from skilltrial.overlap.passages import MAX_PASSAGE_LENGTH, Guidance

NEIGHBOURS = 24  # Each skill's passages are compared with those of this many nearest skills.
MAX_NAMED = 3
SHOWN_PAIRS = 3
DUPLICATE_SHARE, DUPLICATE_SIMILARITY = 0.9, 0.97
COMPETING_MARGIN = 0.05  # Descriptions are alike in form, so they must be more alike than passages.


class Overlap(NamedTuple):
    other: int
    share: float
    matches: list[Match]


def deduplicate_locally(skills: list[Guidance], policy: OverlapPolicy) -> list[SkillReport]:
    """With the built-in embedding model, and no saved catalog."""
    from skilltrial.overlap.local_model import LocalModel  # Its runtime takes long to import.

    return deduplicate(embed(skills, LocalModel()), [], policy)


def deduplicate(entries: Sequence[Entry], saved: Sequence[Entry], policy: OverlapPolicy) -> list[SkillReport]:
    """A report on each of the entries. A saved skill of the same name is an earlier version, and is passed over."""
    if not entries:
        return []
    names = {entry.guidance.name for entry in entries}
    everything = [*entries, *(entry for entry in saved if entry.guidance.name not in names)]
    findings = [list(_repeats(entry, policy)) for entry in entries]
    paths = {entry.guidance.name: entry.guidance.path for entry in saved}
    for (skill, _, _), found in zip(entries, findings, strict=True):
        if paths.get(skill.name, skill.path) != skill.path:
            message = f"it is taken for a new version of the saved {skill.name} ({paths[skill.name]})"
            found.append(
                Finding(rule="dedup/same-name", severity="warning", message=message, remedy="If it is not, rename it.")
            )
    outlines = unit(np.array([entry.main.sum(axis=0) + entry.description for entry in everything]))
    for near in nearest(outlines[: len(entries)], outlines, NEIGHBOURS, skips_own=True):
        findings[near[0].row] += _overlaps(everything, len(entries), near, policy)
    descriptions: Vectors = np.array([entry.description for entry in everything])
    for near in nearest(descriptions[: len(entries)], descriptions, MAX_NAMED, skips_own=True):
        close = (match for match in near if match.similarity >= min(policy.threshold + COMPETING_MARGIN, 0.999))
        findings[near[0].row] += (_competition(everything, m) for m in close if _may_meet(everything, m))
    reports = []
    for (skill, _, _), found in zip(entries, findings, strict=True):
        kept = policy.applied(skill.name, found, skill.suppressions)
        reports.append(
            SkillReport(name=skill.name, path=skill.path, passed=not any(map(policy.blocks, kept)), findings=kept)
        )
    return reports


def _may_meet(everything: list[Entry], match: Match) -> bool:
    """A task's skills are installed for that task alone, so many tasks may bring the same one."""
    return everything[match.row].guidance.owner == everything[match.column].guidance.owner


def _repeats(entry: Entry, policy: OverlapPolicy) -> Iterator[Finding]:
    skill, matches = entry.guidance, same_passages(entry.passages, entry.passages, policy.threshold)
    for (first, later), similarity in {(min(row, column), max(row, column)): s for row, column, s in matches}.items():
        one, other = skill.passages[first], skill.passages[later]
        yield Finding(
            rule="dedup/repeated",
            severity="warning" if one.file == other.file else "advice",  # Two files may never be read together.
            file=other.file,
            line=other.line,
            message=f"repeats {one.file}:{one.line} (similarity {similarity:.2f})",
            remedy="Say it once, and refer to that place.",
            quotes=[_quote(skill, first), _quote(skill, later)],
        )


def _overlaps(everything: list[Entry], new: int, near: list[Match], policy: OverlapPolicy) -> Iterator[Finding]:
    own = near[0].row
    skill, rows = everything[own].guidance, everything[own].main
    sizes = [len(passage.text) for passage in skill.main]
    if not sizes:
        return
    overlaps = []
    for neighbour in (match for match in near if _may_meet(everything, match)):
        matches = list(same_passages(rows, everything[neighbour.column].main, policy.threshold))
        overlaps.append(Overlap(neighbour.column, sum(sizes[match.row] for match in matches) / sum(sizes), matches))
    named = sorted((o for o in overlaps if o.share >= policy.min_overlap), key=lambda o: (-o.share, o.other))
    for index, share, matches in named[:MAX_NAMED]:
        other = everything[index].guidance
        copied = sum(sizes[match.row] for match in matches if match.similarity >= DUPLICATE_SIMILARITY)
        is_copy = copied >= DUPLICATE_SHARE * max(sum(sizes), sum(len(passage.text) for passage in other.main))
        is_copy &= float(everything[own].description @ everything[index].description) >= DUPLICATE_SIMILARITY
        is_duplicate = is_copy and (index < own or index >= new)  # Of two copies, the first is taken for the original.
        shown = sorted(matches, key=lambda match: -sizes[match.row] * match.similarity)[:SHOWN_PAIRS]
        yield Finding(
            rule="dedup/duplicate" if is_duplicate else "dedup/overlap",
            severity="error" if is_duplicate else "warning",
            line=skill.passages[matches[0].row].line,
            message=f"{share:.0%} of its guidance is also in {other.name} ({other.path})",
            remedy="Keep one of them." if is_duplicate else "Merge the skills, or have one refer to the other.",
            quotes=[quote for m in shown for quote in (_quote(skill, m.row), _quote(other, m.column))],
        )


def _competition(everything: list[Entry], match: Match) -> Finding:
    skill, other = everything[match.row].guidance, everything[match.column].guidance
    return Finding(
        rule="dedup/competing",
        severity="warning",
        line=skill.description_line,
        message=f"its description competes with that of {other.name} (similarity {match.similarity:.2f})",
        remedy="Say in each description what it is for and the other is not.",
        quotes=[
            Quote(
                skill=s.name, file="SKILL.md", line=s.description_line, text=excerpt(s.description, MAX_PASSAGE_LENGTH)
            )
            for s in (skill, other)
        ],
    )


def _quote(skill: Guidance, index: int) -> Quote:
    passage = skill.passages[index]
    return Quote(skill=skill.name, file=passage.file, line=passage.line, text=excerpt(passage.text, MAX_PASSAGE_LENGTH))
