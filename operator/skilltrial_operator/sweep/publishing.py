"""Stores a sweep's results beside those of its other shards, and one report over them all."""

import asyncio
from datetime import datetime

from skilltrial.cluster.status import SweepStatus
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.ports import Store
from skilltrial.reports.html import html
from skilltrial.reports.markdown import markdown
from skilltrial.reports.model import Evaluated, Report
from skilltrial.reports.sweep import ShardResults, report_of
from skilltrial.store import layout
from skilltrial.store.records import read_records, write_record
from skilltrial.util.schema import fingerprint
from skilltrial_operator.sweep.status import with_report

TIME_FORMAT, TIME_CHARACTERS = "%Y%m%dT%H%M%S", 15


class Publisher:
    """Keys follow from content, so publishing the same results again writes nothing new."""

    def __init__(self, store: Store, store_url: str, namespace: str) -> None:
        self._store, self._store_url, self._namespace = store, store_url, namespace
        self._own_key: str | None = None

    async def publish_shard(self, status: SweepStatus, spec: SweepSpec, evaluations: list[Evaluated]) -> None:
        assert status.start_time
        started_at = datetime.fromisoformat(status.start_time)
        own = ShardResults(index=spec.shard.index, commit=status.commit, started_at=started_at, evaluations=evaluations)
        name = f"{_age(status)}-{await asyncio.to_thread(fingerprint, own)}"
        key = layout.shard_key(layout.report_series(self._namespace, spec.series), own.index, name)
        await write_record(self._store, key, own)
        self._own_key = key

    async def publish_report(self, status: SweepStatus, spec: SweepSpec) -> SweepStatus:
        """Each shard looks after it has written, so the last to finish sees them all."""
        series = layout.report_series(self._namespace, spec.series)
        stored = await self._store.keys(layout.shards_folder(series))
        newest = layout.newest_of_each_shard(series, stored)
        # A later sweep may share the series, and must not replace this one's own results after a restart.
        own = [self._own_key] if self._own_key else [k for k in stored if layout.name_of(k).startswith(_age(status))]
        if own_key := layout.newest_of_each_shard(series, own).get(spec.shard.index):
            newest[spec.shard.index] = own_key
        if not (keys := [newest[index] for index in sorted(newest)]):
            return status
        folder = f"{series}/{max(layout.name_of(key)[:TIME_CHARACTERS] for key in keys)}-{fingerprint(keys)}"
        if status.report == (url := f"{self._store_url}/{layout.report_key(folder, 'html')}"):
            return status
        shards = await read_records(self._store, keys, ShardResults)
        report = report_of(spec.shard.count, list(shards.values()))
        for suffix, render in (("json", Report.model_dump_json), ("md", markdown), ("html", html)):
            text = await asyncio.to_thread(render, report)
            await self._store.create(layout.report_key(folder, suffix), text.encode())
        return with_report(status, report, url).with_changes(shards_reported=len(shards))


def _age(status: SweepStatus) -> str:
    """It begins the name of a shard's results, so that later ones sort last."""
    assert status.start_time
    finished = status.skills.total - status.skills.unfinished
    return f"{datetime.fromisoformat(status.start_time):{TIME_FORMAT}}-{status.trials.graded:09}-{finished:05}"
