"""`route` and `improve` as resources, in real pods."""

import json

from harness.evaluations import evaluation
from harness.improvable import defective_skill
from harness.members import Member
from harness.release import GIT_URL
from harness.skills import FACT, cases, catalog

BUILTIN = [{"name": "builtin", "model": "scripted"}]


def test_a_sweep_routes_as_a_laptop_does_and_its_team_reads_the_findings(release, team, laptop):
    """The scripted model always loads the first skill that it is offered."""
    skills = {name: (cases(2, f"Ask the {name}"), FACT) for name in ("first", "second")}
    release.commit("routed.git", catalog(skills))
    source, before = {"git": {"url": f"{GIT_URL}/routed.git", "ref": "main", "path": "skills"}}, release.model_totals()
    status = team.wait(team.sweep("routed", source, {"agents": BUILTIN}, route={"growth": False, "new": ["second"]}))
    (agent,) = status["routing"]
    assert (agent["recall"], agent["takers"]) == (0.5, [{"skill": "first", "trials": 2, "skills": 1}])
    assert {each["type"]: each["status"] for each in status["conditions"]}["GatePassed"] == "True"
    assert status["costUsd"] == round(release.billed_since(before), 10)
    assert (team.evaluations(), team.pods()) == ([], [])
    read = (
        Member(team, laptop.folder)
        .bind("--clusterrole=view")
        .command("report", "-n", team.namespace, "routed", "--json")
    )
    assert [skill["takenBy"] for skill in read.json["routings"][0]["skills"]] == [{}, {"first": 2}]


def test_an_evaluation_mends_a_defect_although_its_operator_is_killed(release, team):
    team.submit("mend", defective_skill(), agents=BUILTIN, improve={"rounds": 1, "pairs": 10})
    team.until("mend", lambda status: status["trials"]["graded"] >= 8)
    release.kill("operator")
    improvement = team.wait("mend", seconds=300)["improvement"]
    assert (improvement["outcome"], improvement["gain"]["value"]) == ("improved", 1)
    assert "+Read the code first: [[run: find . -name code.txt" in improvement["patch"]
    plain = evaluation("mend", team.namespace, agents=BUILTIN)
    refusal = team.cluster.run("kubectl", "apply", "--filename=-", stdin=json.dumps(plain), check=False)
    assert "improve cannot be added or removed" in refusal.stderr
