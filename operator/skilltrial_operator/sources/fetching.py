"""Fetches the files that a manifest names, from a place that an administrator allows."""

import asyncio
import base64
import contextlib
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from skilltrial.cluster import upload
from skilltrial.cluster.installation import AllowedSource, Installation
from skilltrial.errors import InputError, Unavailable
from skilltrial.model.specs import SkillSource, UploadSource
from skilltrial.store.s3 import CONNECTIONS, S3Store
from skilltrial.suite.files import MAX_BYTES, File
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.sources import git
from skilltrial_operator.sources.checkout import Checkout

FETCHES_AT_ONCE, IN_ONE_NAMESPACE = 6, 2


class Sources:
    def __init__(self, kube: Kube, installation: Installation) -> None:
        self._kube, self._installation = kube, installation
        self._turns = asyncio.Semaphore(FETCHES_AT_ONCE)
        self._own_turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(IN_ONE_NAMESPACE))

    @contextlib.asynccontextmanager
    async def fetched(
        self, source: SkillSource, namespace: str, datasets: Sequence[str] = ()
    ) -> AsyncIterator[Checkout]:
        async with self._own_turns[namespace], self._turns:
            scratch = tempfile.TemporaryDirectory()
            try:
                checkout = await self._fetch(source, namespace, Path(scratch.name))
                yield replace(checkout, namespace=namespace, datasets=datasets)
            finally:
                await asyncio.to_thread(scratch.cleanup)

    async def _fetch(self, source: SkillSource, namespace: str, scratch: Path) -> Checkout:
        root = scratch.resolve() / "source/skill"  # Nothing lies beside it.
        root.mkdir(parents=True)
        if source.git:
            credentials = self._allowed(source.git.url, namespace).credentials
            commit = await git.check_out(source.git, credentials, scratch / "git", root)
            return Checkout(root, root / source.git.path, source.git.url, commit)
        if source.upload:
            files = upload.unpack(await self._read_parts(namespace, source.upload), "upload")
            await asyncio.to_thread(_write, root, files, "upload")
            return Checkout(root, root / source.upload.path, "upload", None)
        if source.s3:
            origin = source.s3.url.rstrip("/")
            self._allowed(origin, namespace)
            await self._copy_s3(origin, root)
        else:
            assert source.config_map
            origin = f"configmap/{source.config_map.name}"
            _write(root, await self._read_config_map(namespace, source.config_map.name), origin)
        return Checkout(root, root, origin, None)

    def _allowed(self, url: str, namespace: str) -> AllowedSource:
        allowed = [source for source in self._installation.sources if source.covers(url) and source.allows(namespace)]
        if not allowed or {".", ".."} & set(url.split("/")):
            raise InputError(f"{url} is not an allowed source in {namespace}; an administrator can add it to `sources`")
        return max(allowed, key=lambda source: len(source.prefix))

    async def _copy_s3(self, url: str, root: Path) -> None:
        results = f"{self._installation.store.rstrip('/')}/"
        asked = "s3://" + "".join(f"{part}/" for part in url.split("/")[2:] if part)
        if asked.startswith(results) or results.startswith(asked):
            raise InputError(f"{url} overlaps the store of results, which is never a source")
        bucket = await asyncio.to_thread(S3Store, url)
        sizes = await bucket.sizes(limit=upload.MAX_SOURCE_FILES + 1)
        if len(sizes) > upload.MAX_SOURCE_FILES or sum(sizes.values()) > upload.MAX_SOURCE_BYTES:
            raise InputError(f"{url}: {upload.TOO_LARGE}")
        if large := next((name for name, size in sizes.items() if size > MAX_BYTES), None):
            raise InputError(f"{url}/{large}: is larger than the limit of {MAX_BYTES:,} bytes")
        names = [name for name in sizes if name and not name.endswith("/")]
        for start in range(0, len(names), CONNECTIONS):
            batch = names[start : start + CONNECTIONS]
            found = zip(batch, await asyncio.gather(*map(bucket.read, batch)), strict=True)
            _write(root, ((name, _without_mode(data)) for name, data in found if data is not None), url)

    async def _read_config_map(self, namespace: str, name: str) -> list[tuple[str, File]]:
        if (entries := await self._entries(namespace, name)) is None:
            raise InputError(f"there is no ConfigMap {name!r} in {namespace}")
        return [
            ("evals/evals.json" if key == "evals.json" else key.replace("__", "/"), _without_mode(data))
            for key, data in entries.items()
        ]

    async def _read_parts(self, namespace: str, source: UploadSource) -> list[bytes]:
        """The last part first: the resource is made before its parts, so that it can own them."""
        parts = []
        for name in (f"{source.name}-{number}" for number in reversed(range(source.parts))):
            if (part := (await self._entries(namespace, name) or {}).get(upload.KEY)) is None:
                raise Unavailable(f"waiting for the upload to arrive in the ConfigMap {name!r}")
            parts.append(part)
        return parts[::-1]

    async def _entries(self, namespace: str, name: str) -> dict[str, bytes] | None:
        if (found := await self._kube.read_config_map(namespace, name)) is None:
            return None
        entries = {key: text.encode() for key, text in found.get("data", {}).items()}
        return entries | {key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}


def _without_mode(data: bytes) -> File:
    return File(data, executable=data.startswith(b"#!"))


def _write(root: Path, files: Iterable[tuple[str, File]], origin: str) -> None:
    for name, file in files:
        if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
            raise InputError(f"{origin}: {name[:200]!r} is not a path inside the source")
        try:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(file.data)
            (root / name).chmod(0o755 if file.executable else 0o644)
        except OSError as error:
            raise InputError(f"{origin}: {name[:200]}: {error.strerror}") from error
