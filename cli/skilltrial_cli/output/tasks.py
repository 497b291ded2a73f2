"""Shows the lift over a suite of tasks, and the oracle's findings."""

from rich.text import Text

from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.oracle import SoundnessCounts
from skilltrial.reports import task_wording
from skilltrial.reports.figures import points, verdict_with_caveat
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial_cli.output.layout import AGENT_CHARACTERS, VERDICT_STYLES, Section, plain, section_lines, show, table_of


def show_suites(suites: list[SuiteLift]) -> None:
    table = table_of(["The suite under", "Verdict"], ["Lift [95%]", "With", "Without", "Tasks", "Left out", "Pairs"])
    lines = ["Every task counts equally. The interval and the verdict are for these tasks."]
    for suite in suites:
        label, verdict = agent_label(suite, AGENT_CHARACTERS), suite.verdict or "unfinished"
        scores = map(points, (suite.score.with_, suite.score.without))
        counts = (f"{count:,}" for count in (suite.tasks, task_wording.tasks_left_out(suite), suite.pairs))
        table.add_row(
            plain(label), Text(verdict, VERDICT_STYLES.get(verdict, "")), plain(str(suite.lift)), *scores, *counts
        )
        remarks = [*([f"But {suite.caveat}."] if suite.caveat else []), *task_wording.suite_remarks(suite)]
        lines += ["", f"{label}:", *(f"  {remark}" for remark in remarks)]
    show(table, lines)


def show_soundness(results: list[Result], counts: SoundnessCounts) -> None:
    table, sections = table_of(["Task", "Finding"], ["The solution scored", "Doing nothing scored"]), []
    for result in results:
        finding = verdict_with_caveat(result)
        scores = map(points, (result.score.with_, result.score.without))
        table.add_row(plain(result.skill), Text(finding, VERDICT_STYLES.get(finding, "")), *scores)
        notes, details = task_wording.oracle_notes(result), []
        if finding == "unsound":  # Its reason stays beside its outputs, however many tasks have the same.
            details = [notes.pop(0), *task_wording.oracle_outputs(result)]
        sections.append(Section(result.skill, f"{result.skill}, {finding}", details, notes))
    lines = [f"Scores are in points out of 100. {task_wording.SOUND}", *section_lines(sections, "task")]
    show(table, [*lines, "", f"{counts}."])
