"""`route`: from the options to a routing."""

from functools import partial
from pathlib import Path

from pydantic import Field

from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import OlderVersions
from skilltrial.evaluation.starting import RunRequest, lease_subjects
from skilltrial.model.studies import DEFAULT_CALLS_TO_CHOOSE, RouteSpec
from skilltrial.store import open_store
from skilltrial.store.records import write_archives
from skilltrial.studies.routing.catalog import CatalogReader
from skilltrial.studies.routing.results import Routing
from skilltrial.studies.routing.study import RoutingRequest, route
from skilltrial.util.threads import in_thread
from skilltrial_local.defaults import EMBEDDED
from skilltrial_local.discovery import LocalSource
from skilltrial_local.events import OnEvent
from skilltrial_local.options import GateOptions, Options, RunOptions, Several
from skilltrial_local.planning import models_for
from skilltrial_local.running import pinned_design, programs_of
from skilltrial_local.services import services_for
from skilltrial_local.studies.hosting import run_study

# A project file sets these for `run`, and a study has its own rules in their place.
ONLY_FOR_RUN = frozenset(
    {"attempts", "until_settled", "baseline", "reuse_baselines", "fresh", "release_held", "dedup"}
    | GateOptions.model_fields.keys() - Options.model_fields.keys()
)


class RouteOptions(RunOptions):
    NOT_FROM_PROJECT = ONLY_FOR_RUN | {"catalog", "validates"}
    calls: int = Field(DEFAULT_CALLS_TO_CHOOSE, ge=1, le=100)
    growth: bool = True
    new: Several[str] = ()


def refuse_others(options: RunOptions, names: frozenset[str], command: str) -> None:
    if name := min(names & options.model_fields_set, default=None):
        raise InputError(f"{type(options).model_fields[name].alias or name}: is not an option of {command}")


async def route_catalog(options: RouteOptions, on_event: OnEvent) -> Routing:
    refuse_others(options, RouteOptions.NOT_FROM_PROJECT - {"attempts", "baseline"}, "route")
    models = models_for(options)
    if EMBEDDED in models and not options.models:
        raise InputError("--model: name the model that chooses; the embedded one is too small to call tools")
    design, reader = await pinned_design(options, models), CatalogReader()
    source = await in_thread(LocalSource, options.paths, options.datasets, options.store)
    catalog = await in_thread(reader.read, source.skills())
    older = await in_thread(OlderVersions.read, path, printable(path)) if (path := options.baseline) else None
    places = [source.provenance(Path(path)) for path in options.paths]
    provenance = places[0]._replace(origin=", ".join(p.origin for p in places), place=",".join(p.place for p in places))
    settings = RouteSpec(calls=options.calls, growth=options.growth, new=list(options.new))
    request = RoutingRequest.of(catalog, design, provenance, settings, older)
    design, programs = await programs_of(design, options, on_event)
    plan, store = request.plan.with_changes(design=design), await open_store(options.store)
    async with services_for(store, options, [plan], models, programs, on_event) as services:
        request = request.with_changes(design=services.sandbox.pinned(RunRequest(plan, [])).plan.design)
        await write_archives(store, reader.inputs.values())
        return await run_study(services, options, request.id, lease_subjects(plan), partial(route, request))
