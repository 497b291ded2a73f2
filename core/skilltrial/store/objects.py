"""What the upkeep of a store needs beyond reading and writing."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable

from skilltrial.ports import Store
from skilltrial.store import layout

OWN_FOLDERS = sorted({*layout.TOP_FOLDERS, layout.OPERATORS})  # Whatever else lies beside them is the user's.


class StoredObject(NamedTuple):
    key: str
    size: int
    modified_at: datetime


@runtime_checkable
class WholeStore(Store, Protocol):
    """A folder or a bucket, as its owner has it."""

    async def objects(self, folder: str) -> list[StoredObject]:
        """Every object below `folder`."""

    async def delete(self, key: str) -> None: ...


async def objects_of(store: WholeStore, folders: Iterable[str] = OWN_FOLDERS) -> dict[str, StoredObject]:
    """Some tools mark a bucket's folders with objects, and those are left out."""
    listed = [found for folder in folders for found in await store.objects(folder)]
    return {found.key: found for found in listed if {"", ".", ".."}.isdisjoint(found.key.split("/"))}
