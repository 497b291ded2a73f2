"""All the documents of a static report: also its skills' revisions, and as many trials and files as it has room for."""

import contextlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skilltrial.checks.redaction import redacted
from skilltrial.documents.conversion import Converter, ConverterFailed
from skilltrial.evaluation import history
from skilltrial.evaluation.results import RunResults
from skilltrial.evaluation.selection import Selector
from skilltrial.model.cells import Trial
from skilltrial.model.records import OutputFile
from skilltrial.reports.assembly import pairs_to_show
from skilltrial.reports.entries import without_trials
from skilltrial.reports.lookup import RunFinder
from skilltrial.reports.model import Report
from skilltrial.reports.page.encoding import encoded
from skilltrial.reports.trial_detail import TrialDetail, bytes_of, read_files, read_trial
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.catalog import history_of, rows_of
from skilltrial.reports.viewer.changes import changes_of
from skilltrial.reports.viewer.embedding import addresses_in, documents_of
from skilltrial.reports.viewer.model import ResultRow
from skilltrial.reports.viewer.previews import converter_of, may_hold_a_secret, preview_of, with_file_documents
from skilltrial.store.index import RunEntry
from skilltrial.util.batches import in_batches

# A page holds them compressed and in base64, so this makes 20 MB, which most mail servers take.
MAX_PACKED_BYTES = 15_000_000
MAX_FILES = 5000
MAX_CONVERTED_FILES = 32  # Each takes two processes.
MAX_EARLIER_RUNS, MAX_EARLIER_RUNS_IN_ALL = 20, 200  # Each is computed from its grades.
PAIRS_AT_ONCE = 16


class _Embedded(NamedTuple):
    name: str
    run: RunResults
    trial: Trial
    detail: TrialDetail | None  # It is kept only if the trial has files.


class _Documents:
    def __init__(self) -> None:
        self.by_name: dict[str, bytes] = {}
        self.room = MAX_PACKED_BYTES

    def add(self, documents: dict[str, bytes]) -> bool:
        """All of them, or none if they do not fit."""
        size = len(zlib.compress(b"".join(documents.values()), level=1))
        if size > self.room:
            return False
        self.by_name |= documents
        self.room -= size
        return True


async def static_documents(
    finder: RunFinder, runs: list[RunResults], report: Report, max_pairs: int
) -> dict[str, bytes]:
    """The report's evaluations begin with those of the runs."""
    if report.is_shared or not runs:
        return documents_of(report)
    documents = _Documents()
    trials = await _add_trials(documents, finder, pairs_to_show(runs)[:max_pairs])
    histories = await _add_revisions(documents, finder, runs, report)
    await _add_files(documents, finder, trials)
    return documents_of(report, documents.by_name) | histories | documents.by_name


async def _add_trials(
    documents: _Documents, finder: RunFinder, pairs: Sequence[tuple[RunResults, list[Trial]]]
) -> list[_Embedded]:
    """It ends with the first batch that has no room for any of its pairs."""
    embedded: list[_Embedded] = []

    async def read(pair: tuple[RunResults, list[Trial]]) -> list[TrialDetail]:
        return [await read_trial(finder.store, pair[0], trial) for trial in pair[1]]

    for start in range(0, len(pairs), PAIRS_AT_ONCE):
        batch, before = pairs[start : start + PAIRS_AT_ONCE], len(embedded)
        for (run, trials), details in zip(batch, await in_batches(read, batch), strict=True):
            own = dict(zip(_names_of(run, trials), details, strict=True))
            if documents.add({name: encoded(detail) for name, detail in own.items()}):
                kept = zip(own.items(), trials, strict=True)
                embedded += [_Embedded(name, run, trial, d if d.files else None) for (name, d), trial in kept]
        if len(embedded) == before:
            break
    return embedded


def _names_of(run: RunResults, trials: list[Trial]) -> Iterator[str]:
    plan = run.ref.plan
    result = names.result_id(run.ref.id, plan.design.agents.index(trials[0].agent))
    position = plan.case_positions[trials[0].cell.case.id]
    return (names.trial_document(result, position, trial.attempt, trial.arm) for trial in trials)


