"""What the chart tells the records service and the viewer."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from skilltrial.errors import InputError
from skilltrial.util.schema import Schema, explain

VARIABLE = "SKILLTRIAL_SETTINGS"
S = TypeVar("S", bound=Schema)


class Settings(Schema):
    store: str
    group: str  # This is its API group.
    namespace: str
    name: str  # Its Service and its Secret have this name.
    cluster_role: str  # This owns the APIService, which therefore goes when the chart is uninstalled.
    selector: str  # It selects the pods of all replicas.
    watch_namespaces: list[str] = []  # Without any, it serves all.


class ViewerSettings(Schema):
    group: str  # This is the records service's API group.
    key_file: Path  # It holds the sign-in proxy's key.
    user_header: str
    groups_header: str = ""
    username_prefix: str = ""
    groups_prefix: str = ""
    watch_namespaces: list[str] = []


def load_settings(kind: type[S]) -> S:
    try:
        return kind.model_validate_json(os.environ[VARIABLE])
    except ValidationError as error:
        raise InputError(f"{VARIABLE}: {explain(error)}") from error
