"""The `prune`, `backup` and `restore` commands."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from skilltrial.errors import InputError
from skilltrial.evaluation.pruning.keeping import Retention
from skilltrial.evaluation.pruning.removal import Pruning, find_prunable, prune
from skilltrial.store import layout, open_store
from skilltrial.store.copying import Copied, copy_store
from skilltrial.store.objects import WholeStore
from skilltrial.util.wording import counted
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.layout import plain, show, table_of
from skilltrial_cli.output.terminal import note
from skilltrial_local.options import StoreOptions


def prune_command(older_than: int, keep: int, applies: bool, as_json: bool, **given: Any) -> int:
    retention = Retention(datetime.now(UTC) - timedelta(days=older_than), keep)
    pruning = asyncio.run(_prune(StoreOptions.of(**given).store, retention, applies))
    size = sum(found.size for found in pruning.objects)
    if as_json:
        runs = [{"skill": run.skill, "plan": run.plan_key, "madeAt": run.made_at.isoformat()} for run in pruning.runs]
        sizes = {"objects": len(pruning.objects), "bytes": size, "keptBytes": pruning.kept_bytes}
        print_json({"applied": applies, "runs": runs, "keptRuns": pruning.kept_runs, **sizes})
        return 0
    gone = f"{counted(len(pruning.runs), 'run')} and {counted(len(pruning.objects), 'object')} ({decimal(size)})"
    staying = f"{counted(pruning.kept_runs, 'run')} ({decimal(pruning.kept_bytes)})"
    if not pruning.objects:
        print(f"Nothing is to be pruned. The store holds {staying}.")
    elif applies:
        _show(pruning, f"Deleted {gone}, and kept {staying}.")
    else:
        _show(pruning, f"This would delete {gone}, and keep {staying}. Add --apply to do it.")
    return 0


async def _prune(location: str, retention: Retention, applies: bool) -> Pruning:
    store = await _existing(location)
    if not applies:
        return await find_prunable(store, retention)
    return await prune(store, retention, lambda: note("Waiting for a command that measures some of these skills."))


def _show(pruning: Pruning, conclusion: str) -> None:
    table, made = table_of(["Skill"], ["Runs", "Newest of them"]), {}
    for run in sorted(pruning.runs, key=lambda run: run.made_at):
        tenant = layout.tenant_of(run.home)
        made[run] = run.skill if tenant == layout.LOCAL_TENANT else f"{tenant}/{run.skill}"
    newest = {name: run.made_at for run, name in made.items()}
    for name, count in sorted(Counter(made.values()).items()):
        table.add_row(plain(name), f"{count:,}", f"{newest[name]:%Y-%m-%d}")
    show(table, [conclusion])


def backup_command(destination: str, as_json: bool, **given: Any) -> int:
    return _copy(StoreOptions.of(**given).store, destination, as_json)


def restore_command(backup: str, as_json: bool, **given: Any) -> int:
    return _copy(backup, StoreOptions.of(**given).store, as_json)


def _copy(source: str, target: str, as_json: bool) -> int:
    if _whole_path(source) == _whole_path(target):
        raise InputError(f"{target}: a store cannot be copied into itself")

    async def copy() -> Copied:
        return await copy_store(await _existing(source), await _whole(target, only_reads=False))

    copied = asyncio.run(copy())
    if as_json:
        print_json(copied._asdict())
    else:
        done = f"{counted(copied.objects, 'object')} ({decimal(copied.bytes)})"
        print(f"Copied {done} to {target}; {counted(copied.unchanged, 'object', 'was')} there already.")
    return 0


def _whole_path(location: str) -> str:
    return location.rstrip("/") if "://" in location else str(Path(location).expanduser().resolve())


async def _existing(location: str) -> WholeStore:
    store = await _whole(location, only_reads=True)
    for folder in (layout.INDEX, layout.LEDGER, layout.TRIALS, layout.EVALUATIONS_V1, layout.LOCAL_SKILLS_V1):
        if await store.folders(folder):
            return store
    raise InputError(f"{location}: holds no records of skilltrial")


async def _whole(location: str, only_reads: bool) -> WholeStore:
    store = await open_store(location, only_reads)
    if not isinstance(store, WholeStore):
        raise InputError(f"{location}: this needs the whole store, as a folder or as s3://bucket/folder")
    return store
