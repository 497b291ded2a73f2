"""Holds a loaded run to the settings, which may change under it."""

import functools
import weakref

from skilltrial.cluster.installation import Installation
from skilltrial.engine.run import Run
from skilltrial.errors import Blocked, InputError
from skilltrial.model.models import require_prices
from skilltrial.model.specs import Method
from skilltrial_operator.context import Context
from skilltrial_operator.pods.gpus import gpus_of
from skilltrial_operator.pods.sandbox import PodSandbox


class Permit:
    def __init__(self, context: Context, namespace: str, method: Method) -> None:
        """Make it before the settings are first read for the run."""
        self._context, self._namespace, self._method = context, namespace, method
        self._checked: Installation = context.settings.current
        self._digest = context.settings.digest(namespace, method)

    def guard(self, run: Run, sandbox: PodSandbox) -> None:
        """The run is referred to weakly. In a cycle it would stay in memory until a full collection, which is rare."""
        run.require_allowed = functools.partial(self._require, weakref.proxy(run), sandbox)

    async def _require(self, run: Run, sandbox: PodSandbox) -> None:
        """Raises Blocked if the run's next call would go to a model, or its next pod to a profile, that it lacks."""
        settings = self._context.settings
        while self._checked is not (current := settings.current):
            if (digest := settings.digest(self._namespace, self._method)) != self._digest:
                try:
                    await self._apply(run, sandbox)
                except InputError as error:
                    raise Blocked(str(error)) from error
            self._checked, self._digest = current, digest

    async def _apply(self, run: Run, sandbox: PodSandbox) -> None:
        granted = await self._context.planner.designer.granted(self._namespace, self._method)
        granted.require_as_pinned(run.plan)
        if gpus_of(granted.profile) != sandbox.gpus:
            raise InputError(f"the GPUs of the profile {self._method.sandbox.profile!r} have changed")
        run.prices = await self._context.prices(run.plan.models_in_use)
        for scope in run.scopes:
            require_prices(scope.cap, run.prices, f"the {scope.level}'s cap")
        sandbox.profile = granted.profile.with_changes(image=sandbox.profile.image)
