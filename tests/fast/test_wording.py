"""Messages agree with their counts, and name the arms for what they hold."""

import pytest

from skilltrial.scoring.case_figures import Triggers
from skilltrial.scoring.loss_causes import advice_on_losses
from skilltrial.scoring.results import Recall
from skilltrial.util.wording import counted


@pytest.mark.parametrize(
    ("said", "ending"),
    [
        (Recall(loaded=0, trials=1), "0 of 1 trial"),
        (Triggers(prompts=1, missed_prompts=1), "1 of 1 prompt missed"),
        (advice_on_losses(1, "pair"), "1 lost pair could overturn a verdict: --retry-lost (spec.retryLost) runs it"),
        (counted(2, "criterion", "is"), "2 criteria are"),
    ],
)
def test_a_noun_agrees_with_its_count(said, ending):
    assert str(said).endswith(ending)
