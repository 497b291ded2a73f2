"""The `route` and `improve` commands."""

from pathlib import Path
from typing import Any

import skilltrial
from skilltrial.evaluation.gate import GateDecision
from skilltrial.reports.studies import StudyPage, page_of
from skilltrial.studies.stored import Study
from skilltrial.util.wording import counted
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.interrupts import run_interruptibly
from skilltrial_cli.output.files import write_output
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.layout import plain, show, table_of
from skilltrial_cli.output.progress import showing_progress
from skilltrial_cli.output.results import gate_exit_code, show_gate
from skilltrial_cli.output.terminal import note, one_line

ROWS_SHOWN = 25


def route_command(paths: tuple[Path, ...], as_json: bool, **given: Any) -> int:
    with showing_progress() as on_event:
        routing = run_interruptibly(skilltrial.route_async(*paths, on_event=on_event, **given))
    _show(routing, as_json)
    decision = GateDecision(routing.gate_failures, routing.gate_gaps)
    show_gate(decision)
    return gate_exit_code(decision)


def improve_command(path: Path, output: Path | None, as_json: bool, **given: Any) -> int:
    with showing_progress() as on_event:
        improvement = run_interruptibly(skilltrial.improve_async(path, on_event=on_event, **given))
    _show(improvement, as_json)
    if output and improvement.patch:
        write_output(output, improvement.patch.encode())
        note(f"Wrote {output}")
    if improvement.is_proven:
        note(
            f"Applied to {path}."
            if given["apply"]
            else "No file has changed. Add --apply to change them; it repeats no trial."
        )
    elif given["apply"]:
        note("Nothing is proven, so no file has changed.")
    return EXIT_BLOCKED if improvement.outcome == "unproven" else 0


def _show(study: Study, as_json: bool) -> None:
    if as_json:
        print_json(study)
    else:
        _show_page(page_of(study))


def _show_page(page: StudyPage) -> None:
    for section in page.tables:
        table = table_of(section.headings, [])
        for row in section.rows[:ROWS_SHOWN]:
            table.add_row(*map(plain, row))
        print(one_line(f"{section.title}:"))
        rest = len(section.rows) - ROWS_SHOWN
        show(
            table, [f"{counted(rest, 'more row', 'is')} in --json and in `skilltrial report`.", ""] if rest > 0 else []
        )
    if page.patch:
        print(*map(one_line, page.patch.replace("\r\n", "\n").expandtabs().split("\n")), sep="\n")
    print(*map(one_line, [page.headline, *page.remarks]), sep="\n")
