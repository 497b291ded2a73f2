"""From a manifest to a stored run. The plan is made once, and a restart reads it back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skilltrial.errors import Blocked, InputError
from skilltrial.evaluation import format_v1, history
from skilltrial.evaluation.catalog import Installed, OlderVersions, SkillInput, dataset_names, plan_catalog
from skilltrial.evaluation.designs import design_v1
from skilltrial.evaluation.gate import Retest
from skilltrial.evaluation.inspection import Inspection
from skilltrial.evaluation.loading import StoredRun
from skilltrial.evaluation.members import own_run, runs_named
from skilltrial.evaluation.package_images import with_package_image
from skilltrial.evaluation.regrade import plan_regrade
from skilltrial.evaluation.starting import RunRequest, resume_run, start_run
from skilltrial.model.design import Design
from skilltrial.model.phases import Refusal
from skilltrial.model.plan import Plan
from skilltrial.model.specs import EvaluationSpec, SkillSource
from skilltrial.model.sweep_plan import Member
from skilltrial.ports import Store
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef
from skilltrial.store.records import read_plan, write_archives
from skilltrial.suite import Suite
from skilltrial_operator.builds.case_images import CaseImages
from skilltrial_operator.evaluation.designs import Designer, Granted
from skilltrial_operator.reconciling.access import within_profile
from skilltrial_operator.sources.checking import RayChecker
from skilltrial_operator.sources.checkout import Checkout
from skilltrial_operator.sources.fetching import Sources

NOTHING_TO_REGRADE = "spec.reuse: no stored pair has these cases, agents, models, limits and version of the skill"


class Address(NamedTuple):
    """Names an evaluation's place in the store."""

    namespace: str
    name: str
    uid: str  # A later run adds its number. A sweep's evaluation has its sweep's uid and run instead.

    @property
    def home(self) -> str:
        return f"{layout.resource_homes(self.namespace, self.name)[0]}/{self.uid}"


