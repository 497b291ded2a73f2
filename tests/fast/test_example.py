"""The example skill of the quick start."""

import skilltrial
from harness.invoice_example import EXAMPLE


def test_it_passes_validation():
    (report,) = skilltrial.validate(EXAMPLE, fail_on="warning")
    assert [str(finding) for finding in report.findings if finding.severity != "advice"] == []
