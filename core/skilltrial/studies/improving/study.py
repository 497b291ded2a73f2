"""`improve`: a search for a better or shorter version, and then the one measurement that counts."""

from collections.abc import Sequence
from datetime import UTC, datetime

from skilltrial.errors import InputError
from skilltrial.evaluation.inspection import Checker
from skilltrial.evaluation.planning import Provenance
from skilltrial.grading.given import read_archive
from skilltrial.grading.json_calls import Complete
from skilltrial.model.cases import MANIFEST
from skilltrial.model.findings import ValidationPolicy
from skilltrial.model.plan import Plan
from skilltrial.model.studies import DEFAULT_CALLS_TO_CHOOSE, ImproveSpec
from skilltrial.scoring.results import Result
from skilltrial.store import layout
from skilltrial.studies.improving.comparisons import Comparisons
from skilltrial.studies.improving.guards import AnswerGuard, Guard, NeighbourGuard, ValidationGuard
from skilltrial.studies.improving.proposer import ModelProposer, Proposer
from skilltrial.studies.improving.results import Improvement, Outcome, Splits
from skilltrial.studies.improving.search import Search
from skilltrial.studies.improving.splits import splits_of
from skilltrial.studies.improving.versions import Version, patch_of
from skilltrial.studies.measurer import Measurer
from skilltrial.studies.routing.catalog import Catalog
from skilltrial.studies.routing.trials import Router, chooses_skills
from skilltrial.studies.stored import improvements_of, save_if_new
from skilltrial.suite import Suite
from skilltrial.util.retry import retry
from skilltrial.util.schema import Record, fingerprint

DEFAULT_EDITS, DEFAULT_REMOVALS = 4, 20
NO_NEIGHBOURS = "no other skill with prompts was found, so nothing shows whether a new description takes theirs"


class ImprovementRequest(Record):
    plan: Plan  # Its checks have their classes, and its files are in the store.
    neighbours: Catalog  # The skill itself is among them.
    settings: ImproveSpec  # Unless it trims, it names the proposer.
    validation: ValidationPolicy

    @property
    def id(self) -> str:
        """The number of rounds is left out, so that a search with more goes on from the stored proposals."""
        plan, settings = self.plan, self.settings.with_changes(rounds=None)
        cells = [[cell.case.id, cell.id, cell.grader] for cell in plan.cells]
        return fingerprint(plan.skill.digest, cells, settings, self.neighbours.skills_as_written, self.validation)

    @property
    def rounds(self) -> int:
        return self.settings.rounds or (DEFAULT_REMOVALS if self.settings.trim else DEFAULT_EDITS)

    @property
    def source(self) -> Provenance:
        plan = self.plan
        return Provenance(layout.tenant_of(plan.folder or ""), plan.origin, plan.place or "", plan.commit)


def require_improvable(plan: Plan, suite: Suite, settings: ImproveSpec) -> None:
    """Call it before anything is paid for."""
    if len(plan.design.agents) > 1:
        raise InputError("a skill is improved for one agent and model at a time")
    if plan.skill.members is not None:
        raise InputError(f"{plan.origin}: is a task or a plugin; name one skill")
    if plan.skill.manifest_name != MANIFEST:
        raise InputError(f"{plan.origin}: rename {plan.skill.manifest_name} to {MANIFEST} first, or no agent finds it")
    if b"\n" not in (manifest := suite.skill.tree.files[MANIFEST].data) and b"\r" in manifest:
        raise InputError(f"{plan.origin}: the lines of {MANIFEST} end in CR alone, which no patch takes; use LF")
    if not (settings.trim or settings.proposer):
        raise InputError("name a model that proposes edits; the embedded one is too weak. Trimming needs none")
    splits_of(plan, settings.trim)


def routes_neighbours(plan: Plan, settings: ImproveSpec) -> bool:
    return not settings.trim and chooses_skills(plan.design.agents[0].name)


async def improve(
    request: ImprovementRequest,
    measurer: Measurer,
    checker: Checker,
    complete: Complete,
    resource: str | None = None,
) -> Improvement:
    """Raises StudyStopped."""
    plan, store, settings = request.plan, measurer.store, request.settings
    original = Version(plan.skill, await retry(lambda: read_archive(store, plan.skill.digest)))
    splits = splits_of(plan, settings.trim)
    guards: list[Guard] = [
        AnswerGuard(original, [case for case in plan.cases if case.id in splits.training]),
        ValidationGuard(original, checker, request.validation),
    ]
    if routes_neighbours(plan, settings):
        router = Router(measurer, plan.design, request.source, DEFAULT_CALLS_TO_CHOOSE)
        guards.append(NeighbourGuard(original, request.neighbours, router))
    proposer = None if settings.trim else ModelProposer(measurer, complete, settings.proposer or "", request.id)
    earlier = await retry(lambda: improvements_of(store, request.source.tenant, plan.skill.name))
    improvement = await search_and_score(request, original, measurer, guards, proposer, earlier)
    for classing in plan.classification_costs:
        measurer.costs.add_calls(classing.usage)
    cost = await retry(measurer.costs.dollars)
    folder = layout.improvements_folder(request.source.tenant, plan.skill.name)
    return await save_if_new(store, folder, improvement.with_changes(cost_usd=cost, resource=resource))