class Planner:
    def __init__(
        self, store: Store, designer: Designer, sources: Sources, checker: RayChecker, images: CaseImages
    ) -> None:
        self._store, self.designer, self.sources, self.checker, self.images = store, designer, sources, checker, images

    async def load(
        self,
        address: Address,
        spec: EvaluationSpec,
        granted: Granted,
        member: Member | None,
        retry_lost: bool,
        classified: Callable[[Plan], Awaitable[Plan]],
        retests: Sequence[Retest],
    ) -> tuple[StoredRun, list[str]]:
        """The run, and if it is new the changes that kept stored trials from being used."""
        if ref := await own_run(self._store, *address):
            granted.require_as_pinned(ref.plan)
            return await resume_run(self._store, ref, spec.evidence or 0, retry_lost, retests), []
        if member:
            request = await self._request(address, spec, granted, await self._plan_of_member(address, member, granted))
        else:
            request = await self._request_of_manifest(address, spec, granted)
        plan = await classified(await self.images.pinned(request.plan, address.namespace, granted.profile))
        started = await start_run(self._store, replace(request, plan=plan, retry_lost=retry_lost))
        if not started.stored.progress.planned:
            raise InputError(NOTHING_TO_REGRADE)
        return started.stored, started.changes

    async def fitted(self, plan: Plan, suite: Suite, granted: Granted) -> Plan:
        """What the profile lets it run. Its files are stored, because a restart finds only what a plan names."""
        plan = within_profile(plan, granted.profile)
        if granted.profile.registry and not plan.design.image:  # An image that the manifest names is used as it is.
            plan = with_package_image(plan, suite)
        await write_archives(self._store, suite.trees.values())
        await self.images.keep_contexts(plan, suite.contexts, granted.profile)
        return plan

    async def older_versions(self, baseline: SkillSource | None, namespace: str) -> OlderVersions | None:
        if baseline is None:
            return None
        async with self.sources.fetched(baseline, namespace) as source:
            return await asyncio.to_thread(source.older_versions)

    async def installed(self, catalog: SkillSource | None, namespace: str) -> Installed | None:
        if catalog is None:
            return None
        async with self.sources.fetched(catalog, namespace) as source:
            return await asyncio.to_thread(source.installed)

    async def _plan_of_member(self, address: Address, member: Member, granted: Granted) -> Plan:
        assert member.plan_key
        if (plan := await read_plan(self._store, member.plan_key)) is None:
            raise Blocked(f"the store has lost {member.plan_key}")
        granted.require_as_pinned(plan)
        await self.checker.stages(member.checks_key, granted.method)
        if plan.format == 1:  # Its sweep was planned before an upgrade, and it has run no trial.
            design, folder = await self.designer.design(granted), layout.trial_folder(address.namespace, plan.skill)
            plan = plan.with_changes(format=2, key_version=2, digest_v1=None, design=design, folder=folder)
        return plan.with_changes(checks_key=member.checks_key)

    async def _request_of_manifest(self, address: Address, spec: EvaluationSpec, granted: Granted) -> RunRequest:
        reuse, namespace = spec.reuse, address.namespace
        earlier = await runs_named(self._store, namespace, reuse.evaluation) if reuse else []
        if reuse and not earlier:
            raise InputError(f"spec.reuse: the store holds no evaluation {reuse.evaluation!r} of {namespace}")
        is_regrade = reuse is not None and reuse.trials == "all"
        design = granted.design if is_regrade else await self.designer.design(granted)
        design = design.with_changes(reuse=reuse and reuse.trials)
        older = await self.older_versions(spec.baseline, namespace)
        beside = await self.installed(spec.catalog, namespace)
        async with self.sources.fetched(spec.skill, namespace, spec.datasets) as source:
            skill = await asyncio.to_thread(planned_skill, source, design, older, beside)
            assert skill.suite
            assert skill.plan
            inspection = Inspection(self.checker, source, spec.validation, spec.deduplication)
            await inspection.add(skill.folder, skill.suite)
            plan = _as_regrade(source, skill, earlier, granted) if is_regrade else skill.plan
        checks_keys: dict[Path, str] = await self.checker.keep(address.home, await inspection.finish())
        plan = plan.with_changes(checks_key=checks_keys.get(skill.folder))
        await self.checker.stages(plan.checks_key, spec)
        request = await self._request(address, spec, granted, await self.fitted(plan, skill.suite, granted))
        return replace(request, baseline_sources=[RunEntry.of(ref, ref.plan.made_at) for ref in earlier])

    async def _request(self, address: Address, spec: EvaluationSpec, granted: Granted, plan: Plan) -> RunRequest:
        store, namespace = self._store, address.namespace
        entries = history.merged(
            await history.runs_of(store, namespace, plan.skill.name),
            await format_v1.cluster_runs(store, namespace, plan.skill.digest, granted.conditions_v1),
        )
        released = None if plan.is_regrade else design_v1(plan.design, granted.models)
        return RunRequest(plan, entries, released, home=address.home, fresh=spec.fresh, evidence=spec.evidence or 0)


def planned_skill(
    source: Checkout, design: Design, older: OlderVersions | None, beside: Installed | None
) -> SkillInput:
    (skill,) = plan_catalog(source, [source.folder], design, older, beside)
    if skill.problem:
        raise Refusal(skill.problem)
    return skill


def _as_regrade(source: Checkout, skill: SkillInput, earlier: list[RunRef], granted: Granted) -> Plan:
    """No agent runs, so what the agents ran on may since have been upgraded or redefined."""
    assert skill.suite
    assert skill.plan
    asked = skill.plan
    for old in earlier:
        ran = old.plan
        agents = [agent for agent in asked.design.agents if agent in ran.design.agents]
        if agents and (ran.skill, ran.baseline, ran.design.limits) == (
            asked.skill,
            asked.baseline,
            asked.design.limits,
        ):
            judges = {name: granted.models[name] for name in asked.design.judges}
            conditions = granted.conditions_with_images_of(ran.design)
            datasets = dataset_names(source, skill)
            plan = plan_regrade(old, agents, skill.suite, datasets, judges, granted.servers, conditions)
            design = plan.design.with_changes(grader_hosts=asked.design.grader_hosts)
            return plan.with_changes(design=design, origin=asked.origin, place=asked.place, commit=asked.commit)
    raise InputError(NOTHING_TO_REGRADE)
