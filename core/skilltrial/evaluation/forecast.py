"""What a plan can cost and what it can detect, before any trial."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from skilltrial.documents.content import MAX_PICTURES
from skilltrial.grading.blinding import ANSWER_CHARACTERS, FILES_CHARACTERS, SECTION_CHARACTERS
from skilltrial.grading.user_prompt import MESSAGE_CHARACTERS
from skilltrial.model.agents import descriptor_of
from skilltrial.model.cases import Case
from skilltrial.model.cells import Cell
from skilltrial.model.limits import dearest_trial
from skilltrial.model.models import Price
from skilltrial.model.plan import Plan
from skilltrial.scoring.statistics import smallest_detectable_lift
from skilltrial.suite import Suite

FRAME_TOKENS = 3000  # The instructions and templates around a request take at most so many.
EVIDENCE_CHARACTERS = ANSWER_CHARACTERS + FILES_CHARACTERS + 2 * SECTION_CHARACTERS
PICTURE_TOKENS = 37_000  # No provider's rule gives more for a picture of a judge's size.


class ModelTerms(NamedTuple):
    price: Price | None
    reply_limits: list[int]  # A reply that one limit cuts is asked for again under the next.

    def dearest_call(self, input_tokens: int) -> float:
        return sum(self.price.worst_case(input_tokens, limit) for limit in self.reply_limits) if self.price else 0.0


def worst_case_usd(plan: Plan, suite: Suite, models: Mapping[str, ModelTerms]) -> float | None:
    """If every trial used all its tokens and turns, and every judge saw all it can."""
    if any(models[name].price is None for name in plan.models_in_use):
        return None

    def call(model: str, characters: int) -> float:
        return models[model].dearest_call(characters + FRAME_TOKENS)

    def trial(cell: Cell) -> float:
        case, model = cell.case, cell.agent.model
        runs_code = descriptor_of(cell.agent.name).runs_code
        evidence = len(case.model_dump_json()) + EVIDENCE_CHARACTERS
        evidence += SECTION_CHARACTERS if case.is_conversation else 0
        evidence += MAX_PICTURES * PICTURE_TOKENS if runs_code or case.inputs else 0
        hearings = 2 if runs_code else 1  # A judge may ask for the actions.
        judging = sum(hearings * call(judge, evidence) for judge in plan.design.judges) if cell.needs_judge else 0.0
        others = judging + (sum(call(plan.user_model, size) for size in _user_requests(case)) if plan.user_model else 0)
        if model is None or (price := models[model].price) is None:
            return others
        if runs_code:  # The call that passes the limit is still answered.
            return others + dearest_trial(price, plan.design.limits.tokens) + call(model, 0)
        skills = filter(None, (plan.skill, plan.baseline, *plan.environment.companions))
        shown = [suite.trees[part.digest].files["SKILL.md"] for skill in skills for part in skill.parts]
        for digest, names in ((case.inputs_digest, case.inputs), (case.skill_inputs_digest, case.skill_inputs)):
            shown += [suite.trees[digest].files[name] for name in names] if digest else []
        opening = len(case.model_dump_json()) + sum(len(file.data) for file in shown)
        growth = max(models[model].reply_limits) + (MESSAGE_CHARACTERS if case.user else 0)
        replies = len(case.written_messages) + (case.user.max_turns if case.user else 0)
        return others + sum(call(model, opening + earlier * growth) for earlier in range(replies))

    return round(sum(count * trial(cell) for cell, count in plan.trials_by_cell.items()), 4)


def _user_requests(case: Case) -> list[int]:
    """The most characters in each request to the simulated user."""
    if case.user is None:
        return []
    exchanges = range(len(case.written_messages), len(case.written_messages) + case.user.max_turns)
    return [len(case.user.model_dump_json()) + 2 * count * MESSAGE_CHARACTERS for count in exchanges]


def detectable_lift(plan: Plan) -> float | None:
    """For the agent with the fewest pairs."""
    pairs: Counter[object] = Counter()
    for cell, trials in plan.trials_by_cell.items():
        pairs[cell.agent] += trials // 2 if cell.is_paired else 0
    return smallest_detectable_lift(min(pairs.values(), default=0))
