"""One run of a sweep: fetches its source once, plans every skill, and pins the list."""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from skilltrial.cluster.kinds import API_VERSION, EVALUATION, SWEEP_NAME, SWEEP_RUN, SWEEP_UID, as_label
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.errors import InputError, printable
from skilltrial.evaluation.catalog import plan_catalog
from skilltrial.evaluation.inspection import Inspection
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.specs import SkillSource
from skilltrial.model.sweep_plan import Member, SweepPlan
from skilltrial.store import layout
from skilltrial.store.records import read_record, write_record
from skilltrial.util.schema import fingerprint
from skilltrial_operator.context import Context
from skilltrial_operator.kube.api import Identity
from skilltrial_operator.reconciling.conditions import MAX_CHARACTERS

MAX_SKILLS = 10_000


def home_of(sweep: Identity, run: int) -> str:
    return layout.sweep_home(sweep.namespace, sweep.name, sweep.uid, run)


async def pinned_plan(context: Context, sweep: Identity, spec: SweepSpec, run: int) -> SweepPlan:
    store, key = context.store, layout.sweep_plan_key(home_of(sweep, run))
    pinned = await read_record(store, key, SweepPlan)
    return pinned or await write_record(store, key, await _plan(context, sweep, spec, home_of(sweep, run)))


async def _plan(context: Context, sweep: Identity, spec: SweepSpec, home: str) -> SweepPlan:
    store, planner, method = context.store, context.planner, spec.template
    granted = await planner.designer.granted(sweep.namespace, method)
    design = await planner.designer.design(granted)
    older = await planner.older_versions(spec.baseline, sweep.namespace)
    beside = await planner.installed(method.catalog, sweep.namespace)
    members: dict[Path, tuple[str, Member]] = {}
    models: set[str] = set()
    async with planner.sources.fetched(spec.source, sweep.namespace, method.datasets) as source:
        inspection = Inspection(planner.checker, source, method.validation, method.deduplication)
        paths = selected_folders(spec, source.folder, await asyncio.to_thread(source.subject_folders))
        skills = plan_catalog(source, list(paths), design, older, beside)
        while skill := await asyncio.to_thread(next, skills, None):
            path, is_ours, plan, suite = paths[skill.folder], spec.shard.holds(skill.name), skill.plan, skill.suite
            name = _evaluation_name(sweep, skill.name, path)
            problem = skill.problem
            if is_ours and plan and suite and not (problem or skill.is_copy):
                try:
                    plan = await planner.fitted(plan, suite, granted)
                except InputError as error:
                    problem = Problem(reason=Reason.INVALID_INPUT, message=str(error))
            if problem and is_ours:
                message = problem.message[:MAX_CHARACTERS]
                members[skill.folder] = name, Member(path=path, problem=message, reason=problem.reason)
            if problem or skill.is_copy or not (plan and suite):
                continue
            await inspection.add(skill.folder, suite, is_ours)
            if is_ours:
                models.update(plan.models_in_use)
                await write_record(store, plan_key := layout.plan_key(home, plan.digest), plan)
                members[skill.folder] = name, Member(path=path, plan_key=plan_key, trials=plan.trial_count)
    checks_keys = await planner.checker.keep(home, await inspection.finish())
    return SweepPlan(
        origin=source.origin,
        commit=source.commit,
        made_at=datetime.now(UTC),
        models=sorted(models),
        members={name: member.with_changes(checks_key=checks_keys.get(f)) for f, (name, member) in members.items()},
    )


def evaluation_manifest(sweep: Identity, spec: SweepSpec, run: int, plan: SweepPlan, name: str) -> Json:
    owner = {"apiVersion": API_VERSION, "kind": sweep.kind.name, "name": sweep.name, "uid": sweep.uid}
    skill = _narrowed(spec.source, plan.members[name].path, plan.commit)
    return {
        "apiVersion": API_VERSION,
        "kind": EVALUATION.name,
        "metadata": {
            "name": name,
            "labels": {SWEEP_NAME: as_label(sweep.name), SWEEP_UID: sweep.uid, SWEEP_RUN: str(run)},
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": spec.template.model_dump(mode="json", exclude_none=True) | {"skill": skill},
    }


def selected_folders(spec: SweepSpec, top: Path, folders: list[Path]) -> dict[Path, str]:
    """Each folder that the globs select, with its path in the source."""
    top = top.parent if top.is_file() else top
    paths = {folder: printable(folder.relative_to(top).as_posix()) for folder in folders}
    selected = {folder: path for folder, path in paths.items() if spec.selects(PurePosixPath(path))}
    if not selected:
        example = next(iter(paths.values()))
        raise InputError(f"include, exclude: leave none of the {len(paths)} skills, such as {example}")
    if len(selected) > MAX_SKILLS:
        raise InputError(f"the source holds {len(selected):,} skills, and the limit is {MAX_SKILLS:,}: use `include`")
    return selected


def _evaluation_name(sweep: Identity, skill: str, path: str) -> str:
    words = re.findall(r"[a-z0-9]+", f"{sweep.name[:100]} {skill[:64]}".lower())
    return "-".join([*words, fingerprint(sweep.uid, path)[:8]])


def _narrowed(source: SkillSource, path: str, commit: str | None) -> Json:
    ((kind, fields),) = source.model_dump(mode="json", exclude_none=True).items()
    if "path" in fields:
        fields["path"] = str(PurePosixPath(fields["path"], path))
    elif "url" in fields and path != ".":
        fields["url"] = f"{fields['url'].rstrip('/')}/{path}"
    return {kind: fields | ({"ref": commit} if commit else {})}
