"""The documents that a static page can have from a report alone. The operator makes these, without the scanners."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from skilltrial.reports.advice import viewing_command
from skilltrial.reports.model import Evaluated, Report
from skilltrial.reports.notices import Notice
from skilltrial.reports.page.encoding import encoded
from skilltrial.reports.viewer import names
from skilltrial.reports.viewer.catalog import catalog_of, rows_of
from skilltrial.reports.viewer.model import CATALOG, ResultDetail, ResultRow, SkillHistory
from skilltrial.reports.viewer.result_detail import result_detail


def documents_of(report: Report, trials: Collection[str] = ()) -> dict[str, bytes]:
    """`trials` names the documents of trials that the page gets besides."""
    addresses = addresses_in(report)
    documents = {CATALOG: encoded(catalog_of(report, addresses))}
    for evaluated, address in zip(report.evaluations, addresses, strict=True):
        for detail in details_of(evaluated, address, trials, report.is_shared):
            documents[names.result_document(detail.row.id)] = encoded(detail)
    return documents | {names.skill_document(own.skill): encoded(own) for own in _histories(report, addresses)}


def addresses_in(report: Report) -> list[str]:
    return names.skill_addresses([names.SkillKey.of(evaluated) for evaluated in report.evaluations])


def details_of(evaluated: Evaluated, address: str, trials: Collection[str], is_shared: bool) -> Iterator[ResultDetail]:
    for index, row in enumerate(rows_of(evaluated, address)):
        detail = result_detail(evaluated, index, row, trials.__contains__)
        yield detail.model_copy(update={"cases_notice": _left_out(evaluated, detail, is_shared)})


def _histories(report: Report, addresses: list[str]) -> Iterator[SkillHistory]:
    """Each skill has only the report's own results, and nothing to compare them with."""
    rows: dict[str, list[ResultRow]] = defaultdict(list)
    for evaluated, address in zip(report.evaluations, addresses, strict=True):
        rows[address] += rows_of(evaluated, address)
    return (SkillHistory(skill=address, results=own) for address, own in rows.items())


def _left_out(evaluated: Evaluated, detail: ResultDetail, is_shared: bool) -> Notice | None:
    trials = [trial for case in detail.cases for attempt in case.attempts for trial in attempt.trials.values()]
    absent = sum(trial.document is None for trial in trials)
    if is_shared:
        return Notice(kind="note", title="A shared report has no prompts, transcripts or files.") if trials else None
    if absent:
        title = f"This report has no room for the transcripts of {absent:,} of these {len(trials):,} trials."
    elif evaluated.store and not evaluated.cases:
        title = "A sweep's report has no cases or transcripts."
    else:
        return None
    return Notice(kind="note", title=title, remedy="The viewer has them all.", command=viewing_command(evaluated))
