"""Documents that real libraries write in pods are read by the judge on Ray."""

import pytest

from harness.documents import skill_that_makes_documents
from harness.release import PYTHON


@pytest.mark.parametrize(("figure", "without"), [("4.1", 6 / 7), ("9.9", 0)], ids=["equal", "worse"])
def test_documents_are_graded_by_their_content_whichever_route_made_them(team, figure, without):
    agents = [{"name": "builtin", "model": "scripted"}]
    files = skill_that_makes_documents(PYTHON, figure)
    team.submit("demo", files, agents=agents, judge={"model": "scripted"}, sandbox={"profile": "document-libraries"})
    (result,) = team.wait("demo")["results"]
    assert result["score"] == pytest.approx({"with": 6 / 7, "without": without})
