"""Editing what is measured, against a fake Kubernetes API."""

import copy

import pytest

from harness.fake_cluster import METHOD, condition
from harness.gateway import CALL_USD, until
from harness.reconciling import quick_cluster, reaches
from harness.skills import FACT, cases, catalog, skill_files
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.model.specs import EvaluationSpec
from skilltrial.reports.lookup import RunFinder
from skilltrial_operator.reconciling.requests import Request

KINDS = pytest.mark.parametrize(("kind", "trials"), [("evaluate", 6), ("sweep", 8)])


@pytest.fixture
def cluster(monkeypatch):
    return quick_cluster(monkeypatch)


async def edit_method(cluster, name, **changes):
    template = cluster.kube.resources[name]["spec"].get("template")
    await cluster.edit(name, **({"template": template | changes} if template else changes))


@KINDS
async def test_more_attempts_or_agents_begin_a_run_that_pays_only_for_those(cluster, kind, trials):
    async with cluster.operator():
        await getattr(cluster, kind)("demo")
        assert (await cluster.at_rest("demo"))["run"] == 1
        await edit_method(cluster, "demo", attempts=2)
        second = await cluster.at_rest("demo")
        assert len(cluster.agents.jobs) == 2 * trials
        await edit_method(cluster, "demo", agents=[*METHOD["agents"], {"name": "builtin", "model": "scripted"}])
        third = await cluster.at_rest("demo")
    assert (second["run"], second["trials"]["graded"], second["trials"]["stored"]) == (2, 2 * trials, trials)
    assert second["costUsd"] == pytest.approx(trials * CALL_USD)
    assert (third["run"], third["trials"]["stored"], len(cluster.agents.jobs)) == (3, 2 * trials, 4 * trials)
    found = await RunFinder(cluster.store, "s3://skilltrial/results").named("team/demo")
    assert {len(run.agents) for run in found.runs} == {2}


async def test_another_source_or_exclusion_measures_only_the_skills_that_differ(cluster):
    cluster.add_files("next", catalog({"one": (cases(2), FACT), "two": (cases(2), f"{FACT} Revised.")}))
    async with cluster.operator():
        await cluster.sweep("demo")
        await cluster.at_rest("demo")
        await cluster.edit("demo", source={"configMap": {"name": "next"}})
        moved = await cluster.at_rest("demo")
        await cluster.edit("demo", exclude=["two"])
        narrowed = await cluster.at_rest("demo")
    assert moved["skills"] == {"total": 2, "unfinished": 0, "measured": 1, "unchanged": 1, "failed": 0}
    assert (narrowed["run"], narrowed["skills"]["total"], narrowed["costUsd"]) == (3, 1, 0)
    assert [name.split("-")[1] for name in cluster.kube.resources if name != "demo"] == ["one"]
    assert len(cluster.agents.jobs) == 8 + 4


async def edit_during_the_first_pair(cluster, kind):
    await getattr(cluster, kind)("demo", budget={"concurrency": 2})
    await until(lambda: cluster.agents.working == 2)
    await edit_method(cluster, "demo", attempts=2)
    await until(lambda: "a new run begins once" in cluster.status("demo").get("message", ""))


@KINDS
async def test_an_edit_in_mid_run_lets_the_trials_under_way_finish_and_uses_them(cluster, kind, trials):
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await edit_during_the_first_pair(cluster, kind)
        assert cluster.status("demo")["run"] == 1
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
    assert (status["run"], status["trials"]["graded"], status["trials"]["stored"]) == (2, 2 * trials, 2)
    assert len(cluster.agents.jobs) == 2 * trials
    assert cluster.agents.most_at_once == 2


@KINDS
async def test_an_edit_that_is_taken_back_in_time_begins_no_run(cluster, kind, trials):
    cluster.agents.may_finish.clear()
    async with cluster.operator():
        await edit_during_the_first_pair(cluster, kind)
        await edit_method(cluster, "demo", attempts=1)
        cluster.agents.may_finish.set()
        status = await cluster.at_rest("demo")
    assert (status["run"], status["trials"]["graded"]) == (1, trials)


