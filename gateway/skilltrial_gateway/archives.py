"""The archives that sandboxes fetch: read from the store, checked against their digests, and cached."""

import asyncio
import hashlib
import tarfile
from collections import OrderedDict
from weakref import WeakValueDictionary

from skilltrial.errors import Blocked
from skilltrial.ports import Store
from skilltrial.store.layout import archive_key
from skilltrial.suite.files import Tree

QUICK_TO_CHECK_BYTES = 2**20  # This takes less time than a change of threads.
MAX_CACHED_BYTES = 128 * 2**20
WORKSPACE_DIGEST_LENGTH = 64


def workspace_digest(archive: bytes) -> str:
    """A workspace is named by its bytes. Every other archive is named by its files, as `Tree.digest`."""
    return hashlib.sha256(archive).hexdigest()


class ArchiveCache:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached: OrderedDict[str, bytes] = OrderedDict()  # the least recently used comes first
        self._cached_bytes = 0
        self._load_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def get(self, digest: str) -> bytes:
        """Raises Blocked if the archive is missing or damaged."""
        if digest not in self._cached:
            # A skill's sandboxes start together, and one of them loads the archive for all.
            async with self._load_locks.setdefault(digest, asyncio.Lock()):
                if digest not in self._cached:
                    self._add(digest, await self._load(digest))
        self._cached.move_to_end(digest)
        return self._cached[digest]

    async def _load(self, digest: str) -> bytes:
        key = archive_key(digest)
        archive = await self._store.read(key)
        if archive is None:
            raise Blocked(f"the store has lost {key}")
        is_small = len(archive) < QUICK_TO_CHECK_BYTES
        damage = _damage(archive, digest) if is_small else await asyncio.to_thread(_damage, archive, digest)
        if damage:
            raise Blocked(f"the store's {key} is damaged: {damage}")
        return archive

    def _add(self, digest: str, archive: bytes) -> None:
        self._cached_bytes += len(archive)
        while self._cached and self._cached_bytes > MAX_CACHED_BYTES:
            _, evicted = self._cached.popitem(last=False)
            self._cached_bytes -= len(evicted)
        self._cached[digest] = archive


def _damage(archive: bytes, digest: str) -> str | None:
    """What is wrong with the archive. Only a digest can tell: tarfile takes a broken header for the archive's end."""
    if not archive:
        return "it is empty"
    is_workspace = len(digest) == WORKSPACE_DIGEST_LENGTH
    try:
        found = workspace_digest(archive) if is_workspace else Tree.of_archive(archive).digest
    except (tarfile.TarError, ValueError) as error:
        return f"it is not a whole tar file ({error})"
    return None if found == digest else "it is truncated or altered, and no longer matches its digest"
