"""Whether results pass a gate. Noise alone fails none."""

from collections.abc import Iterable, Iterator

from skilltrial.scoring.results import Result
from skilltrial.specs import Gate


def failures(gate: Gate, results: Iterable[Result]) -> Iterator[str]:
    for result in results:
        if gate.min_lift is not None and result.lift.high is not None and result.lift.high < gate.min_lift:
            yield f"{result.skill}: its lift of {result.lift} is below the minimum of {100 * gate.min_lift:g}"
