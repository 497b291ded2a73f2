import random

from harness.skills import FACT, cases, catalog, skill_files, write_files
from harness.submitting import submit

CHAT = ("--attempts=1", "--agent=chat")


def test_a_skill_larger_than_a_config_map_is_measured_and_gated(team, tmp_path):
    files = skill_files(cases(6), body="Nothing.") | {"assets/noise": random.Random(0).randbytes(2_000_000)}
    skill = write_files(tmp_path / "demo", files | {".env": "TOKEN=local"})
    code, output, said = submit(team, skill, *CHAT, "--model=scripted", "--min-lift=50", "--ttl=86400")
    assert code == 1
    assert output["results"][0]["pairs"] == 6
    assert "gate failed: demo" in said
    (evaluation,) = team.evaluations()
    assert evaluation["spec"]["skill"]["upload"]["parts"] == 3
    assert evaluation["spec"]["ttlSecondsAfterFinished"] == 86400
    assert {c["type"]: c["status"] for c in evaluation["status"]["conditions"]}["GatePassed"] == "False"
    assert "demo" not in team.kubectl("get", "configmaps")
    code, _, said = submit(team, skill, *CHAT, "--model=reserved")
    assert code == 2
    assert "no model 'reserved'" in said


def test_a_folder_becomes_a_sweep_with_the_files_that_its_cases_borrow(team, tmp_path):
    borrowing = cases(1, files=["shared/note.txt"])
    files = catalog({"good": (cases(1), FACT), "borrows": (borrowing, "Nothing.")}, "team") | {"shared/note.txt": FACT}
    code, output, _ = submit(team, write_files(tmp_path, files), *CHAT, "--model=scripted")
    assert code == 0
    assert [entry["skill"] for entry in output["ranking"]] == ["good", "borrows"]
    assert output["results"][0]["score"] == {"with": 1, "without": 1}
    code, output, said = submit(team, write_files(tmp_path, {"team/empty/SKILL.md": ""}), *CHAT, "--model=scripted")
    assert code == 2
    assert "SKILL.md: is empty" in said
    assert [(result["pairs"], result["tokens"]) for result in output["results"]] == [(1, 0), (1, 0), (0, None)]
