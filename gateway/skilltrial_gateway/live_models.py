"""A cluster's models, prices and keys, which change while the gateway runs."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Protocol

from pydantic import ValidationError

from skilltrial.cluster.replicas import Message
from skilltrial.errors import InputError, Unavailable
from skilltrial.model.models import CallLimits, Model
from skilltrial.util.schema import explain, fingerprint
from skilltrial_gateway.routing import Route
from skilltrial_gateway.trial_secrets import TrialSecrets

log = logging.getLogger(__name__)
RELOAD_SECONDS = 5
MIN_RELOAD_SECONDS = 1  # Calls that a provider refuses ask for reloads, and must not flood the API server.


class SettingsSource(Protocol):
    """Raises InputError for what does not exist, and Unavailable."""

    async def document(self) -> str: ...

    async def secret(self, name: str) -> dict[str, bytes]: ...


class SecretKey(Message):
    name: str
    key: str


class Settings(Message):
    """The chart writes these as one document, so that no key is ever paired with another model's address."""

    models: dict[str, dict[str, object]]  # Each is validated alone, so that one mistake stops no other model.
    keys: dict[str, SecretKey] = {}  # by the variable that a model names
    sandbox_variables: list[dict[str, str]] = []


class LiveModels:
    def __init__(self, source: SettingsSource) -> None:
        self.routes: dict[str, Route] = {}
        self.revision = ""
        self.secrets: TrialSecrets | None = None  # It is told every key.
        self._source = source
        self._problems: dict[str, str] = {}  # why a model takes no new session
        self._replaced: list[tuple[str, Route]] = []  # Sessions that began with one of these keep it.
        self._reloading = asyncio.Lock()
        self._reloaded_at = -float("inf")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            await self.try_reload()

    async def reload(self) -> None:
        """Returns once the settings have been read at some time after this call. Callers share one reading."""
        asked_at = time.monotonic()
        async with self._reloading:
            if self._reloaded_at > asked_at:
                return
            await asyncio.sleep(max(self._reloaded_at + MIN_RELOAD_SECONDS - time.monotonic(), 0))
            self._reloaded_at = time.monotonic()
            await self._read()

    async def try_reload(self) -> None:
        try:
            await self.reload()
        except (Unavailable, InputError) as error:
            log.warning("the models and keys stay as they were: %s", error)

    def why_unusable(self, name: str) -> str | None:
        if problem := self._problems.get(name):
            return f"the gateway cannot use the model {name!r}: {problem}"
        return None if name in self.routes else f"the gateway has no model named {name!r}"

    async def close(self) -> None:
        for _, route in self._replaced:
            await route.close()

    async def _read(self) -> None:
        try:
            settings = Settings.model_validate_json(await self._source.document())
        except ValidationError as error:
            raise InputError(f"the gateway's settings: {explain(error)}") from error
        variables, failures = await self._read_keys(settings.keys)
        if self.secrets:
            self.secrets.note_keys(variables)
            for passed in settings.sandbox_variables:
                self.secrets.pass_to_sandboxes(passed)
        for name in self.routes.keys() - settings.models.keys():
            self._replace(name)
        problems = {
            name: problem
            for name, definition in settings.models.items()
            if (problem := self._define(name, definition, variables, failures))
        }
        for name, problem in problems.items() - self._problems.items():
            log.warning("the model %s cannot be used: %s", name, problem)
        self._problems = problems
        if not any(isinstance(failure, Unavailable) for failure in failures.values()):
            self.revision = fingerprint(settings.models, variables)

    async def _read_keys(self, keys: Mapping[str, SecretKey]) -> tuple[dict[str, str], dict[str, Exception]]:
        """The value of each variable, or why it has none."""

        async def read(name: str) -> dict[str, bytes] | Exception:
            try:
                return await self._source.secret(name)
            except (Unavailable, InputError) as error:
                return error

        names = {source.name for source in keys.values()}
        secrets = dict(zip(names, await asyncio.gather(*map(read, names)), strict=True))
        variables: dict[str, str] = {}
        failures: dict[str, Exception] = {}
        for variable, source in keys.items():
            if isinstance(data := secrets[source.name], Exception):
                failures[variable] = data
            elif value := data.get(source.key, b"").decode(errors="replace").strip():
                variables[variable] = value
            else:
                failures[variable] = InputError(f"the Secret {source.name!r} has no value under {source.key!r}")
        return variables, failures

    def _define(
        self, name: str, definition: object, variables: Mapping[str, str], failures: Mapping[str, Exception]
    ) -> str | None:
        """Returns why the model cannot be used, if it cannot."""
        try:
            model = Model.model_validate(definition)
        except ValidationError as error:
            return explain(error)
        route, used = self.routes.get(name), {model.api_key_env, *model.header_env.values()}
        if failed := [failure for variable, failure in failures.items() if variable in used]:
            may_go_on = route and route.model == model and all(isinstance(each, Unavailable) for each in failed)
            return None if may_go_on else str(failed[0])
        try:
            if route and _behaviour(route.model) == _behaviour(model):
                route.update(model, variables)
            else:
                new_route = Route(model, variables, self.try_reload)
                self._replace(name)
                self.routes[name] = new_route
            for earlier in (route for its_name, route in self._replaced if its_name == name):
                if _account(earlier.model) == _account(model):
                    earlier.update(earlier.model, variables)
        except InputError as error:
            return str(error)
        return None

    def _replace(self, name: str) -> None:
        if route := self.routes.pop(name, None):
            self._replaced.append((name, route))


def _behaviour(model: Model) -> Model:
    """The model without what may change under a running trial: its price, its limits, its keys and its address."""
    address = "http://anywhere" if model.base_url else None
    return model.with_changes(price=None, limits=CallLimits(), api_key_env=None, header_env={}, base_url=address)


def _account(model: Model) -> object:
    """Models for which this is equal may be sent each other's keys."""
    return model.model.partition("/")[0], model.base_url, model.litellm, model.api_key_env, model.header_env
