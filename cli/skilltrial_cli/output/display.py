"""Shows the results of skills and tasks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from skilltrial.evaluation.labels import agent_label
from skilltrial.reports import figures
from skilltrial.reports.figures import dollars, points, signed
from skilltrial.reports.task_wording import FEW_PAIRS, subject_noun
from skilltrial.scoring.case_figures import Triggers
from skilltrial.scoring.ranking import Ranked, ranking_key
from skilltrial.util.wording import counted
from skilltrial_cli.output.layout import (
    AGENT_CHARACTERS,
    VERDICT_STYLES,
    Section,
    plain,
    section_lines,
    short,
    show,
    table_of,
)
from skilltrial_cli.output.terminal import one_line

if TYPE_CHECKING:
    from skilltrial.scoring.results import Result

SYNTHETIC = "SYNTHETIC: these figures come from a scripted model or synthetic ratings."
TRIGGER_WORDS = (
    "Recall: of the trials that should load the skill, the percentage that did.",
    "Precision: of those that loaded it, the percentage that should have. Missed: prompts with a wrong trial.",
)
MAX_DESCRIBED = 12  # beyond that, the details are left to --json and `report`


def show_results(results: "list[Result]", ranking: list[Ranked], has_suite: bool) -> None:
    if all(result.triggers for result in results):
        _show_trigger_sets(results)
        return
    several_models, noun = len({result.model for result in results}) > 1, subject_noun(results)
    headings = ["Lift [95%]", "With", "Without", "Pairs", "Tokens", "Cost"]
    table = table_of([noun.title(), "Agent", "Verdict"], [*headings, *(["Shrunk", "Rank"] if ranking else [])])
    # In a suite, many tasks fail in both arms. Their caveat is given once, below the table.
    has_caveat_column = not has_suite and any(result.caveat for result in results)
    if has_caveat_column:
        table.add_column("But", no_wrap=True)
    ranked = {ranking_key(entry): entry for entry in ranking}
    places = {key: place for place, key in enumerate(ranked)}
    for result in sorted(results, key=lambda r: places.get(ranking_key(r), len(places))):
        entry, verdict = ranked.get(ranking_key(result)), result.verdict or "unfinished"
        table.add_row(
            plain(result.skill),
            plain(agent_label(result, AGENT_CHARACTERS) if several_models else short(result.agent)),
            Text(verdict + ("*" if entry and entry.confirmed else ""), VERDICT_STYLES.get(verdict, "")),
            plain(str(result.lift)),
            *map(points, (result.score.with_, result.score.without)),
            "-" if result.triggers else f"{result.pairs}/{result.planned_pairs}",
            "-" if result.tokens is None else f"{result.tokens:,}",
            dollars(result.cost_usd, 4),
            *([signed(entry.shrunk_lift), str(entry.rank)] if entry else ["", ""] if ranking else []),
            *([Text(one_line(result.caveat), "yellow")] if result.caveat and has_caveat_column else []),
        )
    only_model = None if several_models else results[0].model
    lines = ["Scores and lift are in points out of 100." + (f" Model: {only_model}." if only_model else "")]
    if ranking:
        lines.append("Ranked by shrunken lift. * It helps with false discoveries held to 5% over all these skills.")
    if has_suite:
        lines.append(FEW_PAIRS)
    if any(result.synthetic for result in results):
        lines.append(SYNTHETIC)
    sections = []
    for result in results:
        is_described = len(results) <= MAX_DESCRIBED and not (has_suite and result.task)
        details = list(_described(result)) if is_described else []
        details = list(_triggers(result.triggers)) if result.triggers else details
        notes = [*([result.caveat] if result.caveat and has_suite else []), *result.problems]
        sections.append(Section(result.skill, f"{result.skill}, {short(result.agent)}", details, notes))
    show(table, [*lines, *section_lines(sections, noun)])


def _show_trigger_sets(results: "list[Result]") -> None:
    table = table_of(["Skill", "Agent", "Verdict"], ["Recall [95%]", "Precision [95%]", "Missed", "Tokens", "Cost"])
    for result in results:
        assert result.triggers
        table.add_row(
            *map(plain, (result.skill, agent_label(result, AGENT_CHARACTERS), result.verdict or "unfinished")),
            *(plain(str(share or "-")) for share in (result.triggers.recall, result.triggers.precision)),
            f"{result.triggers.missed_prompts}/{result.triggers.prompts}",
            "-" if result.tokens is None else f"{result.tokens:,}",
            dollars(result.cost_usd, 4),
        )
    lines = [*TRIGGER_WORDS, *([SYNTHETIC] if any(result.synthetic for result in results) else [])]
    sections = [Section(r.skill, f"{r.skill}, {short(r.agent)}", [], r.problems) for r in results]
    show(table, [*lines, *section_lines(sections, "skill")])


def _triggers(triggers: Triggers) -> Iterator[str]:
    """They are a trigger set's result, so they are shown however many skills there are."""
    shares = {
        "Recall": (triggers.recall, "should load it did"),
        "Precision": (triggers.precision, "loaded it should have"),
    }
    for name, (share, meaning) in shares.items():
        if share:
            yield f"{name} [95%]: {share} trials that {meaning}"
    yield f"{triggers.missed_prompts} of {counted(triggers.prompts, 'prompt')} missed in some trial"


def _described(result: "Result") -> Iterator[str]:
    """Arrows lead from the comparison arm to the skill's."""
    yield from (
        f"{row.name}: {row.without} -> {row.with_}, lift {row.change}" for row in list(figures.scores(result))[1:]
    )
    if used := [f"{row.name.lower()} {row.without} -> {row.with_}" for row in figures.effort(result)]:
        yield f"For one trial: {', '.join(used)}"
    yield from figures.remarks(result)
