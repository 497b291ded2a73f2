"""A report as CSV and as JUnit XML."""

import csv
import io
import re
from collections.abc import Iterable
from xml.etree import ElementTree

from skilltrial.evaluation.labels import agent_label
from skilltrial.reports.figures import spend_by_role
from skilltrial.reports.model import Evaluated, Report
from skilltrial.reports.task_wording import conclusion, oracle_outputs, suite_headline
from skilltrial.scoring.ranking import ranking_key
from skilltrial.scoring.results import total_cost
from skilltrial.util.wording import counted

FORMULA = re.compile(r"\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r\n]")
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def results_csv(report: Report) -> str:
    ranked = {ranking_key(entry): entry for entry in report.ranking}
    headings = (
        "skill,agent,model,phase,verdict,lift,low,high,with,without,pairs,cost_increase,tokens,cost_usd,synthetic"
    )
    rows = (
        (
            *(r.skill, r.agent, r.model, evaluation.phase, r.verdict_or_finding),
            *(r.lift.value, r.lift.low, r.lift.high),
            *(r.score.with_, r.score.without, r.pairs, r.cost_increase.value, r.tokens, r.cost_usd, r.synthetic),
            *((e.rank, e.shrunk_lift, e.confirmed) if (e := ranked.get(ranking_key(r))) else [None] * 3),
            r.caveat,
            *(total_cost(spend.cost_usd for spend in own) for own in spend_by_role(r).values()),
        )
        for evaluation in report.evaluations
        for r in evaluation.results
    )
    return csv_of(f"{headings},rank,shrunk_lift,confirmed,caveat,agent_usd,user_usd,judge_usd", rows)


def trials_csv(report: Report) -> str:
    rows = (
        (
            *(e.skill, e.results[t.result].agent, e.results[t.result].model, t.case, t.attempt, t.arm),
            *(t.score, t.skill_loaded, t.tokens, t.seconds, t.cost_usd, t.weight),
        )
        for e in report.evaluations
        for t in e.trials
    )
    return csv_of("skill,agent,model,case,attempt,arm,score,skill_loaded,tokens,seconds,cost_usd,weight", rows)


def csv_of(headings: str, rows: Iterable[Iterable[object]]) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(headings.split(","))
    writer.writerows([f"'{c}" if isinstance(c, str) and FORMULA.match(c) else c for c in row] for row in rows)
    return text.getvalue()


def junit(report: Report) -> str:
    """One test for each result, for each suite and for the gate. Single cases are too noisy to pass or fail."""
    suite = ElementTree.Element("testsuite", name="skilltrial")

    def add(group: str, name: str, kind: str, text: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        attributes = {} if kind == "system-out" else {"message": text.partition("\n")[0]}
        ElementTree.SubElement(case, kind, attributes).text = text

    kinds = {"harms": "failure", "not-run": "skipped", "inconclusive": "skipped", None: "skipped"}
    kinds |= {"unsound": "failure", "undecided": "error"}
    for each in report.suites:
        add("the suite", agent_label(each), kinds.get(each.verdict, "system-out"), suite_headline(each))
    for evaluation in report.evaluations:
        for notice in evaluation.notices_on(None):
            add(evaluation.skill, "runs", "error" if notice.kind == "failed" else "skipped", str(notice))
        for index, result in enumerate(evaluation.results):
            if result.soundness:
                said = "\n".join([conclusion(result), *oracle_outputs(result)])
                add(result.skill, result.agent, kinds.get(result.soundness.finding, "system-out"), said)
                continue
            add(result.skill, agent_label(result), kinds.get(result.verdict, "system-out"), _said(evaluation, index))
    if (failures := report.gate_failures) is not None:
        add("skilltrial", "gate", "failure" if failures else "system-out", "\n".join(failures) or "passed")
    if report.gate_gaps:
        add("skilltrial", "gate", "error", "\n".join(report.gate_gaps))
    counts = {"failures": "*/failure", "errors": "*/error", "skipped": "*/skipped", "tests": "*"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    (suites := ElementTree.Element("testsuites", suite.attrib)).append(suite)
    ElementTree.indent(suites)
    return NOT_IN_XML.sub("\ufffd", ElementTree.tostring(suites, "unicode", xml_declaration=True)) + "\n"


def _said(evaluation: Evaluated, index: int) -> str:
    """The result, and then its lost trials and the cases that lost."""
    result = evaluation.results[index]
    measured = result.triggers or f"lift {result.lift} over {counted(result.pairs, 'pair')}"
    headline = f"{result.verdict or 'unfinished'}: {measured}" + (f", but {result.caveat}" if result.caveat else "")
    notices = [str(notice) for notice in evaluation.notices if notice.result == index]
    losers = [f"{case.case}: {case.why}" for case in evaluation.losing_cases_of(index)]
    return "\n".join([headline + (" (synthetic)" if result.synthetic else ""), *notices, *losers])
