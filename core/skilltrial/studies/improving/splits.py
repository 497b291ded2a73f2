"""Splits a skill's cases, so that no case judges an edit that was made for it."""

from collections import defaultdict

from skilltrial.errors import InputError
from skilltrial.model.cases import Case
from skilltrial.model.plan import Plan
from skilltrial.studies.improving.results import Splits
from skilltrial.util.schema import fingerprint
from skilltrial.util.wording import counted

MIN_PROMPTS_IN_A_SPLIT = 4


def splits_of(plan: Plan, trims: bool) -> Splits:
    """The order is drawn from the prompts, so an edit of the skill moves no case. Equal prompts stay together."""
    by_prompt: dict[str, list[str]] = defaultdict(list)
    for case in scored_cases(plan):
        by_prompt[fingerprint(case.prompt.casefold().split(), case.inputs_digest)].append(case.id)
    needed = MIN_PROMPTS_IN_A_SPLIT * (1 if trims else 3)
    if len(by_prompt) < needed:
        why = "to show that its score holds" if trims else "for its training, validation and sealed splits"
        raise InputError(
            f"{plan.origin}: has {counted(len(by_prompt), 'different case')} with an outcome to grade,"
            f" and needs {needed} {why}; `skilltrial generate` drafts more"
        )
    groups = [by_prompt[key] for key in sorted(by_prompt)]
    if trims:  # Nothing is made for a case, and any case may be the only one that needs a section.
        every = [case for group in groups for case in group]
        return Splits(training=[], validation=every, sealed=every)
    # Thirds in a row, and not every third case, so that a further case moves at most one over each border.
    third = len(groups) // 3
    parts = groups[:third], groups[third : 2 * third], groups[2 * third :]
    training, validation, sealed = ([case for group in part for case in group] for part in parts)
    return Splits(training=training, validation=validation, sealed=sealed)


def scored_cases(plan: Plan) -> list[Case]:
    return [cell.whole_case for cell in plan.cells if cell.is_paired]
