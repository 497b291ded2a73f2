"""Local files on their way to the operator, as a .tar.gz in ConfigMaps: that needs no rights but kubectl's."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator

from skilltrial.errors import InputError
from skilltrial.model.specs import MAX_UPLOAD_PARTS
from skilltrial.suite.files import MAX_BYTES, File, Tree

PART_BYTES = 700_000  # In base64, this stays below the 1 MiB of a ConfigMap.
HEADER_BYTES = 2**20
KEY = "part"
MAX_SOURCE_FILES = 100_000
MAX_SOURCE_BYTES = 2**30
TOO_LARGE = f"holds more than the limit of {MAX_SOURCE_FILES:,} files or {MAX_SOURCE_BYTES:,} bytes"


def pack(tree: Tree) -> list[bytes]:
    data = gzip.compress(tree.archive(), compresslevel=6, mtime=0)
    if len(data) > MAX_UPLOAD_PARTS * PART_BYTES:
        raise InputError(
            f"the skills take {len(data):,} bytes when compressed, and an upload holds"
            f" {MAX_UPLOAD_PARTS * PART_BYTES:,}: submit fewer, or apply a SkillSweep with a git or S3 source"
        )
    return [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]


def unpack(parts: list[bytes], origin: str) -> Iterator[tuple[str, File]]:
    try:
        with _Bounded(fileobj=io.BytesIO(b"".join(parts))) as data, tarfile.open(fileobj=data, mode="r|") as archive:
            for count, member in enumerate(archive):
                if count >= MAX_SOURCE_FILES or member.offset_data + member.size > MAX_SOURCE_BYTES:
                    raise InputError(f"{origin}: {TOO_LARGE}")
                if member.size > MAX_BYTES:
                    raise InputError(f"{origin}: {member.name[:200]!r} is larger than the limit of {MAX_BYTES:,} bytes")
                data.limit = member.offset_data + member.size + HEADER_BYTES
                if member.isdir():
                    continue
                if member.issparse() or not member.isreg() or (content := archive.extractfile(member)) is None:
                    raise InputError(f"{origin}: {member.name[:200]!r} is not a regular file")
                yield member.name.removeprefix("./"), File(content.read(), bool(member.mode & 0o100))
            while data.read(2**16):  # The checksum is at the end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{origin}: is not a whole .tar.gz: {error}") from error


class _Bounded(gzip.GzipFile):
    """Headers expand too, and tarfile reads those before it shows a member."""

    limit = HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() > self.limit:
            raise tarfile.TarError("a header is too long")
        return super().read(size)