async def search_and_score(
    request: ImprovementRequest,
    original: Version,
    measurer: Measurer,
    guards: Sequence[Guard],
    proposer: Proposer | None,
    earlier: Sequence[Improvement] = (),
) -> Improvement:
    """Without a proposer, it trims. `earlier` holds the skill's stored improvements."""
    plan, settings = request.plan, request.settings
    splits, comparisons = splits_of(plan, settings.trim), Comparisons(plan, measurer)
    search = Search(original, splits, comparisons, guards, measurer.note)
    if proposer:
        counts = (len(splits.training), len(splits.validation), len(splits.sealed))
        measurer.note("Cases: {} for training, {} for validation, {} sealed.".format(*counts))
        await search.try_edits(proposer, request.rounds)
    else:
        await search.try_removals(settings.margin, request.rounds)
    improvement = _unscored(request, original, splits, search)
    if not improvement.files:
        return improvement
    measurer.note(f"Scoring the patch on {len(splits.sealed):,} cases.")
    look = _look(improvement, earlier)
    run = await comparisons.sealed(search.best, original, splits.sealed, settings.pairs, look)
    return _scored(improvement, run.results[0])


def _unscored(request: ImprovementRequest, original: Version, splits: Splits, search: Search) -> Improvement:
    plan, trims, changes = request.plan, request.settings.trim, search.best.changes_from(original)
    if search.rounds:
        cause = "no change was kept"
    else:
        cause = "it has no part that is worth removing" if trims else "no trial of the training cases fell short"
    has_new_description = search.best.pinned.description != plan.skill.description
    is_alone = not any(set(prompt.wanted) - {plan.skill.name} for prompt in request.neighbours.prompts)
    return Improvement(
        id=request.id,
        skill=plan.skill.name,
        agent=plan.design.agents[0].name,
        model=plan.design.agents[0].model,
        origin=plan.origin,
        digest=plan.skill.digest,
        made_at=datetime.now(UTC),
        outcome="unchanged",
        cause=cause,
        margin=request.settings.margin if trims else None,
        splits=splits,
        rounds=search.rounds,
        files=changes,
        patch=patch_of(original, changes) or None,
        characters_saved=sum(len(original.text(path)) - len(text or "") for path, text in changes.items()),
        synthetic=plan.design.synthetic,
        problems=[*([NO_NEIGHBOURS] if has_new_description and is_alone else []), *plan.problems],
    )


def _look(improvement: Improvement, earlier: Sequence[Improvement]) -> int:
    """Each further patch that is scored on the same cases gives luck another chance, so it meets a stricter level."""

    def subject(each: Improvement) -> tuple[object, ...]:
        return each.digest, each.agent, each.model, each.margin is None

    sealed = set(improvement.splits.sealed)
    scored = [e for e in earlier if e.pairs and subject(e) == subject(improvement) and sealed & set(e.splits.sealed)]
    repeated = [each.look for each in scored if (each.id, each.patch) == (improvement.id, improvement.patch)]
    return repeated[0] if repeated else 1 + max((each.look for each in scored), default=0)


def _scored(improvement: Improvement, result: Result) -> Improvement:
    outcome: Outcome = "unproven"
    if improvement.margin is None:
        cause = "the sealed cases do not show that the patch is better"
        if result.verdict == "helps":
            outcome, cause = "improved", "the patch is better on the sealed cases"
    else:
        points = f"{100 * improvement.margin:g} points"
        cause = f"fresh trials do not show that the score holds within {points}"
        is_sound = not (result.caveat or result.lost.with_ or result.lost.without)
        if is_sound and result.lift.low is not None and result.lift.low > -improvement.margin:
            outcome, cause = "trimmed", f"the score holds within {points} in fresh trials"
    figures: dict[str, object] = {
        "gain": result.lift,
        "score": result.score,
        "pairs": result.pairs,
        "look": result.look,
    }
    if details := result.details:
        tokens = details.dimensions.efficiency.tokens
        saved = None if tokens.with_ is None or tokens.without is None else round(tokens.without - tokens.with_, 1)
        figures |= {"gain_on_similar_tasks": details.lift_on_similar_tasks, "tokens": tokens, "tokens_saved": saved}
    problems = [*filter(None, [result.caveat]), *result.problems, *improvement.problems]
    return improvement.with_changes(outcome=outcome, cause=cause, problems=problems, **figures)
