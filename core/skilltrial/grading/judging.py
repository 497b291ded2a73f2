"""One judge's decisions. It sees the product first, and the actions only for checks that are about them.

So a check on the product is decided from the same evidence, whichever commands or code made the product.
"""

from skilltrial.grading import judge_prompt
from skilltrial.grading.blinding import BlindWork
from skilltrial.grading.json_calls import ABOUT_PICTURES, BAD_REQUEST_STATUSES, TOO_LONG, JsonCaller, quoted_failure
from skilltrial.grading.judge_prompt import CheckDecision
from skilltrial.grading.mechanical import Ungradable
from skilltrial.model.agents import descriptor_of
from skilltrial.model.cases import Check
from skilltrial.ports import Submission

MAX_HALVINGS = 3


class JudgeSession:
    """The calls to one judge about one trial."""

    def __init__(self, caller: JsonCaller, model: str | None, token: str, submission: Submission) -> None:
        self._caller, self._model, self._token, self._submission = caller, model, token, submission
        self._takes_pictures = True

    async def decide(self, checks: list[Check], work: BlindWork) -> list[CheckDecision]:
        agent = descriptor_of(self._submission.agent)
        # The tool calls of an agent that runs nothing are what it produces.
        if not agent.runs_code or (agent.shows_actions and not work.actions):
            return await self._ask(checks, work)
        decisions = await self._ask(checks, work._replace(actions=None))
        on_actions = [index for index, decision in enumerate(decisions) if decision.needs == "actions"]
        if on_actions and work.actions:
            with_actions = work._replace(lacks_something=work.lacks_something or not agent.shows_actions)
            later = await self._ask([checks[index] for index in on_actions], with_actions)
            for index, decision in zip(on_actions, later, strict=True):
                decisions[index] = decision
        return decisions

    async def _ask(self, checks: list[Check], work: BlindWork, halvings: int = 0) -> list[CheckDecision]:
        if work.pictures and not self._takes_pictures:
            work = work.without_pictures()
        request = judge_prompt.request(self._submission.case, checks, work, self._submission.last_error)
        status, body = await self._caller.ask(self._model, self._token, request)
        if status in BAD_REQUEST_STATUSES and TOO_LONG.search(body) and halvings < MAX_HALVINGS:
            return await self._ask(checks, work.halved(), halvings + 1)
        if work.pictures and status != 200 and (status in BAD_REQUEST_STATUSES or ABOUT_PICTURES.search(body)):
            self._takes_pictures = False  # Only a refusal can tell, for a server of the user's own.
            return await self._ask(checks, work, halvings)
        if status != 200:
            raise Ungradable(f"the judge's model answered {quoted_failure(status, body)}")
        try:
            return judge_prompt.parse(body, len(checks), work, request)
        except ValueError as error:
            raise Ungradable(f"the judge's reply is unusable: {error}") from error
