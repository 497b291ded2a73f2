"""The store: its back ends, its layout, and the reading and writing of its records."""

from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.ports import Store
from skilltrial.store.cluster.address import ClusterAddress
from skilltrial.store.folder import FolderStore


async def open_store(location: str, only_reads: bool = False) -> Store:
    if location.lower().startswith("s3://"):
        from skilltrial.store.s3 import S3Store

        store = S3Store(location)
        if not only_reads:
            await store.verify()
        return store
    if address := ClusterAddress.parse(location):
        if not only_reads:
            raise InputError(f"{location}: only the cluster writes to its store; use `skilltrial submit`")
        from skilltrial.store.cluster.connection import connect

        return await connect(address)
    if "://" in location:
        raise InputError(
            f"{location}: a store is a folder or s3://bucket/folder, or for reading kubernetes://NAMESPACE"
        )
    folder = FolderStore(Path(location).expanduser())
    if not only_reads:
        folder.ignore_in_git()
    return folder
