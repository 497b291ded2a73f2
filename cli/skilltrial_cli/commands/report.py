"""The `report` command."""

import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from skilltrial.checks.redaction import redacted
from skilltrial.errors import InputError
from skilltrial.evaluation.gate import GateDecision
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.results import RunResults
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.reports import exports, tables
from skilltrial.reports.assembly import assemble
from skilltrial.reports.entries import unmeasured
from skilltrial.reports.listing import ListedRun, list_runs
from skilltrial.reports.lookup import RunFinder, Selection
from skilltrial.reports.markdown import markdown
from skilltrial.reports.model import Report
from skilltrial.reports.page.shell import static_page
from skilltrial.reports.sharing import shareable
from skilltrial.reports.task_wording import suite_headline
from skilltrial.reports.viewer.static import static_documents
from skilltrial.studies.improving.results import Improvement
from skilltrial.studies.stored import Study
from skilltrial.util import event_loop
from skilltrial_cli.output.files import write_output
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.produced_files import write_files
from skilltrial_cli.output.results import GAPS_SHOWN, gate_exit_code, show_gate
from skilltrial_cli.output.terminal import note, one_line
from skilltrial_local.options import ReadOptions
from skilltrial_local.run_refs import open_finder, select, studies_by_name

WRITERS: dict[str, Callable[[Report], str]] = {
    "markdown": markdown,
    "json": lambda report: report.model_dump_json() + "\n",
    "junit": tables.junit,
    "csv": tables.results_csv,
    "trials-csv": tables.trials_csv,
    "nvidia": exports.nvidia_benchmarks,
}
FORMAT_OF = {".html": "html", ".htm": "html", ".md": "markdown", ".json": "json", ".xml": "junit", ".csv": "csv"}
FORMAT_OF |= {".patch": "patch"}


class ReportOptions(ReadOptions):
    as_json: bool = False
    outputs: tuple[Path, ...] = ()
    format: str | None = None
    share: bool = False
    transcripts: int = 2000
    lists: bool = False


def report_command(**given: Any) -> int:
    options = ReportOptions.of(**given)
    if options.lists:
        return event_loop.run(_list(options))
    report, decision = write_reports(options)
    for suite in report.suites:
        note(f"The suite under {suite_headline(suite)}")
    if report.soundness:
        note(f"{report.soundness}.")
    show_gate(decision)
    for gap in [] if decision else report.summary.gaps[:GAPS_SHOWN]:
        note(f"Note: {gap}")
    return gate_exit_code(decision)


def write_reports(options: ReportOptions) -> tuple[Report, GateDecision | None]:
    return event_loop.run(_write_reports(options, targets_of(options)))


async def _write_reports(options: ReportOptions, targets: dict[Path | None, str]) -> tuple[Report, GateDecision | None]:
    max_pairs = _pairs_to_show(options, set(targets.values()))
    finder = await open_finder(options)
    selection, studies = await _runs_and_studies(finder, options)
    report, decision = await _read(options, finder, selection, max_pairs)
    report = report.with_studies([redacted(study) for study in studies])
    for path, kind in targets.items():
        if kind == "patch":
            _write_patch(path, studies)
            continue
        if path is None:
            sys.stdout.buffer.write(WRITERS[kind](report).encode())
            continue
        written = path
        if kind == "agentskills":
            written = await _write_workspace(path, report, finder.store, selection.runs)
        elif kind == "html":
            documents = await static_documents(finder, selection.runs, report, options.transcripts)
            write_output(path, static_page(documents).encode())
        else:
            encoding = "utf-8-sig" if kind.endswith("csv") else "utf-8"  # Excel needs the byte order mark.
            write_output(path, WRITERS[kind](report).encode(encoding))
        note(f"Wrote {written}")
    return report, decision


