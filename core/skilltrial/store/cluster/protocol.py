"""What the records service and its clients say to each other."""

import io
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast, get_args

from skilltrial.errors import InputError
from skilltrial.store.cluster.address import ALL_NAMESPACES

# A release that serves only some namespaces puts its own name before this group's.
API_GROUP, API_VERSION, RESOURCE = "records.skilltrial.dev", "v1alpha1", "skillrecords"
# ACCESS tells whether the user may read anything. OBJECTS answers a batch of queries.
ACCESS, OBJECTS = "access", "objects"
QUERY_PARAMETER, NAME_PARAMETER = "q", "name"
MAX_NAMES = 100
REQUEST_SECONDS = 90  # The API server itself gives a request a minute.
Operation = Literal["read", "keys", "folders"]
Answer = bytes | None  # A listing has one key on each line.


class Query(NamedTuple):
    operation: Operation
    key: str
    source: str = ""  # Namespaces share archives, so one is read by way of this plan, which names it.

    @classmethod
    def parse(cls, text: str) -> "Query":
        operation, key, source, *_ = [*text.split("\n"), "", ""]
        if operation not in get_args(Operation):
            raise InputError(f"{operation[:100]!r} is none of {', '.join(get_args(Operation))}")
        return cls(cast(Operation, operation), key, source)

    def __str__(self) -> str:
        return "\n".join(self).rstrip("\n")


def resource_path(group: str, namespace: str) -> str:
    within = "" if namespace == ALL_NAMESPACES else f"/namespaces/{namespace}"
    return f"/apis/{group}/{API_VERSION}{within}/{RESOURCE}"


def pack_answers(answers: Iterable[Answer]) -> bytes:
    """Each follows a line with its size, which is -1 for an object that is absent."""
    return b"".join(b"-1\n" if answer is None else b"%d\n%b" % (len(answer), answer) for answer in answers)


def unpack_answers(body: bytes) -> list[Answer]:
    """Raises ValueError unless it holds at least one answer, and all are whole."""
    stream = io.BytesIO(body)
    answers: list[Answer] = []
    while stream.tell() < len(body) or not answers:
        size = int(stream.readline(20))
        answers.append(answer := None if size < 0 else stream.read(size))
        if answer is not None and len(answer) < size:
            raise ValueError("the answer is cut short")
    return answers
