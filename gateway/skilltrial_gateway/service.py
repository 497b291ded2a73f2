"""The gateway's state: open tokens, wallets, and the executions that it stores."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from skilltrial.documents.conversion import Converter
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.agents import descriptor_of
from skilltrial.model.models import CallLimits, Price
from skilltrial.model.records import GATEWAY_RESTARTED, AgentOutput, Execution, Fault, Usage
from skilltrial.model.trajectory import FinalMetrics
from skilltrial.ports import Budget, SandboxExit, SessionResult, Store, TokenRequest
from skilltrial.store.layout import archive_key, payer_of
from skilltrial.store.ledger.pages import purpose_of
from skilltrial.store.records import read_record, write_record
from skilltrial.util.retry import retry
from skilltrial_gateway import metering
from skilltrial_gateway.archives import ArchiveCache, workspace_digest
from skilltrial_gateway.attachment_costs import AttachmentCosts
from skilltrial_gateway.call_gate import CallGate
from skilltrial_gateway.choices import ChoiceWatcher
from skilltrial_gateway.circuit_breaker import CircuitBreaker
from skilltrial_gateway.protocols import CHAT, Json
from skilltrial_gateway.rate_limiter import RateLimiter
from skilltrial_gateway.routing import server_of
from skilltrial_gateway.session import Session
from skilltrial_gateway.session_table import SessionTable
from skilltrial_gateway.trial_secrets import TrialSecrets
from skilltrial_gateway.upstream import Upstream, error_response
from skilltrial_gateway.wallets import Wallets

LAST_CALL_SECONDS = 2
UNKNOWN_SESSION = Fault(
    phase="agent", reason=GATEWAY_RESTARTED, message="the gateway restarted, or the trial's token expired"
)
CLOSED_EARLY = Fault(phase="agent", reason="Stopped", message="the trial was closed before it had ended")


class GatewayService:
    def __init__(self, store: Store, upstreams: Mapping[str, Upstream], token_suffix: str = "") -> None:
        self._store = store
        self._upstreams, self._token_suffix = upstreams, token_suffix
        self._sessions = SessionTable()
        self._gate = CallGate()
        self._wallets = Wallets(store)
        self._archives = ArchiveCache(store)
        self._rate_limiters: dict[str | None, RateLimiter] = {}  # A redefined model keeps its own.
        self.breakers: dict[Upstream | None, CircuitBreaker] = defaultdict(CircuitBreaker)
        self._attachment_costs: dict[Upstream | None, AttachmentCosts] = {}
        self._converter = Converter()
        self.secrets = TrialSecrets(self._archives.get)

    # The engine calls these, as skilltrial.ports.Gateway describes them.

    async def price(self, model: str) -> Price | None:
        return self._upstream(model).price

    async def server(self, model: str) -> str | None:
        return server_of(self._upstream(model).model)

    async def set_budget(self, budget: Budget) -> float:
        return await self._wallets.set_budget(budget)

    async def release_budget(self, account: str) -> None:
        await self._wallets.release(account)

    async def open(self, token_request: TokenRequest) -> str | None:
        self._sessions.drop_abandoned(token_request.key)
        session = self._sessions.by_key(token_request.key)
        if session is None:
            if token_request.job and await read_record(self._store, token_request.key, Execution):
                return None
            session = self._sessions.add(await self._admitted_session(token_request))
        session.attend()
        if session.job and session.ended.is_set():
            return None
        return session.token

    async def wait(self, key: str) -> None:
        self._sessions.drop_abandoned(key)
        if session := self._sessions.by_key(key):
            await session.attend_while_live()
            # A sandbox's own deadline must allow for the longest queue, so this one is what ends a frozen sandbox.
            await self._conclude_without_report(session, SandboxExit(message="the sandbox outlived its deadline"))

    async def close(self, key: str, sandbox_exit: SandboxExit | None) -> SessionResult:
        session = self._sessions.by_key(key)
        if session is None:
            execution = await read_record(self._store, key, Execution)
            phase = "judge" if purpose_of(key, None).role == "judge" else "agent"
            return SessionResult(
                execution=execution, fault=None if execution else UNKNOWN_SESSION.with_changes(phase=phase)
            )
        if session.job:
            sandbox_exit = sandbox_exit or SandboxExit(message=CLOSED_EARLY.message, fault=CLOSED_EARLY)
            await self._conclude_without_report(session, sandbox_exit)
        if session.metered.calls and not session.execution:
            await self._wallets.write_charges(session.token_request)
        self._sessions.remove(session)
        return SessionResult(
            execution=session.execution,
            fault=await self.secrets.clean_fault(session, session.fault) if session.fault else None,
            connections=[] if session.execution else session.traffic.connections,
            start_up_seconds=session.start_up_seconds,
            usage=session.usage,
            user_usage=session.user_usage,
            spent=self._wallets.spent(session.token_request.budgets),
            refused_under=session.refused_under,
        )

    # The process that hosts the gateway calls these.

    @property
    def sessions(self) -> SessionTable:
        return self._sessions

    def rate_limiter(self, model: str | None) -> RateLimiter:
        if model not in self._rate_limiters:
            self._rate_limiters[model] = RateLimiter(self._upstream(model).model.limits if model else CallLimits())
        return self._rate_limiters[model]

    async def settle(self, seconds: float) -> None:
        """Send no more model calls, and wait up to `seconds` for those in flight to finish and be metered.

        A call that has not been sent gives back its money, and its caller waits until its session is closed.
        """
        await self._gate.close(seconds)

    async def release_held(self, budget: Budget) -> float:
        """Give up the money held for calls that never settled, and return its amount.

        The account's balance falls to `budget.opening_usd`. Nobody else may be using the account.
        """
        return await self._wallets.release_held(budget)

    async def shut_down(self) -> None:
        """End the sessions that are still open, give back unspent money, and close the connections to the models."""
        for session in self._sessions:
            if not session.ended.is_set():
                session.fail(CLOSED_EARLY.reason, CLOSED_EARLY.message)
                session.ended.set()
        await self._wallets.close()
        for upstream in self._upstreams.values():
            await upstream.close()

    # A sandbox or a judge calls these, over HTTP or from this process.

    def session(self, token: str) -> Session | None:
        session = self._sessions.by_token(token)
        return session if session and session.is_live else None

    async def archive(self, digest: str) -> bytes:
        """Raises Blocked, with the archive's key and the cause, if it is missing or damaged."""
        return await self._archives.get(digest)

    def start(self, session: Session) -> None:
        session.start()

    async def complete(self, token: str, body: Json) -> tuple[int, bytes]:
        """A Chat Completions call from this process: a local judge's, or the chat agent's."""
        if (session := self.session(token)) is None:
            response = error_response(401, "this token is not valid")
        else:
            response = await metering.complete(session, CHAT, body, {}, metering.no_stream)
        return response.status, response.body

    async def keep_archive(self, session: Session, archive: bytes) -> str:
        digest = workspace_digest(archive)
        with _noting_refusal(session):
            await retry(lambda: self._store.create(archive_key(digest), archive))
        return digest

    async def conclude(self, session: Session, report: AgentOutput) -> None:
        """End the trial with this report. It is in the store before anyone is told."""
        async with session.concluding:
            if session.ended.is_set():
                return
            if session.calls_in_flight and report.status != "timeout":
                # An agent may stop reading a stream just before the event that states its usage.
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(session.calls_ended.wait(), LAST_CALL_SECONDS)
            if scorable := session.scorable(report):
                execution = Execution(
                    trial=session.token_request.trial,
                    report=_with_metrics(await self.secrets.clean_output(session, scorable), session.usage),
                    usage=session.usage,
                    user_usage=session.user_usage,
                    price=session.price,
                    workspace=session.workspace,
                    changes=[digest for _, digest in sorted(session.changes.items())],
                    paid_by=payer_of(session.token_request.account),
                    connections=session.traffic.connections,
                    choice=session.watcher.choice(scorable) if session.watcher else None,
                    finished_at=datetime.now(UTC),
                )
                await self._wallets.write_charges(session.token_request)
                # The runner may give up meanwhile, but a finished trial must not run again.
                with _noting_refusal(session):
                    session.execution = await retry(lambda: write_record(self._store, session.key, execution))
            session.ended.set()

    async def _admitted_session(self, token_request: TokenRequest) -> Session:
        session, conversation = await self._new_session(token_request), token_request.conversation
        for model in token_request.models:
            # One more caller would only make the others slower.
            if self.rate_limiter(model).is_congested:
                raise Unavailable(f"the model {model!r} is at its limit of calls or tokens")
        if session.job and session.job.calls_to_choose:
            session.watcher = ChoiceWatcher(session, session.job, functools.partial(self.conclude, session))
        if conversation:
            from skilltrial_gateway.user_turns import UserTurns  # Other gateways start sooner without it.

            if conversation.user_model:  # A model that cannot be used must show before the agent is paid for.
                await self._upstream(conversation.user_model).prepare(CHAT.name)
            session.user_turns = UserTurns(session, conversation, self._new_session)
        return session

    async def _new_session(self, token_request: TokenRequest) -> Session:
        model = token_request.model
        upstream = self._upstream(model) if model else None
        protocol = descriptor_of(token_request.job.agent).protocol if token_request.job else CHAT.name
        if upstream and protocol:
            await upstream.prepare(protocol)
        if upstream not in self._attachment_costs:
            name, price = (upstream.model.model, upstream.price) if upstream else ("", None)
            self._attachment_costs[upstream] = AttachmentCosts(name, price, self._converter)
        shared = self.rate_limiter(model), self.breakers[upstream], self._attachment_costs[upstream]
        return Session(token_request, upstream, *shared, self._wallets, self._gate, self._token_suffix)

    async def _conclude_without_report(self, session: Session, sandbox_exit: SandboxExit) -> None:
        if session.ended.is_set():
            return
        if fault := sandbox_exit.fault:
            session.fail(fault.reason, fault.message, fault.remedy)
        elif session.started_at is None:
            session.fail("SandboxFailed", sandbox_exit.message)
        else:
            await self.conclude(session, AgentOutput(status="crashed", error=sandbox_exit.message[:2000]))
        async with session.concluding:  # a report may be on its way to the store
            session.ended.set()

    def _upstream(self, model: str) -> Upstream:
        if model not in self._upstreams:
            raise Blocked(f"the gateway has no model named {model!r}")
        return self._upstreams[model]


@contextlib.contextmanager
def _noting_refusal(session: Session) -> Iterator[None]:
    """A store that is full would refuse the next try's work too, so none is paid for until that is mended."""
    try:
        yield
    except Blocked as error:
        session.fail("GatewayBlocked", str(error), "fix")


def _with_metrics(report: AgentOutput, usage: Usage) -> AgentOutput:
    """A trajectory's totals come from the gateway, never from the agent."""
    if report.trajectory is None:
        return report
    metrics = FinalMetrics(
        total_prompt_tokens=usage.input_tokens if usage.is_measured else None,
        total_completion_tokens=usage.output_tokens if usage.is_measured else None,
        total_cached_tokens=usage.cached_tokens if usage.is_measured else None,
        total_cost_usd=usage.dollars,
    )
    return report.with_changes(trajectory=report.trajectory.model_copy(update={"final_metrics": metrics}))
