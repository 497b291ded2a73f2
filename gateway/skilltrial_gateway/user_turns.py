"""The user's side of a trial's conversation. It is played here, so that no sandbox holds what has not been said yet."""

import asyncio
from collections.abc import Awaitable, Callable

from skilltrial.grading import user_prompt
from skilltrial.grading.blinding import ANSWER_CHARACTERS, shorten
from skilltrial.grading.dialogue import Message
from skilltrial.grading.json_calls import JsonCaller
from skilltrial.grading.reasoning import without_marked_reasoning
from skilltrial.model.cases import SimulatedUser
from skilltrial.model.records import NO_USAGE, TRIES, Usage
from skilltrial.ports import MODEL_OUTAGE, Conversation, TokenRequest
from skilltrial_gateway import metering
from skilltrial_gateway.protocols import CHAT, Json
from skilltrial_gateway.session import Session

TURN_SECONDS = 1800
TURN_TOKENS = 1_000_000
USER_FAILED = "SimulatedUserFailed"

OpenSession = Callable[[TokenRequest], Awaitable[Session]]


class UserTurns:
    def __init__(self, trial: Session, conversation: Conversation, open_session: OpenSession) -> None:
        self._trial, self._conversation, self._open_session = trial, conversation, open_session
        self._messages = [Message("user", conversation.written[0])]
        self._sent: list[str | None] = []
        self._turn = asyncio.Lock()
        # Each simulated turn has a session of its own, so its tokens and faults are never taken for the agent's.
        self._sessions: list[Session] = []
        self._caller = JsonCaller(self._complete)

    @property
    def usage(self) -> dict[str, Usage]:
        model, usage = self._conversation.user_model, sum((session.usage for session in self._sessions), NO_USAGE)
        return {model: usage} if model and usage.calls else {}

    async def after(self, number: int, reply: str) -> str | None:
        """What the user writes after the agent's reply of this number, from 1; None if the conversation is over.

        A runner may ask again for a turn, and then gets the same message.
        """
        trial = self._trial
        # The user's time is like time in the queue: it is left out of the agent's seconds, and added to its limit.
        with trial.calling.running(), trial.queue.running():
            async with self._turn:
                if number == len(self._sent) + 1 and None not in self._sent:
                    self._sent.append(await self._next(reply))
        return self._sent[number - 1] if 1 <= number <= len(self._sent) else None

    async def _next(self, reply: str) -> str | None:
        conversation, done = self._conversation, len(self._sent)
        if self._trial.fault:
            self._trial.is_beyond_repair = True  # The agent has not made good this turn's fault, and no later one can.
            return None
        self._messages.append(Message("agent", shorten(without_marked_reasoning(reply), ANSWER_CHARACTERS)))
        if done < len(conversation.turns):
            self._messages.append(Message("user", conversation.written[done + 1]))
            return conversation.turns[done]
        if conversation.user is None or done >= len(conversation.turns) + conversation.user.max_turns:
            return None
        try:
            message = await self._simulate(conversation.user)
        except Exception as error:  # The agent would otherwise be scored on half a conversation.
            self._trial.fail_for_good("GatewayFailed", f"the gateway failed in a user's turn: {type(error).__name__}")
            raise
        if message:
            self._messages.append(Message("user", message))
        return message

    async def _simulate(self, user: SimulatedUser) -> str | None:
        model, trial = self._conversation.user_model, self._trial
        terms = trial.token_request.with_changes(
            key=f"{trial.key}#user",
            model=model,
            timeout_seconds=TURN_SECONDS,
            tokens=TURN_TOKENS,
            job=None,
            conversation=None,
        )
        self._sessions.append(session := await self._open_session(terms))
        session.ended = trial.ended
        for tries in range(TRIES):
            request = user_prompt.request(user, self._messages, is_repeated=tries > 0)
            status, body = await self._caller.ask(model, session.token, request)
            if status != 200:
                cause = f"its model answered {status}: {body[:300].decode(errors='replace')}"
                break
            try:
                return user_prompt.parse(body, request)
            except ValueError as error:
                cause = f"its reply is unusable: {error}"
        self._fail_trial(session, cause)
        return None

    def _fail_trial(self, session: Session, cause: str) -> None:
        trial, fault = self._trial, session.fault
        # The engine repeats a try freely during an outage, but this one's agent has been paid for.
        reason = fault.reason if fault and fault.reason != MODEL_OUTAGE else USER_FAILED
        trial.fail(
            reason, f"the simulated user: {fault.message if fault else cause}", fault.remedy if fault else "retry"
        )
        trial.is_beyond_repair, trial.refused_under = True, session.refused_under

    async def _complete(self, _: str, body: Json) -> tuple[int, bytes]:
        response = await metering.complete(self._sessions[-1], CHAT, body, {}, metering.no_stream)
        return response.status, response.body
