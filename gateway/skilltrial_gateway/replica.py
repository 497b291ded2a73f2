"""The gateway as one of a cluster's replicas: it shares the models' limits, follows their changes, and drains."""

from collections import Counter
from collections.abc import Mapping

from skilltrial.cluster import tls
from skilltrial.cluster.replicas import RATE_PARTS, Demand, ReplicaState, Share, Sync
from skilltrial.cluster.tokens import token_suffix
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.keys import model_identity
from skilltrial.model.models import CallLimits, Price
from skilltrial.ports import Store, TokenRequest
from skilltrial_gateway import draining
from skilltrial_gateway.live_models import LiveModels, SettingsSource
from skilltrial_gateway.service import GatewayService


class Replica:
    def __init__(self, store: Store, store_url: str, source: SettingsSource, address: str) -> None:
        self.models = LiveModels(source)
        self.tls = tls.server_context()
        self.service = GatewayService(store, self.models.routes, token_suffix(address, has_tls=bool(self.tls)))
        self.models.secrets = self.service.secrets
        self._store_url = store_url
        self._shares: dict[str, Share] = {}
        self._is_draining = False

    async def price(self, model: str) -> Price | None:
        await self._require(model)
        return await self.service.price(model)

    async def server(self, model: str) -> str | None:
        await self._require(model)
        return await self.service.server(model)

    async def open(self, request: TokenRequest, identities: Mapping[str, str]) -> str | None:
        """`identities` are those of the request's models, as the operator knows them."""
        if self.service.sessions.by_key(request.key):
            return await self.service.open(request)
        for model in request.models:
            await self._require(model, identities.get(model))
            self._apply_share(model)
        self._require_admissible(request, identities)
        try:
            token = await self.service.open(request)
        except Blocked:
            self._require_admissible(request, identities)
            raise
        try:  # A drain or a reload may have come while the store was read.
            self._require_admissible(request, identities)
        except Unavailable:
            await self.service.close(request.key, None)
            raise
        return token

    async def sync(self, sync: Sync) -> ReplicaState:
        if sync.store != self._store_url:
            raise Blocked(f"it uses the store {self._store_url}")
        if not sync.is_first:
            self._shares = sync.shares
        return ReplicaState(
            is_draining=self._is_draining,
            revision=self.models.revision,
            demands=self._demands(),
            answered=self._answered(sync.answered),
            keys=[session.key for session in self.service.sessions] if sync.is_first else [],
        )

    async def drain(self, seconds: float) -> None:
        self._is_draining = True
        await draining.drain(self.service, seconds)

    async def _require(self, model: str, identity: str | None = None) -> None:
        """The operator may have seen a change first, or may be about to, so no refusal here is final."""
        if self._why_unusable(model, identity):
            await self.models.try_reload()
        if cause := self._why_unusable(model, identity):
            raise Unavailable(cause)

    def _require_admissible(self, request: TokenRequest, identities: Mapping[str, str]) -> None:
        if self._is_draining:
            raise Unavailable("the gateway's replica is about to stop")
        for model in request.models:
            if cause := self._why_unusable(model, identities.get(model)):
                raise Unavailable(cause)

    def _why_unusable(self, model: str, identity: str | None) -> str | None:
        if cause := self.models.why_unusable(model):
            return cause
        if identity not in (None, model_identity(self.models.routes[model].model)):
            return f"the model {model!r} is being redefined"
        return None

    def _apply_share(self, model: str) -> None:
        route, share = self.models.routes.get(model), self._shares.get(model, Share())
        limiter = self.service.rate_limiter(model)
        limits = route.model.limits if route else limiter.limits
        limiter.set_limits(limits, max(share.rate_parts, 1) / RATE_PARTS, share.calls)

    def _demands(self) -> dict[str, Demand]:
        """A model that has been removed is among them, because its last trials still call it."""
        sessions = Counter(model for session in self.service.sessions for model in session.token_request.models)
        demands = {}
        for model in self.models.routes.keys() | sessions.keys():
            self._apply_share(model)
            limiter, share = self.service.rate_limiter(model), self._shares.get(model, Share())
            if limiter.limits != CallLimits():
                demands[model] = Demand(
                    concurrent_calls=limiter.limits.concurrent_calls,
                    held=share.with_changes(calls=max(share.calls, limiter.slots.in_use)),
                    sessions=sessions[model],
                    calls=limiter.slots.wanted,
                    waiting=limiter.calls_waiting,
                    seconds_waited=limiter.seconds_waited,
                )
        return demands

    def _answered(self, elsewhere: list[str]) -> list[str]:
        """A replica that starts during a model's outage learns from the others that it is worth waiting for."""
        answered = []
        for route in self.models.routes.values():
            identity, breaker = model_identity(route.model), self.service.breakers[route]
            breaker.has_answered |= identity in elsewhere
            if breaker.has_answered:
                answered.append(identity)
        return answered
