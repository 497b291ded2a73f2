"""Whole catalogs: ranking, skipping, shards, schedules and shared budgets."""

import json

import pytest

from harness.cluster import eventually
from harness.docs import blocks
from harness.evaluations import sweep
from harness.release import CLUSTER_SLOTS, GIT_URL, NAMESPACE_CAP, STAND_INS
from harness.skills import FACT, cases, catalog, manifest, skill_files, write_files
from harness.tools import REPOSITORY
from harness.viewing import StaticReport

HARD = {"id": "hard", "prompt": "Who?", "assertions": [{"type": "contains", "phrase": "nobody knows this"}]}
SKILLS = {"best": (cases(2), FACT), "partial": ([*cases(1), HARD], FACT), "idle": (cases(1), "Nothing.")}


def source(repository):
    return {"git": {"url": f"{GIT_URL}/{repository}", "ref": "main", "path": "skills"}}


def ranking_in(release, status):
    return json.loads(release.read(status["report"].replace("report.html", "report.json")))["ranking"]


def test_a_catalog_is_fetched_once_and_ranked_as_on_a_laptop_and_not_paid_for_twice(release, team, laptop):
    files = catalog(SKILLS) | catalog({"best": SKILLS["best"]}, "skills/copies")
    files |= {"skills/bare/SKILL.md": manifest("bare")}
    commit = release.commit("catalog.git", files | catalog({"draft": (cases(1), FACT)}, "skills/drafts"))
    before = release.model_totals()
    first = team.sweep("first", source("catalog.git"), exclude=["drafts"], gate={"minLift": 0.9})
    status = team.wait(first)

    assert status["skills"] == {"total": 4, "unfinished": 0, "measured": 3, "unchanged": 0, "failed": 1}
    assert status["commit"] == commit
    assert status["trials"]["graded"] == 10
    assert status["costUsd"] == pytest.approx(release.billed_since(before))
    assert status["problems"] == [
        f"bare: {GIT_URL}/catalog.git: nothing to grade: no cases: add them to evals/evals.json"
    ]
    assert release.cluster.kubectl("logs", "-n", STAND_INS, "servers").count("GET /catalog.git/info/refs") == 1
    children = team.evaluations()
    assert {child["metadata"]["ownerReferences"][0]["name"] for child in children} == {"first"}
    assert {child["spec"]["skill"]["git"]["ref"] for child in children} == {commit}
    same_model = ["--agent", "chat", "--price", "3,15", "--max-output-tokens", 200]
    local = laptop.run(write_files(laptop.folder, files) / "skills", *same_model).json
    assert ranking_in(release, status) == local["ranking"]
    assert [entry["skill"] for entry in status["top"]] == ["best", "partial", "idle"]
    assert "| 1 | best |" in release.read(status["report"].replace(".html", ".md"))
    assert [c["reason"] for c in status["conditions"] if c["type"] == "GatePassed"] == ["GateUndecided"]

    release.commit("catalog.git", catalog({"idle": (cases(1), FACT), "best": (cases(3), FACT)}))
    before = release.model_totals()
    again = team.wait(
        team.sweep("again", source("catalog.git"), include=["best", "partial", "idle"], exclude=["copies"])
    )
    assert again["skills"]["measured"] == 2
    assert again["skills"]["unchanged"] == 1
    assert release.model_totals()["calls"] - before["calls"] == 4, "the edited skill's pair, and the new case's"
    assert again["costUsd"] == pytest.approx(release.billed_since(before))
    assert {entry["skill"]: entry["pairs"] for entry in again["top"]} == {"best": 3, "partial": 2, "idle": 1}
    _, *rows = team.kubectl("get", "skillevaluations", "-l", "skilltrial.dev/sweep=first").splitlines()
    assert [row.split()[0] for row in rows] == [child["metadata"]["name"] for child in children]

    for run in (again["report"], f"{team.namespace}/again"):
        read = json.loads(release.command("report", run, "--json", "--store", "s3://skilltrial/results"))
        assert [(e["skill"], len(e["trials"])) for e in read["evaluations"]] == [
            ("best", 6),
            ("idle", 2),
            ("partial", 4),
        ]
        assert [entry["lift"] for entry in read["ranking"]] == [entry["lift"] for entry in again["top"]]

    team.edit(first, ttlSecondsAfterFinished=1)
    eventually(lambda: "first" not in team.kubectl("get", "skillsweeps,skillevaluations"))
    assert ranking_in(release, status) == local["ranking"]


