"""The findings of studies in the store. Each folder is a numbered series, of which the newest stands."""

from collections.abc import Iterable
from typing import TypeVar

from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import append_record, read_newest, read_records
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.routing.results import Routing
from skilltrial.util.retry import retry

Study = Routing | Improvement
S = TypeVar("S", Routing, Improvement)


def skills_of(study: Study) -> set[str]:
    return {skill.name for skill in study.skills} if isinstance(study, Routing) else {study.skill}


async def save_if_new(store: Store, folder: str, study: S) -> S:
    """A command that only repeats the last one adds nothing."""

    async def save() -> S:
        newest = await read_newest(store, f"{folder}/", await store.keys(folder), type(study))
        if newest and newest == study.with_changes(made_at=newest.made_at):
            return newest
        await append_record(store, f"{folder}/", study)
        return study

    return await retry(save)


async def improvements_of(store: Store, tenant: str, skill_name: str) -> list[Improvement]:
    folder = layout.improvements_folder(tenant, skill_name)
    keys = [key for _, key in layout.numbered_in(f"{folder}/", await store.keys(folder))]
    return list((await read_records(store, keys, Improvement)).values())


async def newest_keys(store: Store) -> list[str]:
    listed = [*await store.keys(layout.ROUTINGS), *await store.keys(layout.IMPROVEMENTS)]
    numbered = (key for key in listed if key.count("/") == 3 and layout.number_of(key) is not None)
    return list({key.rpartition("/")[0]: key for key in numbered}.values())


async def read_studies(store: Store, keys: Iterable[str]) -> dict[str, Study]:
    studies: dict[str, Study] = {}
    for key in keys:
        is_routing = key.startswith(f"{layout.ROUTINGS}/")
        studies |= await (
            read_records(store, [key], Routing) if is_routing else read_records(store, [key], Improvement)
        )
    return studies