@KINDS
async def test_an_edit_while_no_operator_runs_is_seen_and_a_restart_alone_begins_nothing(cluster, kind, trials):
    async with cluster.operator():
        await getattr(cluster, kind)("demo")
        await cluster.at_rest("demo")
    spec = cluster.kube.resources["demo"]["spec"]
    cluster.kube.edit("demo", {"template": spec["template"] | {"attempts": 2}} if kind == "sweep" else {"attempts": 2})
    async with cluster.operator():
        await cluster.at_rest("demo")
    async with cluster.operator():
        await cluster.edit("demo", budget={"concurrency": 3}, gate={"minLift": -1})
        status = await cluster.at_rest("demo")
    assert (status["run"], status["trials"]["graded"], len(cluster.agents.jobs)) == (2, 2 * trials, 2 * trials)
    assert condition(status, "GatePassed")["status"] == "True"


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_the_rerun_annotation_fetches_the_source_again_once_for_each_value(cluster, kind):
    async with cluster.operator():
        await getattr(cluster, kind)("demo", "skill")
        await cluster.at_rest("demo")
        stale = copy.deepcopy(cluster.kube.resources["demo"])
        stale["metadata"]["annotations"] = {"skilltrial.dev/rerun": "older"}
        cluster.add_files("skill", skill_files(cases(4)))
        await cluster.annotate("demo", rerun="monday")
        status = await reaches(cluster, "demo", "Complete", run=2)
        await cluster.controller.handle(stale, is_deleted=False)
        await cluster.annotate("demo", rerun=None)
        await cluster.edit("demo", gate={"minLift": -1})
        assert (await cluster.at_rest("demo"))["run"] == 2
    assert (status["observed"]["rerun"], status["trials"]["stored"], len(cluster.agents.jobs)) == ("monday", 6, 8)


@pytest.mark.parametrize("kind", ["evaluate", "sweep"])
async def test_an_edit_mends_a_manifest_that_could_not_be_planned(cluster, kind):
    async with cluster.operator():
        await getattr(cluster, kind)("demo", "mistyped")
        assert "no ConfigMap 'mistyped'" in (await cluster.at_rest("demo"))["message"]
        await cluster.edit("demo", **{"source" if kind == "sweep" else "skill": {"configMap": {"name": "skill"}}})
        assert (await cluster.at_rest("demo"))["phase"] == "Complete"


@pytest.mark.parametrize(
    ("kind", "spec_type", "digest"),
    [("SkillEvaluation", EvaluationSpec, "cfcd1d075207e23c9471"), ("SkillSweep", SweepSpec, "c7ed502d53757c401562")],
)
def test_the_digest_of_a_spec_is_pinned_and_ignores_defaults_and_controls(kind, spec_type, digest):
    """If it changed, an upgrade would begin a new run of every resource."""
    source = {"git": {"url": "https://git.example.test/skills", "ref": "main"}}
    spec = {"source": source, "template": METHOD} if spec_type is SweepSpec else {"skill": source, **METHOD}
    defaulted = spec_type.model_validate(spec | {"suspend": True, "budget": {"usd": 3}}).model_dump(exclude_none=True)
    bodies = ({"kind": kind, "metadata": {"namespace": "team"}, "spec": each} for each in (spec, defaulted))
    assert {Request(body).spec for body in bodies} == {digest}


def test_every_field_is_either_measured_or_a_control():
    controls = {"budget", "suspend", "gate", "retry_lost", "ttl_seconds_after_finished"}
    assert EvaluationSpec.model_fields.keys() - EvaluationSpec.MEASURED == {*controls, "evidence"}
    assert SweepSpec.model_fields.keys() - SweepSpec.MEASURED == {*controls, "template", "skip_unchanged", "schedule"}
