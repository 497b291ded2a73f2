"""The gateway as the engine reaches it on a cluster. Each session lives on one replica, from `open` to `close`."""

import asyncio
from collections.abc import Callable, Mapping

from prometheus_client import Histogram
from pydantic import TypeAdapter

from skilltrial.cluster.tokens import gateway_host_of
from skilltrial.errors import Unavailable
from skilltrial.model.keys import model_identity
from skilltrial.model.models import Model, Price
from skilltrial.ports import Budget, SandboxExit, SessionResult, TokenRequest
from skilltrial_operator.clients.replicas import Replica, Replicas
from skilltrial_operator.clients.services import Declined
from skilltrial_operator.kube.fence import retry_while_fenced
from skilltrial_operator.pods.sandbox import Pods
from skilltrial_operator.pods.spec import KEY, token_of

START_UP = Histogram(
    "skilltrial_start_up_seconds",
    "From a trial's admission to the start of its agent.",
    buckets=(0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900),
)
PRICE: TypeAdapter[Price | None] = TypeAdapter(Price | None)
OPTIONAL_TEXT: TypeAdapter[str | None] = TypeAdapter(str | None)


class RemoteGateway:
    def __init__(self, replicas: Replicas, models: Callable[[], Mapping[str, Model]]) -> None:
        self._replicas, self._models = replicas, models
        self._has_adopted = asyncio.Event()
        self._first_release_tokens: dict[str, str] = {}  # These are filed by key.
        self._revision = ""

    async def run(self, pods: Pods) -> None:
        """Calls wait until this has found the sessions of an earlier operator."""
        await asyncio.gather(self._replicas.follow(), self._adopt(pods))

    @property
    def revision(self) -> str:
        """It changes once every replica that takes sessions has other models or keys."""
        revisions = {
            replica.state.revision for replica in self._replicas.live if replica.state and replica.takes_sessions
        }
        if len(revisions) == 1:
            (self._revision,) = revisions
        return self._revision

    async def price(self, model: str) -> Price | None:
        return PRICE.validate_json(await self._ask_any("price", model=model))

    async def server(self, model: str) -> str | None:
        return OPTIONAL_TEXT.validate_json(await self._ask_any("server", model=model))

    async def set_budget(self, budget: Budget) -> float:
        return min(map(float, await self._tell_all(budget.current_account, budget)))

    async def release_budget(self, account: str) -> None:
        await self._tell_all(account, None)

    async def open(self, grant: TokenRequest) -> str | None:
        home, models = await self._home_of(grant.key), self._models()
        if home and grant.key in self._first_release_tokens:  # That gateway would refuse the fields of a later one.
            return self._first_release_tokens[grant.key]
        identities = {name: model_identity(models[name]) for name in grant.models if name in models}
        others = [replica for replica in self._replicas.live if replica.takes_sessions and replica is not home]
        refusal = Unavailable(self._replicas.problem)
        for replica in [*([home] if home else []), *sorted(others, key=lambda replica: len(replica.keys))]:
            replica.keys.add(grant.key)
            try:
                return OPTIONAL_TEXT.validate_json(await replica.call("open", grant=grant, identities=identities))
            except Unavailable as error:
                if replica is home and not isinstance(error, Declined):
                    raise  # Its trial may be running there.
                replica.keys.discard(grant.key)
                refusal = error
        raise refusal

    async def wait(self, key: str) -> None:
        async def once() -> None:
            if home := await self._home_of(key):
                await home.call("wait", key=key)

        await retry_while_fenced(once)

    async def close(self, key: str, ending: SandboxExit | None) -> SessionResult:
        """If the session's replica is lost, any other can tell whether its execution was stored."""
        ask = home.call if (home := await self._home_of(key)) else self._ask_any
        outcome = SessionResult.model_validate_json(await ask("close", key=key, ending=ending))
        self._replicas.forget_session(key)
        self._first_release_tokens.pop(key, None)
        if outcome.start_up_seconds is not None:
            START_UP.observe(outcome.start_up_seconds)
        return outcome

    async def _adopt(self, pods: Pods) -> None:
        """A pod's token tells where its session is, even while that replica does not answer."""
        await self._replicas.all_asked()
        for pod in (await pods.list())["items"]:
            if (token := token_of(pod)) is None:
                continue
            key, host = pod["metadata"]["annotations"][KEY], gateway_host_of(token)
            for replica in self._replicas.live:
                if replica.host == host or (host is None and replica.is_first_release):
                    self._replicas.forget_session(key)
                    replica.keys.add(key)
                    if host is None:
                        self._first_release_tokens[key] = token
        self._has_adopted.set()

    async def _home_of(self, key: str) -> Replica | None:
        await self._has_adopted.wait()
        return next((replica for replica in self._replicas.live if key in replica.keys), None)

    async def _ask_any(self, method: str, **arguments: object) -> bytes:
        await self._has_adopted.wait()
        refusal = Unavailable(self._replicas.problem)
        answering = [replica for replica in self._replicas.live if replica.is_answering]
        for replica in sorted(answering, key=lambda replica: not replica.takes_sessions):
            try:
                return await replica.call(method, **arguments)
            except Unavailable as error:
                refusal = error
        raise refusal

    async def _tell_all(self, account: str, budget: Budget | None) -> list[bytes]:
        """Returns at least one answer. A replica that gives none is told when it next answers a sync."""
        await self._has_adopted.wait()
        answers, refusals = [], [Unavailable(self._replicas.problem)]

        async def tell(replica: Replica) -> None:
            try:
                if replica.is_answering and account not in replica.missed_budgets:
                    answers.append(await replica.send_budget(account, budget))
                    return
            except Unavailable as error:
                refusals.append(error)
            replica.missed_budgets[account] = budget

        await asyncio.gather(*map(tell, self._replicas.listed))
        if not answers:
            raise refusals[-1]
        return answers
