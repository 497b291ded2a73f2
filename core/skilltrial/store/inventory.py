"""Each installation's note of the resources that exist, so that `prune` needs no access to a cluster."""

from pydantic import AwareDatetime

from skilltrial.store import layout
from skilltrial.util.schema import Record


class Inventory(Record):
    taken_at: AwareDatetime
    evaluations: list[str] = []  # Each is NAMESPACE/NAME.
    sweeps: list[str] = []
    reports: list[str] = []  # These are the folders of the reports that the sweeps' statuses name.


def inventory_key(installation: str) -> str:
    return f"{layout.OPERATORS}/{installation}.json"
