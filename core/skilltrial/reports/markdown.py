"""A report in Markdown, for a pull request or BENCHMARK.md. What users and agents wrote stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.oracle import oracle_results
from skilltrial.reports import figures, task_wording
from skilltrial.reports.model import Evaluated, Report, why_unearned
from skilltrial.reports.studies import StudyPage, page_of
from skilltrial.util.program_output import lines_of
from skilltrial.util.wording import counted, first_of

# Markup, and what forges turn into links, mentions and formulas. A closing bracket is harmless without its opening.
ACTIVE = re.compile(r"[\\`*_<>|&~#!$@]|\[(?![-+]\d[\d.]*, [-+][\d.]+\](?![(\[:]))|(?<=\w):(?=//)|(?<=www)\.")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
UNPRINTABLE = re.compile(rf"(?:\s|{CONTROL.pattern})+")
MAX_DESCRIBED, MAX_NOTICES, MAX_LOSERS = 5, 8, 20
MAX_STUDY_ROWS = 50


def plain(text: object) -> str:
    return ACTIVE.sub(r"\\\g<0>", UNPRINTABLE.sub(" ", str(text)).strip())


def table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *([plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(report: Report) -> str:
    parts = [f"# {plain(task_wording.title(report))}"]
    parts += [f"> **Note:** {plain(caveat)}." for caveat in report.caveats]
    if report.gate_failures is not None:
        parts.append(f"**Gate {'failed' if report.gate_failures else 'passed'}.**")
        parts += [_bullets(report.gate_failures)] if report.gate_failures else []
    parts += ["**Gate undecided.**", _bullets(report.gate_gaps)] if report.gate_gaps else []
    parts += [*_troubles(report), *_suites(report), *_ranking(report), *_soundness(report)]
    parts += [part for study in report.studies for part in _study(page_of(study))]
    if report.evaluations and not report.is_of_oracle_alone:
        measured = [evaluation for evaluation in report.evaluations if not evaluation.outcome.is_of_oracle_alone]
        for evaluation in measured if len(measured) <= MAX_DESCRIBED or not report.has_overview else ():
            parts += _evaluation(evaluation)
        parts += _not_finished(measured, task_wording.subject_noun(report.results))
        cost = plain(figures.dollars(report.cost_usd))
        parts.append(f"Scores and lift are in points out of 100, with 95% intervals. Cost of measuring: {cost}.")
    return "\n\n".join(parts) + "\n"


def _troubles(report: Report) -> Iterator[str]:
    """These come before any figure."""
    notices = [(evaluation, notice) for evaluation in report.evaluations for notice in evaluation.notices]
    for evaluation, notice in notices[:MAX_NOTICES]:
        agents = [] if notice.result is None else [agent_label(evaluation.results[notice.result])]
        parts = [
            f"**{plain(', '.join([evaluation.skill, *agents]))}: {plain(notice.title)}**",
            _bullets(notice.causes),
            notice.output and _fenced(notice.output),
            notice.remedy and plain(notice.remedy),
            notice.command and _fenced(notice.command),
        ]
        yield "\n".join(f"> {line}".rstrip() for line in "\n\n".join(filter(None, parts)).split("\n"))
    if rest := notices[MAX_NOTICES:]:
        skills = list(dict.fromkeys(evaluation.skill for evaluation, _ in rest))
        names = plain(first_of(skills, MAX_LOSERS))
        yield f"> **These too have failed, capped, lost or unfinished work:** {names}."


def _study(page: StudyPage) -> Iterator[str]:
    yield from (f"## {plain(page.title)}", f"**{plain(page.headline)}**")
    if page.failures:
        yield from ("**Gate failed.**", _bullets(page.failures))
    if page.remarks:
        yield _bullets(page.remarks)
    for each in page.tables:
        yield f"### {plain(each.title)}\n\n{table(each.headings, each.rows[:MAX_STUDY_ROWS])}"
        if rest := each.rows[MAX_STUDY_ROWS:]:
            yield f"{len(rest):,} more {'is' if len(rest) == 1 else 'are'} in the HTML and JSON reports."
    if page.patch:
        yield f"### Patch\n\n{_fenced(page.patch)}"


def _suites(report: Report) -> Iterator[str]:
    for suite in report.suites:
        yield f"## The suite under {plain(agent_label(suite))}: {suite.verdict or 'no verdict yet'}"
        counts = (counted(*each) for each in ((suite.tasks, "task"), (suite.pairs, "pair")))
        yield (
            f"**Lift {plain(suite.lift)}** over {' and '.join(counts)}: {figures.points(suite.score.without)} without"
            f" the skills, {figures.points(suite.score.with_)} with them. Every task counts equally."
        )
        if suite.caveat:
            yield f"**But {plain(suite.caveat)}.**"
        yield _bullets(task_wording.suite_remarks(suite))
        rows = (
            (r.skill, figures.points(r.score.without), figures.points(r.score.with_), r.lift, r.verdict or "-", r.pairs)
            for r in report.results
            if r.task and (r.agent, r.model) == (suite.agent, suite.model)
        )
        yield table(["Task", "Without", "With", "Lift", "Verdict", "Pairs"], rows)
        yield task_wording.FEW_PAIRS


def _soundness(report: Report) -> Iterator[str]:
    if not (results := oracle_results(report.summary.outcomes)):
        return
    yield f"## {report.soundness}"
    rows = (
        (r.skill, figures.verdict_with_caveat(r), *map(figures.points, (r.score.with_, r.score.without)))
        for r in results
    )
    yield table(["Task", "Finding", "The solution scored", "Doing nothing scored"], rows)
    yield f"Scores are in points out of 100. {task_wording.SOUND}"
    for result in results:
        if (finding := figures.verdict_with_caveat(result)) != "sound":
            yield f"### {plain(result.skill)}: {finding}"
            yield from map(_quoting, [*task_wording.oracle_notes(result), *task_wording.oracle_outputs(result)])


def _not_finished(evaluations: list[Evaluated], noun: str) -> Iterator[str]:
    stopped = [(e.skill, e.phase, lines_of(e.message or "")) for e in evaluations if e.phase != "Complete"]
    if stopped:
        yield "## Not finished"
        yield table([noun.title(), "Phase", "Cause"], ((name, phase, lines[0]) for name, phase, lines in stopped))
    yield from (_quoting("\n".join([f"{name}:", *lines[1:]])) for name, _, lines in stopped if len(lines) > 1)


def _quoting(note: str) -> str:
    """A note's further lines are a program's output."""
    first, *others = lines_of(note)
    return "\n\n".join([plain(first), _fenced("\n".join(others))]) if others else plain(first)


def _fenced(text: str) -> str:
    """The fence is longer than any that the text holds."""
    code = "\n".join(CONTROL.sub(" ", line) for line in lines_of(text))
    fence = "`" * (max(map(len, re.findall("`+", code)), default=0) + 3)
    return f"{fence}\n{code}\n{fence}"


def _ranking(report: Report) -> Iterator[str]:
    for agent in dict.fromkeys(map(agent_label, report.ranking)):
        rows = (
            (
                e.rank,
                e.skill,
                figures.signed(e.shrunk_lift),
                e.lift,
                figures.verdict_with_caveat(e),
                "yes" if e.confirmed else "",
                e.pairs,
            )
            for e in report.ranking
            if agent_label(e) == agent
        )
        yield f"## Ranking for {plain(agent)}"
        yield table(["Rank", "Skill", "Shrunken lift", "Lift", "Verdict", "Confirmed", "Pairs"], rows)
    if report.ranking:
        yield "Confirmed: it helps with false discoveries held to 5% over all these skills."
        if unearned := [(r.skill, agent_label(r), r.lift, why) for r in report.results if (why := why_unearned(r))]:
            yield "## Skills that do not earn their place"
            yield table(["Skill", "Agent", "Lift", "Why"], unearned)


def _evaluation(evaluation: Evaluated) -> Iterator[str]:
    for index, result in enumerate(evaluation.results):
        if result.soundness or result.is_unrun_task:  # Tables have said all of these.
            continue
        yield f"## {plain(result.skill)}, {plain(agent_label(result))}: {result.verdict or 'no verdict yet'}"
        if result.triggers:
            yield f"**{plain(str(result.triggers).capitalize())}.**"
        else:
            planned = counted(result.planned_pairs, "pair")
            yield f"**Lift {plain(result.lift)}** over {result.pairs} of {planned}."
        if result.caveat:
            yield f"**But {plain(result.caveat)}.**"
        if rows := [row[:4] for row in (*figures.scores(result), *figures.effort(result))]:
            yield table(
                ["", *(("Old version", "New version") if result.baseline else ("Without", "With")), "Change"], rows
            )
        if losers := evaluation.losing_cases_of(index):
            yield table(["Case that lost", "Why"], ((case.case, case.why) for case in losers[:MAX_LOSERS]))
        if len(losers) > MAX_LOSERS:
            yield f"{len(losers) - MAX_LOSERS:,} more lost."
        if notes := [*figures.remarks(result), *figures.other_problems(result, evaluation.notices_on(index))]:
            yield _bullets(notes)
    if evaluation.not_tested:
        yield f"### Not tested\n\n{_bullets(evaluation.not_tested)}"
    if evaluation.frozen:
        yield f"### Frozen\n\n{table(['Setting', 'Value'], figures.facts(evaluation.frozen).items())}"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)
