"""Shows two results side by side, and the cases that changed between them."""

from collections.abc import Iterator

from skilltrial.evaluation.changed_cases import ChangedCase
from skilltrial.evaluation.comparison import Compared
from skilltrial.evaluation.labels import agent_label
from skilltrial.reports.figures import points
from skilltrial.scoring.case_figures import CAUSE_WORDS
from skilltrial.util.wording import counted, first_of
from skilltrial_cli.output.display import SYNTHETIC
from skilltrial_cli.output.layout import MAX_NAMED, plain, show, table_of

MAX_CASES = 50


def show_comparison(compared: Compared) -> None:
    table = table_of(["", "Run", "Skill", "Agent", "Verdict"], ["Lift [95%]", "With", "Without", "Pairs"])
    sides = {"First": compared.first, "Second": compared.second}
    for name, side in sides.items():
        result = side.result
        about = name, side.run, f"{result.skill}@{side.skill_digest[:8]}", agent_label(result), result.verdict or "-"
        scores = str(result.lift), points(result.score.with_), points(result.score.without), str(result.pairs)
        is_measured = result.verdict not in ("partial", "trigger-set")
        table.add_row(*map(plain, (*about, *(scores if is_measured else "-" * len(scores)))))
    lines = [f"{name}: {side.result.triggers}" for name, side in sides.items() if side.result.triggers]
    lines += [f"What differs: {', '.join(compared.differences) or 'nothing but luck'}."]
    lines += [f"Not comparable: {obstacle}." for obstacle in compared.obstacles]
    if compared.pairs:
        lines += [
            f"Second less first, over {counted(compared.pairs, 'pair')} that both have, in points:",
            f"  Score with the skill: {compared.score_change}, {compared.verdict or 'no verdict yet'}",
            f"  Lift: {compared.lift_change}",
        ]
    lines += [f"Note: {note}." for note in compared.notes]
    lines += [SYNTHETIC] if any(side.result.synthetic for side in sides.values()) else []
    show(table, [*lines, *_case_lines(compared)])


def _case_lines(compared: Compared) -> Iterator[str]:
    cases = compared.cases
    if not compared.obstacles:
        yield ""
        yield (
            f"{counted(len(cases), 'case')} changed with the skill. One case's change may be luck:"
            if cases
            else "No case changed."
        )
    width = max((len(case.case) for case in cases[:MAX_CASES]), default=0)
    yield from (f"  {case.case:{width}}  {_change(case)}" for case in cases[:MAX_CASES])
    if len(cases) > MAX_CASES:
        yield f"  and {len(cases) - MAX_CASES:,} more, which --json lists"
    for what, ids in (("Added", compared.added), ("Removed", compared.removed), ("Edited", compared.edited)):
        if ids:
            yield f"{what}, and so not compared: {first_of(ids, MAX_NAMED)}"


def _change(case: ChangedCase) -> str:
    parts = [] if case.before is None else [f"{points(case.before):>5} -> {points(case.after):>5}"]
    if case.loaded_before != case.loaded_after:
        parts.append(f"loaded {points(case.loaded_before)}% -> {points(case.loaded_after)}%")
    if case.cause_before != case.cause_after:
        parts.append(
            " -> ".join(CAUSE_WORDS[cause] if cause else "passes" for cause in (case.cause_before, case.cause_after))
        )
    return "  ".join(parts)
