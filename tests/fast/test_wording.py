"""Messages agree with their counts, and name the arms for what they hold."""

import pytest

from skilltrial.model.records import Assessment
from skilltrial.scoring.case_figures import Triggers
from skilltrial.scoring.caveats import Shortfalls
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


def test_a_caveat_does_not_say_that_an_older_version_ran_without_the_skill():
    shortfalls = Shortfalls(has_baseline=True)
    shortfalls.add("with", Assessment(score=1))
    shortfalls.add("without", Assessment(score=0, agent_failure="crashed: exit 1"))
    said = "the agent crashed in 1 of 1 trial with the old version, and failed in 0 with the new version"
    assert shortfalls.caveat("inconclusive", 1).text == said
