"""What the chart tells the records service."""

import os

from pydantic import ValidationError

from skilltrial.errors import InputError
from skilltrial.util.schema import Schema, explain

VARIABLE = "SKILLTRIAL_RECORDS"


class ViewerSettings(Schema):
    user_header: str
    groups_header: str = ""
    username_prefix: str = ""
    groups_prefix: str = ""


class Settings(Schema):
    store: str
    group: str  # This is its API group.
    namespace: str
    name: str  # Its Service and its Secret have this name.
    cluster_role: str  # This owns the APIService, which therefore goes when the chart is uninstalled.
    selector: str  # It selects the pods of all replicas.
    watch_namespaces: list[str] = []  # empty: all
    viewer: ViewerSettings | None = None


def load_settings() -> Settings:
    try:
        return Settings.model_validate_json(os.environ[VARIABLE])
    except ValidationError as error:
        raise InputError(f"{VARIABLE}: {explain(error)}") from error
