"""The location of a cluster's store: kubernetes://NAMESPACE, or kubernetes://CONTEXT@NAMESPACE."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from skilltrial.errors import InputError

SCHEME = "kubernetes://"
ALL_NAMESPACES = "*"
NAMESPACE_NAME = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
RESOURCE_NAME = r"[a-z0-9](?:[-.a-z0-9]{0,251}[a-z0-9])?"


class ClusterAddress(NamedTuple):
    namespace: str
    context: str | None = None

    @classmethod
    def parse(cls, location: str) -> "ClusterAddress | None":
        """None if the location is of another kind."""
        if not location.startswith(SCHEME):
            return None
        context, _, namespace = location.removeprefix(SCHEME).rstrip("/").rpartition("@")
        if namespace != ALL_NAMESPACES and not re.fullmatch(NAMESPACE_NAME, namespace):
            raise InputError(f"{location}: {namespace!r} is not the name of a namespace")
        return cls(namespace, unquote(context) or None)

    def __str__(self) -> str:
        return f"{SCHEME}{quote(self.context, safe=':') + '@' if self.context else ''}{self.namespace}"