def test_shards_share_one_report_and_a_schedule_measures_only_what_changed(release, new_team):
    nightly, sharded = new_team(), new_team()
    release.commit("nightly.git", catalog({name: (cases(1), FACT) for name in "ab"}))
    scheduled = nightly.sweep("nightly", source("nightly.git"), schedule="* * * * *")
    nightly.until(scheduled, lambda status: status["phase"] == "Complete")
    nightly.edit(scheduled, suspend=True)  # Or else the run of the next commit could come and go unseen.
    commit = release.commit("nightly.git", catalog({"b": (cases(1), "Nothing.")}))

    release.commit("sharded.git", catalog({name: (cases(1), FACT) for name in "abcde"}))
    shards = []
    for index in range(2):
        shards.append(sharded.sweep(f"shard-{index}", source("sharded.git"), shard={"index": index, "count": 2}))
        status = sharded.wait(shards[-1])
        assert 0 < status["skills"]["total"] < 5
        page = StaticReport(text=release.read(status["report"]))
        assert any(b"These shards have not reported: 1" in shown for shown in page.documents.values()) is (index == 0)
    assert sorted(entry["skill"] for entry in ranking_in(release, status)) == list("abcde")
    assert len(sharded.evaluations()) == 5

    nightly.edit(scheduled, suspend=False)
    nightly.until(scheduled, lambda status: status.get("commit") == commit)
    nightly.edit(scheduled, schedule=None)
    later = nightly.wait(scheduled)
    assert later["run"] > 1
    assert later["skills"]["unchanged"] == 1
    assert (later["trials"]["graded"], later["trials"]["stored"]) == (4, 2)
    assert [(entry["skill"], entry["lift"]["value"]) for entry in later["top"]] == [("a", 1), ("b", 0)]
    assert sharded.until(shards[0], lambda first: first["report"] == status["report"])["shardsReported"] == 2


def test_a_sweep_stops_at_its_cap_across_a_restart_and_then_confirms_what_helps(release, team, history):
    harmful = cases(2, assertions=[{"type": "contains", "phrase": "not know"}])
    release.commit("capped.git", catalog({"good": (cases(2), FACT), "bad": (harmful, FACT)}))
    before, template = release.model_totals(), {"untilSettled": True, "attempts": None}
    name = team.sweep("capped", source("capped.git"), template, budget={"concurrency": 4, "usd": 0.008})
    capped = team.wait(name, "BudgetExhausted")
    assert "the sweep's cap of $0.008" in capped["message"]
    assert 0.004 < release.billed_since(before) == pytest.approx(capped["costUsd"])
    assert "2 of 2 evaluations are unfinished" in release.read(capped["report"])
    release.kill("operator")
    team.edit(name, budget={"usd": 0.009})
    team.until(name, lambda status: (status["observedGeneration"], status["phase"]) == (2, "Capped"))
    assert release.billed_since(before) <= 0.009

    team.edit(name, budget={"usd": 1})
    status = team.wait(name)
    assert status["verdicts"] == {"helps": 1, "confirmed": 1, "harms": 1, "noEffect": 0, "inconclusive": 0}
    assert status["costUsd"] == pytest.approx(release.billed_since(before))
    assert [child["spec"].get("evidence") for child in team.evaluations()] == [None, 40]
    assert history.most_at_once() == 4


