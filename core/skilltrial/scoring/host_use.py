"""Adds up the connections that one agent's trials asked for."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from skilltrial.model.cells import Arm
from skilltrial.model.records import ConnectionCount
from skilltrial.scoring.results import HostUse
from skilltrial.util.wording import counted

MAX_HOSTS = 16  # A sandbox may ask for any number, and a resource's status has little room.


class HostTally:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str, str], Counter[Arm]] = defaultdict(Counter)

    def add(self, arm: Arm, counts: Iterable[ConnectionCount]) -> None:
        for each in counts:
            self._counts[each.host, each.by, each.outcome][arm] += each.count

    @property
    def most_used(self) -> list[HostUse]:
        """Hosts that were reached come first, so that a flood of refusals cannot hide one."""
        ranked = sorted(self._counts.items(), key=lambda item: (item[0][2], -item[1].total(), item[0]))
        return [
            HostUse(host=host, by=by, outcome=outcome, with_=arms["with"], without=arms["without"])
            for (host, by, outcome), arms in ranked[:MAX_HOSTS]
        ]

    @property
    def problem(self) -> str | None:
        omitted = len(self._counts) - MAX_HOSTS
        return f"the list of hosts leaves out {counted(omitted, 'entry')}, which the store has" if omitted > 0 else None
