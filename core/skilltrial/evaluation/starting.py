"""Turns a plan into a run: finds what the store holds for it, pins it, and lists it in the index."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from skilltrial.evaluation import history
from skilltrial.evaluation.adoption import Adopted, adopt_trials
from skilltrial.evaluation.baselines import copy_baselines
from skilltrial.evaluation.changes import changes_between
from skilltrial.evaluation.gate import Retest
from skilltrial.evaluation.loading import Purpose, StoredRun, load_run
from skilltrial.evaluation.results import results_of_stored
from skilltrial.evaluation.sampling import begin_fresh_sample, with_samples, with_stored_pairs
from skilltrial.evaluation.states import RunState
from skilltrial.model.agents import JUDGE_VERSION
from skilltrial.model.design import Design, Sampling
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.stopping import ENOUGH_EVIDENCE
from skilltrial.store import layout
from skilltrial.store.index import RunEntry, RunRef, add_to_index
from skilltrial.store.records import read_newest, read_plan, write_archives, write_record
from skilltrial.suite.files import Tree
from skilltrial.util.schema import fingerprint


@dataclass(frozen=True)
class RunRequest:
    plan: Plan
    history: list[RunEntry]  # These are the runs of every skill of this name.
    design_v1: Design | None = None  # Format 1 would have pinned this design. A regrade needs none.
    trees: Collection[Tree] = ()  # These files are stored if a trial needs them.
    home: str | None = None  # A resource has a folder of its own, for its plan and its state.
    baseline_sources: Sequence[RunEntry] | None = None  # By default, baselines come from any run in the history.
    fresh: bool = False
    retry_lost: bool = False
    evidence: float = 0


@dataclass(frozen=True)
class StartedRun:
    stored: StoredRun
    history: list[RunEntry]  # These are the runs of this very skill, with this one first.
    changes: list[str] = field(default_factory=list)  # Because of these, stored trials could not be used.
    adopted: int = 0  # So many trials were taken over from format 1.


async def start_run(store: Store, request: RunRequest) -> StartedRun:
    assert not request.plan.classifier, "a usage check that has no class yet would count in the lift"
    plan, adopted, stored_keys = request.plan, Adopted(), None
    earlier = [entry for entry in request.history if history.is_at(entry, plan.place, plan.origin)]
    if not plan.is_regrade:
        plan, adopted, stored_keys = await _fit_to_store(store, request)
    ref = await _pin(store, plan, request.home, stored_keys or ())
    purpose: Purpose = "retry-lost" if request.retry_lost else "resume"
    stored = await load_run(store, ref, purpose, request.evidence, stored_keys if request.home is None else None)
    changes = []
    if stored.progress.queued:
        await write_archives(store, request.trees)
        changes = [*adopted.changes, *await _changes(store, plan, earlier)]
    # A command that only repeats the last one adds nothing. A resource with work to do is listed for its own cost.
    last = next(iter(earlier), None)
    is_free_repeat = last and request.home and last.plan_digest == plan.digest and not stored.progress.queued
    if not (is_free_repeat or (last and last.plan_key == ref.plan_key)):
        earlier = history.merged([await add_to_index(store, ref, request.history, request.fresh)], earlier)
    return StartedRun(stored, earlier, changes, adopted.executions)


async def resume_run(
    store: Store, ref: RunRef, evidence: float, retry_lost: bool, retests: Sequence[Retest]
) -> StoredRun:
    """Loads the run that a resource has pinned. It is graded anew if an upgrade has changed how trials are graded."""
    if ref.plan.design.judge_version != JUDGE_VERSION:
        design = ref.plan.design.with_changes(judge_version=JUDGE_VERSION)
        key = layout.numbered(layout.repinned_prefix(ref.home), JUDGE_VERSION)
        plan = ref.plan.with_changes(format=2, digest_v1=None, design=design)
        ref = RunRef(key, await write_record(store, key, plan))
    stored = await load_run(store, ref, "retry-lost" if retry_lost else "resume", evidence, retests=retests)
    if stored.progress.queued:  # It may have begun under format 1, or have been cut off before it was listed.
        entries = await history.runs_of(store, layout.tenant_of(ref.trials.folder), ref.plan.skill.name)
        if all(entry.id != ref.id for entry in entries):
            await add_to_index(store, ref, entries)
    return stored


async def resumable_fresh_runs(store: Store, requests: Iterable[RunRequest]) -> set[str]:
    """The digests of the plans that an interrupted request for fresh trials has begun. It resumes with those."""
    begun, is_interrupted = set(), False
    for request in requests:
        plan = request.plan
        last = next((entry for entry in request.history if history.is_at(entry, plan.place, plan.origin)), None)
        is_fresh = last and last.is_fresh and last.skill_digest == plan.skill.digest
        ref = await last.ref(store) if last and is_fresh else None
        if ref and ref.plan.with_changes(samples={}).digest == plan.digest:
            begun.add(plan.digest)
            is_interrupted |= results_of_stored(await load_run(store, ref)).phase in ("Unfinished", "Capped")
    return begun if is_interrupted else set()


def lease_subjects(plan: Plan) -> set[str]:
    """Two commands that share none of these share no trial."""
    models = plan.design.provider_name
    return {fingerprint(plan.skill.digest, agent.name, models(agent.model))[:12] for agent in plan.design.agents}


async def _fit_to_store(store: Store, request: RunRequest) -> tuple[Plan, Adopted, set[str]]:
    """The plan to run, what was adopted for it, and the keys of its folder."""
    plan = request.plan
    assert plan.folder and request.design_v1
    if request.fresh:
        await begin_fresh_sample(store, plan)
    folder, adopted = plan.folder, Adopted()
    stored_keys = set(await store.keys(folder))
    plan = await with_samples(store, plan, stored_keys)
    same_version = [entry for entry in request.history if entry.folder == folder]
    series = {agent: plan.series(agent) for agent in plan.design.agents}
    is_known = all(_last_on_series(same_version, [own], agent) for agent, own in series.items())
    if not is_known:
        adopted = await adopt_trials(store, plan, request.design_v1, request.history)
    if plan.reuses_baselines:
        sources = request.history if request.baseline_sources is None else list(request.baseline_sources)
        await copy_baselines(store, plan, request.design_v1, sources)
    if adopted.series or plan.reuses_baselines:
        stored_keys = set(await store.keys(folder))

    samplings: dict[Agent, Sampling] = {}
    evidence = 0.0
    candidates = [entry for entry in request.history if entry.skill_digest == plan.skill.digest]
    for agent in plan.design.agents:
        if found := _last_on_series(candidates, [series[agent], *adopted.series], agent):
            entry, samplings[agent] = found
            if samplings[agent].stops_early:
                evidence = max(evidence, await _evidence_asked_of(store, entry))
    looks = {part.sampling.agent: part.sampling.look for entry in reversed(candidates) for part in entry.agents}
    if evidence > ENOUGH_EVIDENCE:
        plan = plan.with_changes(evidence=evidence)
    return await with_stored_pairs(store, plan, stored_keys, samplings, looks), adopted, stored_keys


def _last_on_series(entries: list[RunEntry], series: list[str], agent: Agent) -> tuple[RunEntry, Sampling] | None:
    """The newest run that drew on the same trials, with its sampling. It may have known the model by another name."""
    for entry in entries:
        for part in entry.agents:
            if part.series == series[0] or (part.series in series and part.sampling.agent == agent):
                return entry, part.sampling.with_changes(agent=agent)
    return None


async def _evidence_asked_of(store: Store, entry: RunEntry) -> float:
    if entry.key_version == 1 and (ref := await entry.ref(store)):
        return (await load_run(store, ref)).progress.evidence
    home = layout.home_of(entry.plan_key)
    keys = await store.keys(layout.states_folder(home))
    state = await read_newest(store, layout.state_prefix(home, entry.plan_digest), keys, RunState)
    return (state.evidence or 0) if state else 0


async def _pin(store: Store, plan: Plan, home: str | None, stored_keys: Collection[str]) -> RunRef:
    """A resource keeps the first plan that it pins. On a laptop, a plan is stored once for all that repeat it."""
    if home:
        return RunRef(key := layout.plan_key(home), await write_record(store, key, plan))
    assert plan.folder
    key = layout.plan_key(plan.folder, f"{plan.digest}-{fingerprint(plan.problems, plan.place)[:8]}")
    if key not in stored_keys or await read_plan(store, key) is None:
        await write_record(store, key, plan)
    return RunRef(key, plan)


async def _changes(store: Store, plan: Plan, earlier: list[RunEntry]) -> list[str]:
    last = next((entry for entry in earlier if any(map(entry.part, plan.design.agents))), None)
    ref = await last.ref(store) if last and last.plan_digest != plan.digest else None
    return await changes_between(store, ref.plan, plan) if ref else []
