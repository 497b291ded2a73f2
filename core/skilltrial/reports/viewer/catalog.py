"""The page's first document, with a row for each result, and a skill's rows over its revisions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.outcomes import NO_AGENT
from skilltrial.model.specs import Agent
from skilltrial.reports import task_wording
from skilltrial.reports.model import SHARED, Evaluated, Report, why_unearned
from skilltrial.reports.notices import Notice, NoticeKind
from skilltrial.reports.studies import page_of
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.model import Catalog, ResultRow, SkillHistory, SuiteRow
from skilltrial.scoring.ranking import ranking_key
from skilltrial.scoring.results import Result
from skilltrial.util.program_output import lines_of
from skilltrial.util.schema import fingerprint
from skilltrial.util.wording import counted

CAUSES_SHOWN = 5
TROUBLES: dict[NoticeKind, str] = {
    "failed": "failed or could not be measured",
    "capped": "stopped at a money cap",
    "lost": "lost trials, whose pairs are left out",
}


def catalog_of(report: Report, addresses: Sequence[str]) -> Catalog:
    """`addresses` has one for each of the report's evaluations."""
    ranked = {ranking_key(entry): entry for entry in report.ranking}
    rows = []
    for evaluated, address in zip(report.evaluations, addresses, strict=True):
        for row, result in itertools.zip_longest(rows_of(evaluated, address), evaluated.results):
            if entry := result and ranked.get(ranking_key(result)):
                rank = {"rank": entry.rank, "shrunk_lift": entry.shrunk_lift, "confirmed": entry.confirmed}
                rows.append(row.model_copy(update=rank))
            else:
                rows.append(row)
    return Catalog(
        title=task_wording.title(report),
        noun=task_wording.subject_noun(report.results),
        is_shared=report.is_shared,
        notices=[*_gate(report), *_troubles(report, addresses), *_caveats(report)],
        cost_usd=report.cost_usd,
        suites=[
            SuiteRow(agent=agent_label(suite), suite=suite, remarks=list(task_wording.suite_remarks(suite)))
            for suite in report.suites
        ],
        soundness=report.soundness and str(report.soundness),
        studies=list(map(page_of, report.studies)),
        results=rows,
    )


def rows_of(evaluated: Evaluated, address: str) -> list[ResultRow]:
    """One for each result, or one that says why there is none."""
    frozen = evaluated.frozen
    run_id = evaluated.run or fingerprint(address, evaluated.store, [r.agent for r in evaluated.results])[:8]
    planned = frozen.design.agents if frozen and frozen.design else []
    common = {
        "skill": address,
        "skill_document": names.skill_document(address),
        "run": evaluated.run,
        "phase": evaluated.phase,
        "problem": evaluated.message and lines_of(evaluated.message)[0],
        "digest": frozen and frozen.skill_digest,
        "commit": frozen and frozen.commit,
        "date": frozen and frozen.planned_at,
    }
    rows = []
    for index, result in enumerate(evaluated.results or [None]):
        agent = Agent.model_construct(name=result.agent, model=result.model) if result else None
        own_id = names.result_id(run_id, planned.index(agent) if agent and agent in planned else index)
        named = {"id": own_id, "document": names.result_document(own_id)}
        named["agent"] = names.agent_address(agent) if agent else NO_AGENT
        rows.append(ResultRow.model_validate(common | named | (_figures(result) if result else {"kind": "unmeasured"})))
    return rows


def _figures(result: Result) -> dict[str, object]:
    shared = ("verdict", "caveat", "lift", "score", "pairs", "planned_pairs", "cost_increase", "cost_usd")
    figures: dict[str, object] = {name: getattr(result, name) for name in shared}
    figures |= {"kind": "task" if result.task else "skill", "unearned": why_unearned(result)}
    figures["lost_trials"] = result.lost.with_ + result.lost.without
    if details := result.details:
        efficiency = details.dimensions.efficiency
        figures |= {"trial_cost_usd": efficiency.cost_usd, "trial_tokens": efficiency.tokens}
        figures["losing_cases"] = details.losing_case_count
    if result.triggers:
        figures |= {"kind": "triggers", "summary": str(result.triggers)}
    if result.soundness:
        problem = task_wording.why_not_sound(result) or None
        figures |= {"kind": "oracle", "verdict": result.soundness.finding, "problem": problem}
    return figures


def history_of(address: str, description: str | None, rows: list[ResultRow]) -> SkillHistory:
    """`rows` begin with the newest."""
    linked = []
    for position, row in enumerate(rows):
        earlier = (each for each in rows[position + 1 :] if each.agent == row.agent and each.digest != row.digest)
        previous = next((each.id for each in earlier if each.verdict != "partial" and each.run), None)
        linked.append(row.model_copy(update={"previous": previous}))
    return SkillHistory(skill=address, description=description, results=linked)


def _gate(report: Report) -> Iterator[Notice]:
    if report.gate_gaps:
        yield Notice(kind="caveat", title="The gate is undecided.", causes=report.gate_gaps)
    if report.gate_failures:
        yield Notice(kind="gate-failed", title="The gate failed.", causes=report.gate_failures)
    elif report.gate_failures is not None:
        yield Notice(kind="gate-passed", title="The gate passed.")


def _caveats(report: Report) -> Iterator[Notice]:
    """The page itself says that it is shared, in every view."""
    caveats = (caveat for caveat in report.caveats if caveat != SHARED)
    yield from (Notice(kind="note", title=f"{caveat[0].upper()}{caveat[1:]}.") for caveat in caveats)


def _troubles(report: Report, addresses: Sequence[str]) -> Iterator[Notice]:
    """Sums up what each result's own notices say in full."""
    if len(report.evaluations) <= 1 and len(report.results) <= 1:
        return
    noun = task_wording.subject_noun(report.results)
    for kind, words in TROUBLES.items():
        found: dict[str, list[Notice]] = defaultdict(list)
        for evaluated, address in zip(report.evaluations, addresses, strict=True):
            for notice in evaluated.notices or evaluated.notices_on(None):
                if notice.kind == kind:
                    found[address].append(notice)
        if found:
            lines = [f"{address}: {_in_short(own)}" for address, own in found.items()]
            remedies = {notice.remedy for own in found.values() for notice in own}
            remedy = remedies.pop() if len(remedies) == 1 else "Each one's own page has its remedy."
            title = f"{counted(len(found), noun)} {words}."
            yield Notice(kind=kind, title=title, causes=_first_few(lines), remedy=remedy)


def _in_short(notices: list[Notice]) -> str:
    """Its causes have a line each."""
    return "\n".join(line for notice in notices for line in (notice.title, *_first_few(notice.causes)))


def _first_few(lines: list[str]) -> list[str]:
    rest = [f"and {len(lines) - CAUSES_SHOWN:,} more"] if len(lines) > CAUSES_SHOWN else []
    return [*lines[:CAUSES_SHOWN], *rest]
