"""The chart's settings as they stand. Models, profiles and budgets change while the operator runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from skilltrial.cluster.installation import Installation
from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.keys import model_identity
from skilltrial.model.specs import Method
from skilltrial.util.schema import explain, fingerprint
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.reconciling.access import model_names

RELOAD_SECONDS = 2
DOCUMENT = "installation.json"
LIVE_FIELDS = ("models", "namespace_budgets", "concurrency")
log = logging.getLogger(__name__)


class Settings:
    """It reads their ConfigMap from the API, because a kubelet takes a minute to update a mounted copy."""

    def __init__(self, installation: Installation, kube: Kube, config_map: str | None) -> None:
        """`config_map` is NAMESPACE/NAME."""
        self.current = self._at_start = installation
        self.gateway_revision = ""  # It changes with the gateway's models and keys, and is empty while unknown.
        self._kube, self._config_map = kube, config_map
        self._document: str | None = None
        self._reloading = asyncio.Lock()

    async def follow(self, gateway_revision: Callable[[], str], on_change: Callable[[], Awaitable[None]]) -> None:
        announced = self._at_start, ""
        while True:
            await self.reload()
            self.gateway_revision = gateway_revision()
            if announced != (seen := (self.current, self.gateway_revision)):
                try:
                    await on_change()
                    announced = seen
                except (Unavailable, Blocked) as error:
                    log.warning("the new settings do not all hold yet: %s", error)
            await asyncio.sleep(RELOAD_SECONDS)

    async def reload(self) -> None:
        """Settings that cannot be read leave the last ones in force."""
        async with self._reloading:
            document = await self._read()
            if document is None or document == self._document:
                return
            self._document = document
            try:
                self.current = self._usable_part(Installation.model_validate_json(document))
            except ValidationError as error:
                log.warning("the settings stay as they were: %s", explain(error))

    def digest(self, namespace: str, method: Method) -> str:
        """Of all that an administrator could change to mend this method's work. No key goes into it."""
        current = self.current
        models = {
            name: [model_identity(model), model.price, model.limits]
            for name in model_names(method)
            if (model := current.models.get(name)) and model.allows(namespace)
        }
        profile = current.profiles_of(namespace).get(method.sandbox.profile)
        sources = [source.prefix for source in current.sources if source.allows(namespace)]
        granted = profile.with_changes(namespaces=[]) if profile and profile.allows(namespace) else None
        return fingerprint(models, granted, sources, current.budget_of(namespace).with_changes(namespaces=[]))

    async def _read(self) -> str | None:
        if self._config_map is None:
            return None
        try:
            found = await self._kube.read_config_map(*self._config_map.split("/"))
        except (Unavailable, Blocked):
            return None
        return found.get("data", {}).get(DOCUMENT) if found else None

    def _usable_part(self, new: Installation) -> Installation:
        """The rest belongs with a new pod, for which the chart replaces this one.

        Sources are matched with mounted Secrets by their position, and the release's trial image with this code.
        """
        changes = {name: getattr(new, name) for name in LIVE_FIELDS}
        if _pod_bound(new) <= _pod_bound(self._at_start) and new.builds == self._at_start.builds:
            changes["profiles"] = new.profiles
        return self.current.with_changes(**changes)


def _pod_bound(installation: Installation) -> set[object]:
    profiles = installation.profiles.values()
    images = {(profile.image, profile.fallback_image) for profile in profiles if profile.has_release_image}
    return {*images, *(p.registry.login_file for p in profiles if p.registry and p.registry.login_file)}
