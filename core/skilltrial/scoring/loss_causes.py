"""Says why trials were lost: every cause, with its count in each arm."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from skilltrial.model.cells import ARMS, Arm
from skilltrial.model.records import Fault
from skilltrial.util.wording import counted

MAX_CAUSE_CHARACTERS = 300
MAX_MESSAGES = 4  # With more, losses are told apart only by their reasons. A resource's status has little room.
# A result's problem on lost trials begins so. Results that earlier releases stored have it too.
LOST_TRIALS = re.compile(r"[\d,]+ trials? (?:is|are) not scored")
Losses = Iterable[tuple[Arm, Fault]]


def words_for_arms(has_baseline: bool) -> dict[Arm, str]:
    if has_baseline:
        return {"with": "with the new version", "without": "with the old version"}
    return {"with": "with the skill", "without": "without the skill"}


def advice_on_losses(count: int, noun: str) -> str:
    lost, pronoun = counted(count, f"lost {noun}"), "it" if count == 1 else "them"
    return f"the {lost} could overturn a verdict: --retry-lost (spec.retryLost) runs {pronoun}"


def by_arm(arms: Iterable[Arm], words: Mapping[Arm, str]) -> str:
    counts = Counter(arms)
    return " and ".join(f"{counts[arm]:,} {words[arm]}" for arm in ARMS if counts[arm])


def loss_causes(losses: Losses, words: Mapping[Arm, str]) -> list[str]:
    """The commonest comes first. Each line quotes a message only after its first colon."""
    losses = list(losses)
    has_few_messages = len({str(fault) for _, fault in losses}) <= MAX_MESSAGES
    groups: dict[tuple[str, str, str], list[tuple[Arm, Fault]]] = defaultdict(list)
    for arm, fault in losses:
        groups[fault.phase, fault.reason, fault.message if has_few_messages else ""].append((arm, fault))
    causes = []
    for (_, reason, _), own in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])):
        messages = {str(fault) for _, fault in own}
        counts, example = by_arm((arm for arm, _ in own), words), min(messages)[:MAX_CAUSE_CHARACTERS]
        causes.append(f"{counts} ({reason}){', such as' if len(messages) > 1 else ''}: {example}")
    return causes
