"""What `submit` offers of the records of what it has measured. They are read with the kubeconfig alone."""

import asyncio
from collections.abc import Iterable, Iterator
from pathlib import Path

from skilltrial.cluster.status import EvaluationStatus
from skilltrial.errors import Blocked, Unavailable
from skilltrial.store import layout, open_store
from skilltrial.store.cluster.address import ClusterAddress
from skilltrial_cli.commands.report import ReportOptions, targets_of, write_reports
from skilltrial_cli.next_commands import line_of
from skilltrial_cli.output.terminal import note
from skilltrial_local.options import GateOptions


class Reports:
    def __init__(self, outputs: tuple[Path, ...], gate: GateOptions, address: ClusterAddress) -> None:
        """It raises now what it can foresee, before any trial is paid for."""
        limits = {name: getattr(gate, name) for name in GateOptions.model_fields.keys() - {"project"}}
        self._options = ReportOptions(outputs=outputs, store=str(address), **limits)
        targets_of(self._options)
        try:
            asyncio.run(open_store(str(address), only_reads=True))
        except (Blocked, Unavailable) as error:
            raise Blocked(f"--output: {error}") from error

    def write(self, place: str | None) -> None:
        """`place` is a status's `report` or `store`."""
        if place:
            write_reports(self._options.model_copy(update={"runs": (place,)}))
        else:
            note("Note: nothing was measured, so there is no report.")


def next_commands(statuses: Iterable[EvaluationStatus], context: str | None) -> Iterator[str]:
    """The command that shows the first case that has lost, if any has."""
    for status in statuses:
        for result in status.results:
            if status.store and result.details and (losing := result.details.losing_cases):
                namespace, name, _ = layout.split_resource_home(status.store)
                agent = [f"--agent={result.agent}", *([f"--model={result.model}"] if result.model else [])]
                choice = [*(agent if len(status.results) > 1 else []), *([f"--context={context}"] if context else [])]
                yield line_of("Read what happened", "show", f"{namespace}/{name}", "--case", losing[0].case, *choice)
                return
