"""Remembers where each model has been served, so that a run can follow its model to a new address."""

from skilltrial.model.models import Model
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.records import read_records, write_record
from skilltrial.util.schema import Record, fingerprint


class ModelAddress(Record):
    base_url: str


class Addresses:
    """A plan pins only a digest of a model's settings, which cannot tell a new address from any other change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, set[str]] = {}

    async def at_each(self, model: Model) -> list[Model]:
        """The model as it is, at each address from which a model of its name has been used."""
        if model.base_url is None:
            return [model]
        folder = f"{layout.MODEL_ADDRESSES}/{fingerprint(model.model)}"
        if model.base_url not in self._known.get(folder, ()):
            key = f"{folder}/{fingerprint(model.base_url)}.json"
            keys = layout.records_in(folder, await self._store.keys(folder))
            stored = {each.base_url for each in (await read_records(self._store, keys, ModelAddress)).values()}
            if model.base_url not in stored:
                await write_record(self._store, key, ModelAddress(base_url=model.base_url))
            self._known[folder] = stored | {model.base_url}
        return [model.with_changes(base_url=url) for url in self._known[folder]]
