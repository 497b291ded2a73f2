"""How often one agent's judges agree with each other, and with people."""

from collections.abc import Iterable

from skilltrial.model.records import Assessment, Rating
from skilltrial.scoring.results import Agreement
from skilltrial.scoring.scored import average


class AgreementTally:
    def __init__(self) -> None:
        self._panel_agrees: list[bool] = []
        self._people_agree: list[bool] = []
        self._has_synthetic_rating = False

    def add(self, assessment: Assessment, ratings: Iterable[Rating]) -> None:
        judged = {check.text: check for check in assessment.checks if check.votes}
        self._panel_agrees += [len(set(check.votes)) == 1 for check in judged.values() if len(check.votes) > 1]
        for rating in ratings:
            agreements = [judged[check.text].score == check.score for check in rating.checks if check.text in judged]
            self._people_agree += agreements
            self._has_synthetic_rating |= rating.synthetic and bool(agreements)

    @property
    def of_panel(self) -> Agreement | None:
        return _agreement(self._panel_agrees, synthetic=False)

    @property
    def with_people(self) -> Agreement | None:
        return _agreement(self._people_agree, self._has_synthetic_rating)


def _agreement(agrees: list[bool], synthetic: bool) -> Agreement | None:
    return Agreement(share=average(agrees) or 0, decisions=len(agrees), synthetic=synthetic) if agrees else None
