"""What a user may read, as the cluster's authorizer says: whoever may read a resource may read its records."""

import asyncio
import time
from collections.abc import Collection
from typing import NamedTuple

from skilltrial.cluster.kinds import EVALUATION, GROUP, SWEEP, ResourceKind
from skilltrial.errors import Unavailable
from skilltrial.store.cluster.address import ALL_NAMESPACES
from skilltrial.util.batches import in_batches
from skilltrial_records.kube import Kube

REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
DECISION_SECONDS = 10  # A right that is granted or withdrawn takes effect within this time.
REVIEWS_AT_ONCE = 8
Names = frozenset[str] | None  # None stands for every resource of a kind, those that were deleted included.


class User(NamedTuple):
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, str], ...] = ()  # An authorizer may need these, as for the scopes of a token.


class Rights(NamedTuple):
    namespace: str
    evaluations: Names
    sweeps: Names

    @property
    def is_whole_namespace(self) -> bool:
        return self.evaluations is None and self.sweeps is None

    @property
    def is_empty(self) -> bool:
        return self.evaluations == self.sweeps == frozenset()

    def only(self, name: str) -> "Rights":
        kinds = (self.evaluations, self.sweeps)
        return Rights(self.namespace, *(frozenset([name] if names is None else names & {name}) for names in kinds))


class _Review(NamedTuple):
    user: User
    verb: str
    kind: ResourceKind
    namespace: str
    name: str = ""


class Authorizer:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._decisions: dict[_Review, bool] = {}
        self._forget_at = 0.0

    async def rights_of(self, user: User, namespace: str, names: Collection[str] = ()) -> Rights:
        """Rights to single resources are found only for these `names`."""
        evaluations, sweeps = await asyncio.gather(
            *(self._readable(_Review(user, "get", kind, namespace), list(names)) for kind in (EVALUATION, SWEEP))
        )
        rights = Rights(namespace, evaluations, sweeps)
        if namespace == ALL_NAMESPACES and not rights.is_whole_namespace:
            return Rights(namespace, frozenset(), frozenset())
        return rights

    async def _readable(self, of_all: _Review, names: list[str]) -> Names:
        if await self._allows(of_all) or await self._allows(of_all._replace(verb="list")):
            return None
        decisions = await in_batches(lambda name: self._allows(of_all._replace(name=name)), names, REVIEWS_AT_ONCE)
        return frozenset(name for name, is_allowed in zip(names, decisions, strict=True) if is_allowed)

    async def _allows(self, review: _Review) -> bool:
        if time.monotonic() >= self._forget_at:
            self._decisions, self._forget_at = {}, time.monotonic() + DECISION_SECONDS
        decisions = self._decisions
        if review not in decisions:
            decisions[review] = await self._ask(review)
        return decisions[review]

    async def _ask(self, review: _Review) -> bool:
        user = review.user
        spec = {
            "user": user.name,
            "uid": user.uid,
            "groups": user.groups,
            "extra": {key: [value for other, value in user.extra if other == key] for key, _ in user.extra},
            "resourceAttributes": {
                "verb": review.verb,
                "group": GROUP,
                "resource": review.kind.plural,
                "namespace": "" if review.namespace == ALL_NAMESPACES else review.namespace,
                "name": review.name,
            },
        }
        document = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
        if not (answer := await self._kube.call("POST", REVIEWS, document)):
            raise Unavailable("the Kubernetes API does not review access")
        return answer["status"]["allowed"] is True


def refusal(user: User, namespace: str) -> str:
    where = "all namespaces" if namespace == ALL_NAMESPACES else f"the namespace {namespace}"
    return (
        f"{user.name} may not read these records of {where}: that takes the right to get its"
        f" {EVALUATION.plural} or {SWEEP.plural}, which the roles view, edit and admin give"
    )