async def _runs_and_studies(finder: RunFinder, options: ReportOptions) -> tuple[Selection, list[Study]]:
    """A shared report has no studies, which are made of prompts and of the skills' own text."""
    named = {} if options.share else await studies_by_name(finder, options)
    studies = list({id(study): study for own in named.values() for study in own}.values())
    try:
        return await select(finder, options), studies
    except InputError:
        if options.gate or not (studies and all(named.values())):
            raise
        return Selection(), studies


def _write_patch(path: Path | None, studies: list[Study]) -> None:
    """Nothing is taken out of it, or it would not apply."""
    patches = [study.patch for study in studies if isinstance(study, Improvement) and study.patch]
    if len(patches) != 1:
        raise InputError(f"a patch is of one skill, and {len(patches)} of those named have one from `improve`")
    if path is None:
        sys.stdout.buffer.write(patches[0].encode())
    else:
        write_output(path, patches[0].encode())
        note(f"Wrote {path}")


def targets_of(options: ReportOptions) -> dict[Path | None, str]:
    """Each output with its format. None is standard output."""
    kind = options.format or ("json" if options.as_json else None)
    if not options.outputs:
        if kind == "agentskills":
            raise InputError("--format agentskills: name the workspace folder with --output")
        return {Path("report.html"): "html"} if kind in (None, "html") else {None: str(kind)}
    if unknown := [path for path in options.outputs if not kind and path.suffix.lower() not in FORMAT_OF]:
        raise InputError(f"--output {unknown[0]}: end it in {', '.join(FORMAT_OF)}, or give a --format")
    return {path: kind or FORMAT_OF[path.suffix.lower()] for path in options.outputs}


def _pairs_to_show(options: ReportOptions, formats: set[str]) -> int | None:
    """How many pairs need their transcripts in the report itself; None for all. The page has documents of its own."""
    if "agentskills" in formats:
        if options.share:
            raise InputError("--share: the agentskills workspace is made of checks and answers, which it leaves out")
        return None
    return options.transcripts if "json" in formats and not options.share else 0


async def _read(
    options: ReportOptions, finder: RunFinder, selection: Selection, max_pairs: int | None
) -> tuple[Report, GateDecision | None]:
    evaluations = await assemble(finder.store, finder.url, selection.runs, max_pairs)
    evaluations += map(unmeasured, selection.unmeasured)
    evaluations = list(map(shareable, evaluations)) if options.share else evaluations
    report = Report.of(evaluations, selection.missing, options.share)
    decision = report.summary.decide(options.gate) if options.gate else None
    if decision and decision.gaps:
        report = report.with_changes(gate_gaps=list(decision.gaps))
    elif decision:
        report = report.with_changes(gate_failures=list(decision.failures))
    return report, decision


async def _write_workspace(path: Path, report: Report, store: Store, runs: list[RunResults]) -> Path:
    iteration = next(folder for n in itertools.count(1) if not (folder := path / f"iteration-{n}").exists())
    for name, text in exports.workspace_files(report):
        write_output(iteration / name, text.encode())
    async for outputs, files in exports.produced_files(store, runs, report):
        for written in write_files(iteration / outputs, files):
            if written.problem:
                note(f"{written.path} is left out: {written.problem}")
    return iteration


async def _list(options: ReportOptions) -> int:
    runs = await list_runs(await open_finder(options))
    if options.as_json:
        print_json({"runs": runs})
        return 0
    rows = [row for run in runs for row in _listed(run)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(one_line("  ".join(map(str.ljust, row, widths)).rstrip()))
    return 0


def _listed(run: ListedRun) -> Iterator[list[str]]:
    """A line for each of its agents."""
    start = [run.run, run.planned, f"{run.skill}@{run.digest}", (run.commit or "-")[:8]]
    if not run.results:
        yield [*start, "damaged", "-", run.agents]
    for result in run.results:
        phase = "" if run.phase == "Complete" else f"({run.phase})".lower()
        verdict = " ".join(filter(None, (result.verdict, phase)))
        yield [*start, verdict, str(result.lift), agent_label(Agent(name=result.agent, model=result.model))]
