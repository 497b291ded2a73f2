"""Makes any of the page's documents from a store, on demand, and keeps what is dear to make again."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from skilltrial.checks.redaction import redacted
from skilltrial.documents.conversion import Converter
from skilltrial.errors import Blocked
from skilltrial.evaluation.results import RunResults, read_results
from skilltrial.model.cells import Trial
from skilltrial.ports import Store
from skilltrial.reports.assembly import with_trials
from skilltrial.reports.entries import without_trials
from skilltrial.reports.model import Evaluated, Report
from skilltrial.reports.page.encoding import encoded
from skilltrial.reports.trial_detail import bytes_of, read_files, read_trial
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.background import Requests, SingleFlight
from skilltrial.reports.viewer.catalog import catalog_of, history_of, rows_of
from skilltrial.reports.viewer.changes import changes_of
from skilltrial.reports.viewer.model import CATALOG, ResultRow
from skilltrial.reports.viewer.previews import preview_of, with_file_documents
from skilltrial.reports.viewer.result_detail import result_detail
from skilltrial.reports.viewer.watcher import IsShown, StoreWatcher, WatchedSkill, listing_of
from skilltrial.store.index import RunEntry
from skilltrial.util.batches import in_batches

OPEN_RUNS, RUNS_AT_ONCE = 8, 4
CACHED_PREVIEW_BYTES = 16 * 2**20
# The catalog waits so long for the list of skills, and for a few skills' results. The rest comes with later requests.
POLL_SECONDS, COMPUTE_SECONDS, FEW_SKILLS = 2.0, 0.5, 20


class Document(NamedTuple):
    content: bytes
    file_name: str | None = None  # It is set for a file that an agent made. All else is JSON.


@dataclass
class _OpenRun:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    listing: int | None = None
    results: RunResults | None = None
    documents: dict[str, bytes] = field(default_factory=dict)


class _Rows(NamedTuple):
    listing: int
    description: str
    rows: list[ResultRow]


class Library:
    def __init__(self, store: Store, url: str, is_shown: IsShown = lambda _tenant, _skill: True) -> None:
        self._store, self._url = store, url
        self._watcher = StoreWatcher(store, url, is_shown)
        self._polling, self._computing = SingleFlight(self._watcher.poll), SingleFlight(self._compute_outdated)
        self._requests = Requests()
        self._catalog: tuple[int, bytes] | None = None
        self._open: OrderedDict[str, _OpenRun] = OrderedDict()  # The least recently used comes first.
        self._rows: dict[str, _Rows] = {}
        self._converter = Converter(CACHED_PREVIEW_BYTES)

    async def has_runs(self) -> bool:
        await self._polling.run(None)
        return bool(self._watcher.skills or self._watcher.unrun_tasks or self._watcher.studies)

    async def document(self, name: str) -> Document | None:
        """None if the name is of nothing that this library shows."""
        if name == CATALOG:
            return Document(await self._read_catalog())
        with self._requests.answering():
            return await self._document(name)

    async def _compute_outdated(self) -> None:
        while self._watcher.outdated:
            await self._requests.give_way()
            await self._watcher.compute_some()

    async def _document(self, name: str) -> Document | None:
        if not self._watcher.version:  # Later polls come with the catalog, which the page keeps asking for.
            await self._polling.run(None)
        if match := names.OF_TRIAL.fullmatch(name):
            return await self._of_trial(name, **match.groupdict())
        if match := names.RESULT.fullmatch(name):
            content = await self._result(match[1])
        elif match := names.CHANGES.fullmatch(name):
            content = await self._changes(*match.groups())
        else:
            content = await self._history(name)
        return None if content is None else Document(content)

    async def _read_catalog(self) -> bytes:
        watcher = self._watcher
        if not await self._polling.run(POLL_SECONDS) and not watcher.version:
            await self._polling.run(None)
        await self._computing.run(COMPUTE_SECONDS if len(watcher.outdated) <= FEW_SKILLS else 0)
        if self._catalog is None or self._catalog[0] != watcher.version:
            self._catalog = watcher.version, self._make_catalog()
        return self._catalog[1]

    def _make_catalog(self) -> bytes:
        skills, unrun = self._watcher.skills.values(), self._watcher.unrun_tasks
        full = [(each, skill.address) for skill in skills if skill.full_runs for each in skill.evaluations]
        full += [(task, task.skill) for task in unrun]
        report = Report.of([each for each, _ in full], []).with_studies(list(self._watcher.studies.values()))
        catalog = catalog_of(report, [address for _, address in full])
        partial = [row for skill in skills if not skill.full_runs for row in _rows_of(skill)]
        unread = sum(skill.listing is None for skill in skills)
        changes = {"is_live": True, "unread_skills": unread, "results": [*catalog.results, *partial]}
        return encoded(catalog.model_copy(update=changes))

    async def _history(self, name: str) -> bytes | None:
        if (skill := self._watcher.by_document.get(name)) is None:
            rows = [row for _, row in self._without_runs() if row.skill_document == name]
            return encoded(history_of(rows[0].skill, None, rows)) if rows else None
        await self._watcher.check(skill)
        found = list(filter(None, await in_batches(lambda e: self._rows_of_run(e, skill), skill.runs, RUNS_AT_ONCE)))
        rows = [row for run in found for row in run.rows]
        return encoded(history_of(skill.address, found[0].description if found else None, rows))

    def _without_runs(self) -> Iterator[tuple[Evaluated, ResultRow]]:
        """The tasks that could not be run, and the skills that cannot be read."""
        entries = [(task, task.skill) for task in self._watcher.unrun_tasks]
        entries += [(e, s.address) for s in self._watcher.skills.values() for e in s.evaluations if e.run is None]
        return ((each, rows_of(each, address)[0]) for each, address in entries)

    async def _rows_of_run(self, entry: RunEntry, skill: WatchedSkill) -> _Rows | None:
        """Only a run of the newest revision is expected to go on. Another is read again when it is opened."""
        known = self._rows.get(entry.id)
        if known and known.rows[0].skill == skill.address and entry.skill_digest != skill.runs[0].skill_digest:
            return known
        listing = await listing_of(self._store, [entry])
        if known and (known.listing, known.rows[0].skill) == (listing, skill.address):
            return known
        try:
            run = await self._read(entry, listing)
        except Blocked:  # The catalog says why, if it is a current run.
            return None
        if run is None:
            return None
        rows = rows_of(redacted(without_trials(self._url, run)), skill.address)
        self._rows[entry.id] = _Rows(listing, redacted(run.ref.plan.skill).description, rows)
        return self._rows[entry.id]

    def _keep_open(self, run_id: str) -> _OpenRun:
        opened = self._open.setdefault(run_id, _OpenRun())
        self._open.move_to_end(run_id)
        if len(self._open) > OPEN_RUNS:
            self._open.popitem(last=False)
        return opened

    async def _read(self, entry: RunEntry, listing: int, opened: _OpenRun | None = None) -> RunResults | None:
        """It reads the grades again only if the run's listing has changed."""
        opened = opened or self._keep_open(entry.id)
        async with opened.lock:
            if listing != opened.listing:
                ref = opened.results.ref if opened.results else await entry.ref(self._store)
                opened.results = await read_results(self._store, ref) if ref else None
                opened.listing, opened.documents = listing, {}
                self._rows.pop(entry.id, None)
            return opened.results

    async def _opened(self, result_id: str, is_fresh: bool = True) -> tuple[_OpenRun, RunResults, int] | None:
        """The result's run, and its position there. Unless it must be fresh, an open run is not checked for news."""
        run_id, position = names.split_result_id(result_id)
        if run_id not in self._watcher.runs:
            return None
        (entry, _), opened = self._watcher.runs[run_id], self._keep_open(run_id)
        if is_fresh or opened.results is None:
            await self._read(entry, await listing_of(self._store, [entry]), opened)
        run = opened.results
        return (opened, run, position) if run and position < len(run.agents) else None

    def _address_of(self, run: RunResults) -> str:
        found = self._watcher.runs.get(run.ref.id)
        return found[1].address if found else run.ref.plan.skill.name

    async def _result(self, result_id: str) -> bytes | None:
        if (found := await self._opened(result_id)) is None:
            details = (
                result_detail(e, 0, row, lambda _: False) for e, row in self._without_runs() if row.id == result_id
            )
            return next(map(encoded, details), None)
        opened, run, position = found
        if result_id not in (documents := opened.documents):
            evaluated = await with_trials(self._store, self._url, run.of_agents([run.agents[position]]))
            (row,) = rows_of(evaluated, self._address_of(run))
            documents[result_id] = encoded(result_detail(evaluated, 0, row, lambda _: True))
        return documents[result_id]

    async def _changes(self, old_id: str, new_id: str) -> bytes | None:
        old, new = await self._opened(old_id), await self._opened(new_id)
        if old is None or new is None:
            return None
        name, documents = f"{old_id}/{old[0].listing}/{new_id}", new[0].documents
        if name not in documents:
            before, after = (run.of_agents([run.agents[position]]) for _, run, position in (old, new))
            first, second = (
                rows_of(redacted(without_trials(self._url, r)), self._address_of(r))[0] for r in (before, after)
            )
            documents[name] = encoded(await changes_of(self._store, before, after, (first, second)))
        return documents[name]

    async def _of_trial(
        self, name: str, kind: str, result: str, case: str, attempt: str, arm: str, file: str | None
    ) -> Document | None:
        if (kind == "trials") != (file is None) or (found := await self._opened(result, is_fresh=False)) is None:
            return None
        _, run, position = found
        case_ids = [each.id for each in run.ref.plan.cases[int(case) : int(case) + 1]]
        cells = [cell for cell in run.ref.plan.cells_of(run.agents[position]) if cell.case.id in case_ids]
        trials = [Trial(cell, int(attempt), own) for cell in cells for own in cell.arms if own == arm]
        if not trials:
            return None
        if file is None:
            return Document(encoded(with_file_documents(await read_trial(self._store, run, trials[0]), name)))
        if not (files := await read_files(self._store, run.ref, trials[0], slice(int(file), int(file) + 1))):
            return None
        if kind == "previews":
            return Document(encoded(await preview_of(self._converter, files[0])))
        content = bytes_of(files[0])
        return None if content is None else Document(content, files[0].path)


def _rows_of(skill: WatchedSkill) -> list[ResultRow]:
    return [row for evaluated in skill.evaluations for row in rows_of(evaluated, skill.address)]
