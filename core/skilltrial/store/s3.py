"""A store in an S3 bucket. Endpoint and credentials come from boto3's usual settings."""

import asyncio
import contextlib
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

import boto3
import botocore.session
import urllib3
from botocore import exceptions
from botocore.config import Config

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.store.errors import StoreFull
from skilltrial.store.objects import StoredObject

T = TypeVar("T")
CONNECTIONS = 16
TRANSIENT_CODES = frozenset({"ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "ExpiredToken"})
# These are MinIO's for a full drive and for a bucket's quota, and Ceph's. Other servers answer 507.
FULL_CODES = frozenset({"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded"})
NO_SPACE = re.compile("no space left on device|disk quota exceeded")  # MinIO also says this in an InternalError.
CONFIG = Config(
    max_pool_connections=CONNECTIONS,
    connect_timeout=5,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Several compatible stores reject the checksums that boto3 adds by default.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class S3Store:
    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket, _, folder = url[len("s3://") :].partition("/")
        self._prefix = f"{folder.strip('/')}/" if folder.strip("/") else ""
        try:
            session = botocore.session.get_session()
            # botocore's own parsing of dates would be most of the cost of a listing.
            session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
            self._client = boto3.Session(botocore_session=session).client("s3", config=CONFIG)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InputError(f"{url}: {error}") from error
        self._threads = ThreadPoolExecutor(CONNECTIONS, "s3")

    async def verify(self) -> None:
        """Refuse a server that ignores conditional writes: no record and no cap would be safe on it."""
        with contextlib.suppress(StoreFull):  # A service must still start, or no status could name the cause.
            await self.create("store.json", b'{"format": 1}')
            if await self.create("store.json", b'{"format": 1}'):
                raise Blocked(f"{self._url} ignores If-None-Match; use a server that supports conditional writes")

    async def create(self, key: str, data: bytes) -> bool:
        def put() -> object:
            return self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data, IfNoneMatch="*")

        return await self._call(put, expected="PreconditionFailed") is not None

    async def replace(self, key: str, data: bytes) -> None:
        await self._call(lambda: self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data))

    async def read(self, key: str) -> bytes | None:
        def get() -> bytes:
            return self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"].read()

        return await self._call(get, expected="NoSuchKey")

    async def keys(self, folder: str) -> list[str]:
        return sorted(await self.sizes(f"{folder}/"))

    async def folders(self, folder: str) -> list[str]:
        def list_all() -> list[str]:
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/", Delimiter="/"
            )
            prefixes = (item["Prefix"] for page in pages for item in page.get("CommonPrefixes", []))
            return sorted(prefix.removeprefix(self._prefix).removesuffix("/") for prefix in prefixes)

        return await self._call(list_all) or []

    async def sizes(self, prefix: str = "", limit: int | None = None) -> dict[str, int]:
        return {found.key: found.size for found in await self._list(prefix, limit)}

    async def objects(self, folder: str) -> list[StoredObject]:
        return await self._list(f"{folder}/", None)

    async def delete(self, key: str) -> None:
        # Deleting many at once needs a checksum, on whose kind the servers differ.
        await self._call(lambda: self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key))

    async def _list(self, prefix: str, limit: int | None) -> list[StoredObject]:
        def list_all() -> list[StoredObject]:
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix, PaginationConfig={"MaxItems": limit} if limit else {}
            )
            items = ((i["Key"], i["Size"], str(i["LastModified"])) for page in pages for i in page.get("Contents", []))
            return [
                StoredObject(key.removeprefix(self._prefix), size, datetime.fromisoformat(modified))
                for key, size, modified in items
            ]

        return await self._call(list_all) or []

    async def _call(self, request: Callable[[], T], expected: str | None = None) -> T | None:
        """The request's result, or None if it failed with the expected code."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, request)
        except exceptions.ClientError as error:
            code, status = error.response["Error"]["Code"], error.response["ResponseMetadata"]["HTTPStatusCode"]
            if code == expected:
                return None
            if code in FULL_CODES or status == 507 or NO_SPACE.search(error.response["Error"].get("Message", "")):
                raise StoreFull(self._url) from error
            if code == "IncompleteBody":
                raise Blocked(f"{self._url} took only part of an object, as when its disk is nearly full") from error
            transient = code in TRANSIENT_CODES or status == 429 or (status >= 500 and status != 501)
            raise (Unavailable if transient else Blocked)(f"{self._url}: {error}") from error
        except (exceptions.NoCredentialsError, exceptions.ParamValidationError) as error:
            raise Blocked(f"{self._url}: {error}") from error
        # botocore lets a TLS error within a body through, and says with a RuntimeError that credentials are stale.
        except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError, RuntimeError) as error:
            raise Unavailable(f"{self._url}: {error}") from error