def test_another_namespace_starts_as_soon_as_the_sweep_frees_one_pair(release, new_team, history, remote_hold):
    platform, other = new_team(), new_team()
    release.commit("large.git", catalog({f"skill-{n}": (cases(2, remote_hold.direction), FACT) for n in range(30)}))
    platform.sweep("large", source("large.git"), budget={"concurrency": 100})
    eventually(lambda: remote_hold.waiting >= CLUSTER_SLOTS)
    other.submit("small", skill_files(cases(5)))
    other.until("small", lambda status: status["trials"]["queued"] or status["trials"]["graded"])
    queued_at = len(history.events)
    remote_hold.release(2)
    assert other.wait("small")["trials"]["graded"] == 10
    changes = [(e["type"], e["object"]["metadata"]["labels"]["skilltrial.dev/namespace"]) for e in history.events]
    before_its_first = changes[queued_at : changes.index(("ADDED", other.namespace))]
    assert ("ADDED", platform.namespace) not in before_its_first
    assert platform.status("skillsweep/large")["trials"]["queued"] > 60
    assert history.most_at_once() == CLUSTER_SLOTS


def test_a_namespace_has_one_budget_for_all_of_its_work(release, new_team, history):
    team, before = new_team("rationed"), release.model_totals()
    for name in ("one", "two"):
        team.submit(name, skill_files(cases(20)))
    for name in ("one", "two"):
        assert "the namespace's cap" in team.wait(name, "BudgetExhausted")["message"]
    team.kubectl("delete", "skillevaluations", "--all")
    team.submit("three", skill_files(cases(20)))
    team.submit("unpriced", skill_files(cases(1)), agents=[{"name": "chat", "model": "unpriced"}])
    team.wait("three", "BudgetExhausted")
    assert "the namespace's cap in dollars needs a price" in team.failure("unpriced")["message"]
    assert 0.5 * NAMESPACE_CAP < release.billed_since(before) <= NAMESPACE_CAP
    assert history.most_at_once() == 2


def test_a_wrong_key_or_manifest_stops_the_whole_sweep_with_its_cause(release, team, history):
    release.commit("doomed.git", catalog({f"skill-{n}": (cases(2), FACT) for n in range(8)}))
    keyless = {"agents": [{"name": "chat", "model": "keyless"}]}
    key = team.sweep("key", source("doomed.git"), keyless, budget={"concurrency": 2})
    globs = team.sweep("globs", source("doomed.git"), include=["other-*"])
    cron = team.sweep("cron", source("doomed.git"), schedule="61 * * * *")
    assert "answered 401" in team.failure(key)["message"]
    assert "leave none of the 8 skills" in team.failure(globs)["message"]
    assert "spec.schedule" in team.failure(cron)["message"]
    pasted = team.sweep("pasted", source("doomed.git"), schedule="0 3 * * *\u00a0")
    assert team.failure(pasted)["reason"] == "InvalidInput"
    eventually(lambda: len(history.created) >= 4 and not team.pods())
    assert len(history.created) == 4, "one pair each of two skills"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"shard": {"index": 2, "count": 2}}, "index counts from 0"),
        ({"schedule": "nightly"}, "spec.schedule"),
        ({"schedule": "0 3 * * *", "ttlSecondsAfterFinished": 60}, "never finishes"),
    ],
)
def test_a_bad_sweep_is_rejected_when_applied(release, spec, cause):
    document = json.dumps(sweep("bad", "default", source("any.git"), **spec))
    done = release.cluster.run("kubectl", "apply", "--dry-run=server", "--filename=-", stdin=document, check=False)
    assert cause in done.stderr


def test_the_manifests_in_the_docs_and_examples_are_accepted(release):
    manifests = [block for block in blocks("yaml") if block.startswith("apiVersion")]
    manifests += [path.read_text() for path in REPOSITORY.glob("examples/*.yaml")]
    arguments = ["--dry-run=server", "--validate=strict", "--filename=-"]
    assert release.cluster.kubectl("apply", *arguments, stdin="---\n".join(manifests)).count("created") == 8
