"""A study's findings as people read them. The terminal, Markdown and the page all draw this one form."""

from collections.abc import Iterator

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.specs import Agent
from skilltrial.reports.figures import dollars, points
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.routing.results import AgentRouting, Interval, Routing, SkillRouting, Unrouted
from skilltrial.studies.stored import Study
from skilltrial.util.schema import Schema, fingerprint
from skilltrial.util.wording import counted, first_of, shortened

TAKERS_IN_A_ROW = 3
PROMPT_CHARACTERS = 70
SYNTHETIC = "These figures come from a scripted model."


class StudyTable(Schema):
    title: str
    headings: list[str]
    rows: list[list[str]]


class StudyPage(Schema):
    id: str
    title: str
    headline: str
    failures: list[str] = []  # These are of its gate.
    remarks: list[str]
    tables: list[StudyTable]
    patch: str | None = None


def page_of(study: Study) -> StudyPage:
    return _routing_page(study) if isinstance(study, Routing) else _improvement_page(study)


def _routing_page(routing: Routing) -> StudyPage:
    tables = [table for agent in routing.agents for table in _routing_tables(routing, agent) if table.rows]
    remarks = [remark for agent in routing.agents for remark in _routing_remarks(agent)]
    if routing.new_skills and not (routing.gate_failures or routing.gate_gaps):
        names = first_of(routing.new_skills, 5)
        remarks.append(f"The gate passed: fresh trials show no prompt that is taken from another skill by {names}.")
    return StudyPage(
        id=fingerprint("routing", routing.origin, routing.resource, list(map(_label, routing.agents)))[:8],
        title=f"Routing: {routing.resource or routing.origin}",
        headline=" ".join(
            f"Among {counted(a.skills, 'skill')}, {_label(a)} has a recall of {_share(a.recall, a.recall_interval)}."
            for a in routing.agents
        ),
        failures=routing.gate_failures,
        remarks=[*remarks, "Recall and precision are in percent, with 95% intervals.", *_closing(routing)],
        tables=tables,
    )


def _routing_tables(routing: Routing, agent: AgentRouting) -> Iterator[StudyTable]:
    label = _label(agent)
    skills = sorted((skill for skill in routing.skills if _label(skill) == label), key=_worst_first)
    yield StudyTable(
        title=f"Skills under {label}, the worst first",
        headings=["Skill", "Prompts", "Recall", "Precision", "Loaded nothing", "Listed", "Taken by"],
        rows=list(map(_skill_row, skills)),
    )
    yield StudyTable(
        title=f"Skills that take the prompts of others under {label}",
        headings=["Skill", "Trials taken", "From skills"],
        rows=[[taker.skill, f"{taker.trials:,}", f"{taker.skills:,}"] for taker in agent.takers],
    )
    yield StudyTable(
        title=f"Prompts that load nothing under {label}",
        headings=["Case", "Prompt"],
        rows=[[each.case, _start_of(each.prompt)] for each in routing.unrouted if _label(each) == label],
    )
    yield StudyTable(
        title=f"Recall as the catalog grows under {label}, on one sample of prompts",
        headings=["Skills", "Recall"],
        rows=[[f"{point.skills:,}", _share(point.recall, point.recall_interval)] for point in agent.growth],
    )


def _worst_first(skill: SkillRouting) -> tuple[float, int, str]:
    shares = [share for share in (skill.recall, skill.precision) if share is not None]
    return min(shares, default=2), -skill.prompts, skill.name


def _skill_row(skill: SkillRouting) -> list[str]:
    takers = [f"{name} ({count})" for name, count in skill.taken_by.items()]
    shares = _share(skill.recall, skill.recall_interval), _share(skill.precision, skill.precision_interval)
    taken = first_of(takers, TAKERS_IN_A_ROW) or "-"
    return [skill.name, f"{skill.prompts:,}", *shares, f"{skill.loaded_nothing:,}", skill.listing, taken]


def _routing_remarks(agent: AgentRouting) -> Iterator[str]:
    label = _label(agent)
    if agent.description_tokens is not None:
        yield f"The catalog adds {agent.description_tokens:,} tokens to every request of {label}."
    cuts = [f"shortens or drops {counted(agent.shortened_skills, 'description')}"] if agent.shortened_skills else []
    cuts += [f"does not name {counted(agent.unlisted_skills, 'skill')} at all"] if agent.unlisted_skills else []
    if cuts:
        yield f"{label} cuts its list of skills: it {', and '.join(cuts)}."
    if agent.failed_trials:
        ending = "was lost, and counts" if agent.failed_trials == 1 else "were lost, and count"
        yield f"{counted(agent.failed_trials, 'trial')} of {label} failed or {ending} in no figure."


def _improvement_page(improvement: Improvement) -> StudyPage:
    rows = [
        [str(number), each.outcome.replace("-", " "), f"{each.pairs:,}", each.change, each.cause]
        for number, each in enumerate(improvement.rounds, 1)
    ]
    table = StudyTable(title="Changes tried", headings=["Round", "Outcome", "Pairs", "Change", "Why"], rows=rows)
    return StudyPage(
        id=fingerprint("improvement", improvement.skill, improvement.id)[:8],
        title=f"Improvement: {improvement.skill}, {_label(improvement)}",
        headline=f"{improvement.outcome.capitalize()}: {improvement.cause}.",
        remarks=[*_improvement_remarks(improvement), *_closing(improvement)],
        tables=[table] if rows else [],
        patch=improvement.patch,
    )


def _improvement_remarks(improvement: Improvement) -> Iterator[str]:
    if not improvement.pairs:
        return
    trims, score = improvement.margin is not None, improvement.score
    cases = counted(len(improvement.splits.sealed), "case" if trims else "sealed case")
    yield (
        f"{'Change of score' if trims else 'Gain'}: {improvement.gain} points, from {points(score.without)} to"
        f" {points(score.with_)}, over {counted(improvement.pairs, 'pair')} on {cases}."
    )
    if not trims:
        yield f"On other tasks like these, expect {improvement.gain_on_similar_tasks}."
    if improvement.look > 1:
        yield f"This is patch number {improvement.look} to be scored on these cases, so its interval is wider."
    if trims:
        removed = counted(improvement.characters_saved, "character")
        yield f"It removes {removed}. Read the patch: a task that no case covers may need them."
    if (saved := improvement.tokens_saved) is not None:
        change = f"{abs(saved):,.0f} {'fewer' if saved >= 0 else 'more'}"
        yield f"A trial takes {improvement.tokens.with_:,.0f} tokens with the patch, which is {change}."


def _closing(study: Study) -> Iterator[str]:
    if study.cost_usd is not None:
        yield f"It cost {dollars(study.cost_usd)}."
    if study.synthetic:
        yield SYNTHETIC
    yield from (f"Note: {problem}" for problem in study.problems)


def _label(subject: AgentRouting | SkillRouting | Unrouted | Improvement) -> str:
    return agent_label(Agent.model_construct(name=subject.agent, model=subject.model))


def _share(value: float | None, interval: Interval | None) -> str:
    return f"{points(value)} [{points(interval.low)}, {points(interval.high)}]" if interval else "-"


def _start_of(prompt: str) -> str:
    return shortened(" ".join(prompt.split()), PROMPT_CHARACTERS)
