"""Starts the gateway, the sandboxes and the judge that one command's plans need, all in this process."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from skilltrial.documents.conversion import Converter
from skilltrial.engine.scheduler import Engine
from skilltrial.grading.grader import Grader
from skilltrial.model.agents import descriptor_of
from skilltrial.model.models import Model, Price, require_prices
from skilltrial.model.plan import Plan
from skilltrial.ports import Store
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.upstream import Upstream
from skilltrial_local.defaults import EMBEDDED
from skilltrial_local.events import Note, OnEvent
from skilltrial_local.observer import CommandObserver
from skilltrial_local.options import EngineOptions
from skilltrial_local.sandboxes.agent_programs import Program
from skilltrial_local.sandboxes.sandbox import LocalSandbox
from skilltrial_local.upstreams import connect
from skilltrial_local.watching import WatchedGateway

DEFAULT_CONCURRENCY = 8


@dataclass(frozen=True)
class Services:
    engine: Engine
    gateway: GatewayService
    sandbox: LocalSandbox
    prices: dict[str, Price | None]
    observer: CommandObserver


@contextlib.asynccontextmanager
async def services_for(
    store: Store,
    options: EngineOptions,
    plans: list[Plan],
    models: Mapping[str, Model],
    programs: Mapping[str, Program],
    on_event: OnEvent,
    further_model: str | None = None,
) -> AsyncIterator[Services]:
    in_use = dict.fromkeys(filter(None, [*(name for plan in plans for name in plan.models_in_use), further_model]))
    async with contextlib.AsyncExitStack() as stack:
        upstreams: dict[str, Upstream] = {}
        observer = CommandObserver(on_event)
        gateway = _gateway_for(store, upstreams, plans, observer)
        stack.push_async_callback(gateway.shut_down)
        for name in in_use:
            upstreams[name] = connect(name, models[name], on_event)
        prices = {name: upstream.price for name, upstream in upstreams.items()}
        require_prices(options.max_cost, prices)
        sandbox, converter = LocalSandbox(gateway), Converter()
        await stack.enter_async_context(converter.expecting(_files_awaited(plans)))
        if any(plan.runs_code for plan in plans):
            await stack.enter_async_context(sandbox.for_code(options, plans, programs, on_event))
        if EMBEDDED in upstreams:
            on_event(Note(f"Model: the embedded {models[EMBEDDED].model}. It is small; name a --model for real work."))
        engine = Engine(store, gateway, Grader(gateway.complete, converter), _slots(options, plans))
        yield Services(engine, gateway, sandbox, prices, observer)


def _gateway_for(
    store: Store, upstreams: Mapping[str, Upstream], plans: list[Plan], observer: CommandObserver
) -> GatewayService:
    """Only a partial run has few enough trials to be watched."""
    if not any(plan.partial for plan in plans):
        return GatewayService(store, upstreams)
    return WatchedGateway(store, upstreams, {plan.folder: plan.skill.name for plan in plans}, observer.emit)


def _files_awaited(plans: list[Plan]) -> list[str]:
    """Those that the checks of a partial run will read, while somebody waits for its result."""
    return [check.file for plan in plans if plan.partial for case in plan.cases for check in case.checks if check.file]


def _slots(options: EngineOptions, plans: list[Plan]) -> int:
    """The embedded model answers one call at a time."""
    agents = [agent for plan in plans if not plan.is_regrade for agent in plan.design.agents]
    uses_embedded = any(EMBEDDED in plan.models_in_use for plan in plans)
    one_at_a_time = uses_embedded and any(descriptor_of(agent.name).protocol for agent in agents)
    return options.concurrency or (1 if one_at_a_time else DEFAULT_CONCURRENCY)
