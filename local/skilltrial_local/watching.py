"""A gateway that tells the caller each step of its agents."""

from collections.abc import Mapping

from skilltrial.model.agents import kind_name
from skilltrial.model.records import AgentOutput
from skilltrial.ports import Store
from skilltrial_gateway.live_steps import LiveStep, StepWatcher
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.session import Session
from skilltrial_gateway.upstream import Upstream
from skilltrial_local.events import AgentStep, OnEvent


class WatchedGateway(GatewayService):
    def __init__(
        self, store: Store, upstreams: Mapping[str, Upstream], skills: Mapping[str | None, str], on_event: OnEvent
    ) -> None:
        """`skills` holds their names, by the folder of their trials."""
        super().__init__(store, upstreams)
        self._skills, self._on_event = skills, on_event

    def start(self, session: Session) -> None:
        trial, skill = session.token_request.trial, self._skills[session.key.rsplit("/", 2)[0]]

        async def announce(step: LiveStep) -> None:
            # It loses the secrets that the stored trial will lose.
            clean = await self.secrets.clean_output(session, AgentOutput(status="ok", answer=_encodable(step.text)))
            about = skill, trial.case, trial.agent.name, trial.agent.model, trial.attempt, trial.arm
            self._on_event(AgentStep(*about, step.kind, step.tool, clean.answer))

        if session.job and kind_name(session.job.agent) != "grader":  # A skill's own grader may call a model too.
            session.watcher = StepWatcher(announce)
        super().start(session)


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
