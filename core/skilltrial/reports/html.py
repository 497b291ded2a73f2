"""A report as one HTML file, for whoever has only the report: it has no transcripts, files or earlier revisions."""

from skilltrial.reports.model import Report
from skilltrial.reports.page.shell import static_page
from skilltrial.reports.viewer.embedding import documents_of


def html(report: Report) -> str:
    return static_page(documents_of(report))
