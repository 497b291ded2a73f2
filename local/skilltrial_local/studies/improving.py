"""`improve`: from the options to an improvement, and from that to the skill's files."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from skilltrial.errors import Blocked, InputError, printable
from skilltrial.evaluation.starting import RunRequest, lease_subjects
from skilltrial.model.findings import ValidationPolicy
from skilltrial.model.models import Model
from skilltrial.model.phases import Problem, Reason, Refusal
from skilltrial.model.studies import DEFAULT_CALLS_TO_CHOOSE, ImproveSpec
from skilltrial.store import open_store
from skilltrial.store.leases import leased
from skilltrial.store.records import write_archives
from skilltrial.studies.improving.neighbours import read_neighbours, skills_beside
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.improving.study import ImprovementRequest, improve, require_improvable, routes_neighbours
from skilltrial.studies.measurer import StudyStopped
from skilltrial.studies.routing.catalog import Catalog, CatalogReader
from skilltrial.studies.routing.trials import Setting, routing_plan
from skilltrial.suite import Suite
from skilltrial.util.atomic_write import atomic_write
from skilltrial.util.threads import in_thread
from skilltrial_local.checking import LocalChecker
from skilltrial_local.classifying import CommandClassifier
from skilltrial_local.discovery import LocalSource
from skilltrial_local.events import OnEvent
from skilltrial_local.measuring import WAITING
from skilltrial_local.models import agent_models_and_judges, models_from, with_user_model
from skilltrial_local.options import EvaluateOptions, PolicyOptions, Text
from skilltrial_local.running import prepare, programs_of
from skilltrial_local.services import services_for
from skilltrial_local.studies.hosting import run_study
from skilltrial_local.studies.routing import ONLY_FOR_RUN, refuse_others


class ImproveOptions(EvaluateOptions, PolicyOptions):
    NOT_FROM_PROJECT = ONLY_FOR_RUN | {"cases", "arm", "failed"}
    proposer_model: Text | None = None
    trim: bool = False
    margin: float | None = Field(None, ge=2, le=50)
    rounds: int | None = Field(None, ge=1, le=200)
    pairs: int | None = Field(None, ge=10, le=10_000)
    apply: bool = False


async def improve_skill(options: ImproveOptions, on_event: OnEvent) -> Improvement:
    refuse_others(options, ImproveOptions.NOT_FROM_PROJECT, "improve")
    settings, models = _settings_and_models(options)
    if len((source := LocalSource(options.paths, options.datasets, options.store)).folders) > 1:
        raise InputError(f"{options.paths[0]}: holds {len(source.folders):,} skills; name one")
    (skill,), design, programs = await prepare(options, models, on_event)
    if skill.problem or not (skill.plan and skill.suite):
        assert skill.problem
        is_bad_input = skill.problem.reason in (Reason.INVALID_INPUT, Reason.NOTHING_TO_GRADE)
        raise Refusal(skill.problem) if is_bad_input else StudyStopped(skill.problem)
    plan, reader, neighbours = skill.plan, CatalogReader(), Catalog()
    require_improvable(plan, skill.suite, settings)
    plans = [plan]
    if routes_neighbours(plan, settings):
        neighbours = await in_thread(_neighbours, options, reader, skill.folder, skill.suite)
        programs = programs or (await programs_of(design, options, on_event))[1]
        sample = Setting([], neighbours.prompts[:1])
        plans.append(routing_plan(design, source.provenance(skill.folder), sample, DEFAULT_CALLS_TO_CHOOSE)[0])
    store = await open_store(options.store)
    async with services_for(store, options, plans, models, programs, on_event, settings.proposer) as services:
        pinned = services.sandbox.pinned(RunRequest(plan, []))
        async with leased(store, subjects := lease_subjects(pinned.plan), lambda: on_event(WAITING)):
            (classed,) = (await CommandClassifier(store, services.gateway, options, on_event).classify([pinned])).plans
        if isinstance(classed, Problem):
            raise StudyStopped(classed)
        await write_archives(store, [*skill.suite.trees.values(), *reader.inputs.values()])
        policy = options.read_policy(ValidationPolicy)
        request = ImprovementRequest(plan=classed, neighbours=neighbours, settings=settings, validation=policy)
        improvement = await run_study(
            services,
            options,
            request.id,
            subjects,
            lambda measurer: improve(request, measurer, LocalChecker(), services.gateway.complete),
            opening_usd=sum(cost.usage.cost_usd or 0 for cost in classed.classification_costs),
        )
    if options.apply and improvement.is_proven:
        _apply(improvement, skill.folder, skill.suite)  # In a thread, Ctrl-C could leave half of the files changed.
    return improvement


def _settings_and_models(options: ImproveOptions) -> tuple[ImproveSpec, Mapping[str, Model]]:
    if options.margin and not options.trim:
        raise InputError("--margin: is only for --trim")
    if options.proposer_model and options.trim:
        raise InputError("--proposer-model: --trim proposes nothing")
    agent_models, judges = agent_models_and_judges(options)
    proposer = None if options.trim else options.proposer_model or next(iter(judges), None)
    given = {"margin": options.margin and options.margin / 100, "rounds": options.rounds, "pairs": options.pairs}
    settings = ImproveSpec.model_validate(
        {"proposer": proposer, "trim": options.trim} | {k: v for k, v in given.items() if v}
    )
    # The proposer is set up and priced as a judge is.
    others = dict.fromkeys(filter(None, [*with_user_model(options, judges), proposer]))
    return settings, models_from(options, agent_models, list(others))


def _neighbours(options: ImproveOptions, reader: CatalogReader, folder: Path, suite: Suite) -> Catalog:
    """Those of the catalog, or else the skills in the folders beside the skill's own."""
    paths = (options.catalog,) if options.catalog else tuple(skills_beside(folder.resolve()))
    return read_neighbours(reader, folder, suite, LocalSource(paths, (), options.store).skills())


def _apply(improvement: Improvement, folder: Path, suite: Suite) -> None:
    """It changes nothing if a file was edited meanwhile, or lies elsewhere and may be another skill's too."""
    paths = {folder.resolve() / name: name for name in improvement.files}
    for path, name in paths.items():
        if path.resolve() != path:
            raise Blocked(f"{printable(path)} is reached by a link, so nothing was applied; the patch is stored")
        if not path.is_file() or path.read_bytes() != suite.skill.tree.files[name].data:
            raise Blocked(f"{printable(path)} has changed meanwhile, so nothing was applied; the patch is stored")
    for path, name in paths.items():
        if (text := improvement.files[name]) is None:
            path.unlink()
        else:
            with atomic_write(path) as partial:
                partial.write_bytes(text.encode())
                partial.chmod(path.stat().st_mode)
