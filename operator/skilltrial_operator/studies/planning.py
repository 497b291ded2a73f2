"""From a manifest to a study's request. It is made once, and a restart reads it back."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.evaluation.catalog import read_catalog
from skilltrial.evaluation.inspection import Inspection
from skilltrial.model.plan import Plan
from skilltrial.model.specs import EvaluationSpec
from skilltrial.store.records import write_archives
from skilltrial.studies.improving.neighbours import read_neighbours, skills_beside
from skilltrial.studies.improving.study import ImprovementRequest, require_improvable, routes_neighbours
from skilltrial.studies.routing.catalog import Catalog, CatalogReader
from skilltrial.studies.routing.study import RoutingRequest
from skilltrial.suite import Suite
from skilltrial_operator.builds.case_images import ImagesAwaited
from skilltrial_operator.context import Context
from skilltrial_operator.evaluation.designs import Granted
from skilltrial_operator.evaluation.planning import planned_skill
from skilltrial_operator.reconciling.access import judges_of
from skilltrial_operator.sources.checkout import Checkout
from skilltrial_operator.sweep.planning import selected_folders


async def routing_request(context: Context, namespace: str, spec: SweepSpec, granted: Granted) -> RoutingRequest:
    assert spec.route
    planner, reader = context.planner, CatalogReader()
    design, older = await planner.designer.design(granted), await planner.older_versions(spec.baseline, namespace)
    async with planner.sources.fetched(spec.source, namespace, spec.template.datasets) as source:
        folders = selected_folders(spec, source.folder, await asyncio.to_thread(source.subject_folders))
        catalog = await asyncio.to_thread(reader.read, read_catalog(source, folders))
        request = RoutingRequest.of(catalog, design, source.provenance(source.folder), spec.route, older)
    await write_archives(context.store, reader.inputs.values())
    return request


async def improvement_request(
    context: Context,
    namespace: str,
    home: str,
    spec: EvaluationSpec,
    granted: Granted,
    classified: Callable[[Plan], Awaitable[Plan]],
) -> ImprovementRequest:
    assert spec.improve
    planner, reader, neighbours = context.planner, CatalogReader(), Catalog()
    proposer = None if spec.improve.trim else spec.improve.proposer or next(iter(judges_of(spec)), None)
    settings, design = spec.improve.with_changes(proposer=proposer), await planner.designer.design(granted)
    beside = await planner.installed(spec.catalog, namespace)
    async with planner.sources.fetched(spec.skill, namespace, spec.datasets) as source:
        skill = await asyncio.to_thread(planned_skill, source, design, None, beside)
        assert skill.plan and skill.suite
        require_improvable(skill.plan, skill.suite, settings)
        inspection = Inspection(planner.checker, source, spec.validation, spec.deduplication)
        await inspection.add(skill.folder, skill.suite)
        if routes_neighbours(skill.plan, settings) and not spec.catalog:
            neighbours = await asyncio.to_thread(_neighbours, reader, skill.suite, source, _beside(source))
    if routes_neighbours(skill.plan, settings) and spec.catalog:
        async with planner.sources.fetched(spec.catalog, namespace) as source:
            folders = await asyncio.to_thread(source.subject_folders)
            neighbours = await asyncio.to_thread(_neighbours, reader, skill.suite, source, folders)
    checks_keys = await planner.checker.keep(home, await inspection.finish())
    await planner.checker.stages(checks_keys.get(skill.folder), spec)
    await write_archives(context.store, reader.inputs.values())
    plan = await _with_images(context, await planner.fitted(skill.plan, skill.suite, granted), namespace, granted)
    return ImprovementRequest(
        plan=await classified(plan), neighbours=neighbours, settings=settings, validation=spec.validation
    )


def _beside(source: Checkout) -> list[Path]:
    return [] if source.folder == source.root else skills_beside(source.folder)


def _neighbours(reader: CatalogReader, suite: Suite, source: Checkout, folders: list[Path]) -> Catalog:
    return read_neighbours(reader, source.folder, suite, read_catalog(source, folders))


async def _with_images(context: Context, plan: Plan, namespace: str, granted: Granted) -> Plan:
    while True:
        try:
            return await context.planner.images.pinned(plan, namespace, granted.profile)
        except ImagesAwaited as images:
            await images.wait(lambda _reason: None)