async def _add_files(documents: _Documents, finder: RunFinder, trials: list[_Embedded]) -> None:
    converter, converted, files_left = Converter(), set[str | None](), MAX_FILES

    def has_a_turn(file: OutputFile) -> bool:
        if not converter_of(file):
            return True
        if len(converted) < MAX_CONVERTED_FILES:
            converted.add(file.base64 or file.text)
        return (file.base64 or file.text) in converted

    async def add(file: OutputFile, preview_name: str, download_name: str) -> None:
        content = bytes_of(file)
        if content is None or not has_a_turn(file) or await may_hold_a_secret(converter, file):
            return
        if documents.add({download_name: content}):
            documents.add({preview_name: encoded(await preview_of(converter, file))})

    for name, run, trial, detail in trials:
        if detail is None or files_left <= 0:
            continue
        files = await read_files(finder.store, run.ref, trial, slice(files_left))
        files_left -= len(files)
        for position, file in enumerate(files):
            with contextlib.suppress(ConverterFailed):  # The report is still worth having.
                await add(file, *names.file_documents(name, position))
        documents.by_name[name] = encoded(with_file_documents(detail, name, documents.by_name.__contains__))


async def _add_revisions(
    documents: _Documents, finder: RunFinder, runs: list[RunResults], report: Report
) -> dict[str, bytes]:
    """Adds what changed from each revision to the next, and returns the skills' histories."""
    groups = {entry.id: group for group in history.by_skill(await finder.entries()) for entry in group}
    by_address: dict[str, list[RunResults]] = defaultdict(list)
    for run, address in zip(runs, addresses_in(report), strict=False):
        by_address[address].append(run)
    count, histories = min(MAX_EARLIER_RUNS, MAX_EARLIER_RUNS_IN_ALL // max(len(by_address), 1)), {}
    for address, own in by_address.items():
        earlier = await _earlier_runs(finder, groups.get(own[0].ref.id, []), own, count)
        shown = {row.id: (row, run) for row, run in _results_in(finder.url, own, address)}
        results = shown | {row.id: (row, run) for row, run in _results_in(finder.url, earlier, address)}
        rows = [row if row.id in shown else row.model_copy(update={"document": None}) for row, _ in results.values()]
        skill = history_of(address, redacted(own[0].ref.plan.skill).description, rows)
        by_id, linked = {row.id: row for row in skill.results}, []
        for row in skill.results:
            is_added = False
            if old := row.previous:
                changes = await changes_of(finder.store, results[old][1], results[row.id][1], (by_id[old], row))
                is_added = documents.add({names.changes_document(old, row.id): encoded(changes)})
            linked.append(row if is_added else row.model_copy(update={"previous": None}))
        histories[names.skill_document(address)] = encoded(skill.model_copy(update={"results": linked}))
    return histories


async def _earlier_runs(
    finder: RunFinder, entries: list[RunEntry], own: list[RunResults], count: int
) -> list[RunResults]:
    """The newest runs of the same agents on other revisions, from before the newest of these runs."""
    ids, digests = {run.ref.id for run in own}, {run.ref.plan.skill.digest for run in own}
    agents = {agent for run in own for agent in run.agents}
    start = next((position for position, entry in enumerate(entries) if entry.id in ids), len(entries))
    earlier = [e for e in entries[start:] if e.skill_digest not in digests and any(map(e.part, agents))][:count]
    runs = filter(None, await in_batches(Selector(finder.store).results, earlier))
    return [run.of_agents([agent for agent in run.agents if agent in agents]) for run in runs]


def _results_in(url: str, runs: list[RunResults], address: str) -> Iterator[tuple[ResultRow, RunResults]]:
    for run in runs:
        rows = rows_of(redacted(without_trials(url, run)), address)
        yield from zip(rows, (run.of_agents([agent]) for agent in run.agents), strict=True)
