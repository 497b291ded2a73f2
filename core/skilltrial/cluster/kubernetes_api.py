"""What the services that call the Kubernetes API read alike in its answers."""

from typing import Any

Json = dict[str, Any]


def condition_of(resource: Json, kind: str, status: str = "True") -> Json | None:
    """The resource's condition of this type, if it has this status."""
    conditions = resource.get("status", {}).get("conditions", ())
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def is_transient(http_status: int) -> bool:
    """A 401 passes once the kubelet has renewed the token, and a 409 once the resource has been read again."""
    return http_status in (401, 409, 429) or http_status >= 500
