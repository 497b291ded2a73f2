"""What changed between two results of a skill: its files, its settings, its figures and its cases."""

import asyncio
import difflib
import itertools

from skilltrial.checks.redaction import redacted
from skilltrial.errors import Blocked
from skilltrial.evaluation.comparison import compare_runs
from skilltrial.evaluation.results import RunResults
from skilltrial.grading.given import read_archive
from skilltrial.ports import Store
from skilltrial.reports.viewer.model import Changes, FileChange, ResultRow
from skilltrial.util.schema import Schema

MAX_DIFFED_LINES = 5000  # The time that difflib takes can grow with the square of this.
MAX_DIFFED_BYTES = 2**20


class _Versions(Schema):
    old: str
    new: str


async def changes_of(store: Store, old: RunResults, new: RunResults, rows: tuple[ResultRow, ResultRow]) -> Changes:
    """Each run holds one agent."""
    compared = compare_runs(old, new)
    notes = [*(f"they cannot be compared: {obstacle}" for obstacle in compared.obstacles), *compared.notes]
    before, after = [await _files(store, run.ref.plan.skill.digest) for run in (old, new)]
    if before is None or after is None:
        notes.append("the store lacks the files of one revision")
    changes = Changes(
        old=rows[0],
        new=rows[1],
        verdict=compared.verdict,
        score_change=compared.score_change,
        lift_change=compared.lift_change,
        pairs=compared.pairs,
        differences=[name for name in compared.differences if name != "skill"],
        notes=notes,
        cases=compared.cases,
        edits={edit: ids for edit in ("added", "removed", "edited") if (ids := getattr(compared, edit))},
        files=[] if before is None or after is None else await asyncio.to_thread(_file_changes, before, after),
    )
    return redacted(changes)


async def _files(store: Store, digest: str) -> dict[str, bytes] | None:
    try:
        tree = await read_archive(store, digest)
    except Blocked:
        return None
    return {path: file.data for path, file in tree.files.items()}


def _file_changes(old: dict[str, bytes], new: dict[str, bytes]) -> list[FileChange]:
    paths = sorted(old.keys() | new.keys(), key=lambda path: (path != "SKILL.md", path))
    return [
        FileChange(
            path=path,
            change="added" if path not in old else "removed" if path not in new else "changed",
            diff=_diff(old.get(path, b""), new.get(path, b"")),
        )
        for path in paths
        if old.get(path) != new.get(path)
    ]


def _diff(old: bytes, new: bytes) -> str | None:
    """Secrets are removed first, because a hunk may hold too little of one for any rule to know it."""
    if any(
        b"\0" in data or len(data) > MAX_DIFFED_BYTES or data.count(b"\n") > MAX_DIFFED_LINES for data in (old, new)
    ):
        return None
    versions = redacted(_Versions(old=old.decode(errors="replace"), new=new.decode(errors="replace")))
    lines = difflib.unified_diff(versions.old.splitlines(), versions.new.splitlines(), lineterm="")
    return "\n".join(itertools.islice(lines, 2, None)) or None  # The first two lines name the files.
