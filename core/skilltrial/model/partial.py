"""What sets a partial run apart: one on the cases, or in the arm, that a user has chosen."""

from skilltrial.model.cells import Arm
from skilltrial.util.schema import Schema


class Partial(Schema):
    arm: Arm | None = None  # Without one, it runs both.
    repeats_failures: bool = False  # Its cases have lost, so their stored trials with the skill will not do.
    # By cell and arm, the number of a rerun. Its trials have ids of their own, so that no full run counts them.
    reruns: dict[str, dict[Arm, int]] = {}

    def rerun_of(self, cell_id: str, arm: Arm) -> int:
        """It is 0 for the trials that a full run has too."""
        return self.reruns.get(cell_id, {}).get(arm, 0)
