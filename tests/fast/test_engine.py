"""The engine and the evaluation layer, with fakes of the store and the sandbox."""

import asyncio

import pytest

from harness.fakes import FakeAgents, FakeSandbox, MemoryStore, answering_model
from harness.gateway import CALL_USD, until
from harness.skills import cases
from skilltrial.engine.run import Run, RunObserver
from skilltrial.engine.scheduler import Engine
from skilltrial.engine.scopes import Group
from skilltrial.errors import Unavailable
from skilltrial.evaluation import designs, history
from skilltrial.evaluation.catalog import plan_catalog
from skilltrial.evaluation.designs import design_v1, make_design
from skilltrial.evaluation.results import read_results, results_of_run
from skilltrial.evaluation.starting import RunRequest, start_run
from skilltrial.evaluation.states import save_state
from skilltrial.grading import grader
from skilltrial.model import agents
from skilltrial.model.models import Price
from skilltrial.model.specs import Agent, Limits
from skilltrial.ports import Budget
from skilltrial.store import layout
from skilltrial.util import retry
from skilltrial_gateway.service import GatewayService
from skilltrial_local.discovery import LocalSource


class World:
    def __init__(self):
        self.store, self.model = MemoryStore(), answering_model()
        self.gateway = GatewayService(self.store, {"held": self.model})
        self.agents = FakeAgents(self.gateway)
        self.engine = Engine(self.store, self.gateway, grader.Grader(self.gateway.complete), slots=4)
        self.engine.begin()

    async def start(self, skill, cap=None, retry_lost=False):
        models = {"held": self.model.model}
        agent = Agent(name="builtin", model="held")
        design = make_design([agent], [], models, {}, attempts=1, limits=Limits(), sandbox="fake")
        (planned,) = plan_catalog(LocalSource((skill,), (), "s3://memory"), [skill], design)
        entries = await history.runs_of(self.store, layout.LOCAL_TENANT, planned.name)
        trees = planned.suite.trees.values()
        request = RunRequest(planned.plan, entries, design_v1(design, models), trees, retry_lost=retry_lost)
        stored = (await start_run(self.store, request)).stored
        prices, group = {"held": self.model.price}, Group(self.engine.cluster)
        run = Run(stored.ref, stored.progress, stored.batches, FakeSandbox(self.agents), prices, group, RunObserver())
        await run.scope.set_budget(self.gateway, Budget(account=f"spend/{planned.name}", usd=cap))
        self.engine.add(run)
        return run

    async def finish(self, run):
        """Its results, which the store must give too."""
        await until(lambda: run.at_rest)
        results = results_of_run(run)
        await save_state(self.store, run, results.results)
        await self.engine.remove(run)
        stored = await read_results(self.store, run.ref)
        assert (stored.phase, stored.problem, stored.results) == (results.phase, results.problem, results.results)
        return results

    async def measure(self, skill, **options):
        return await self.finish(await self.start(skill, **options))


@pytest.fixture
def world():
    return World()


async def test_a_cap_is_not_lost_on_a_wave_of_trials_that_cost_more_than_the_first(world, make_skill):
    world.engine.cluster.slots = 32
    world.agents.calls = lambda _: 3 if len(world.agents.jobs) <= 2 else 5
    (result,) = (await world.measure(make_skill(cases(30)), cap=10)).results
    assert result.pairs == 10


async def test_runs_share_the_slots_and_never_exceed_them(world, make_skill):
    world.agents.may_finish.clear()
    runs = [await world.start(make_skill(cases(5), name)) for name in ("one", "two")]
    await until(lambda: world.agents.working == 4)
    world.agents.may_finish.set()
    assert [(await world.finish(run)).results[0].pairs for run in runs] == [5, 5]
    assert world.agents.most_at_once == 4
    assert world.engine.cluster.is_idle


async def test_a_run_stops_at_its_cap_and_goes_on_when_it_is_raised(world, make_skill):
    skill = make_skill(cases(10))
    capped = await world.measure(skill, cap=1)
    assert (capped.phase, capped.cap.usd) == ("Capped", 1)
    assert capped.results[0].cost_usd <= 1
    assert (await world.measure(skill, cap=5)).results[0].cost_usd == pytest.approx(world.model.calls * CALL_USD)
    assert len(world.store.records("grades")) == 20


async def test_a_trial_is_given_up_after_three_tries_and_stays_so(world, make_skill):
    world.agents.breaks = lambda job: "(1)" in job.prompt and bool(job.skills)
    skill = make_skill(cases(3))
    first = await world.measure(skill)
    assert (first.phase, first.results[0].lost.with_) == ("Complete", 1)
    assert len(world.agents.jobs) == 5 + 3
    assert (await world.measure(skill)).results == first.results
    world.agents.breaks = lambda job: False
    assert (await world.measure(skill, retry_lost=True)).results[0].pairs == 3
    assert len(world.agents.jobs) == 5 + 3 + 1


async def test_losses_that_stopped_a_run_are_tried_again_without_being_asked(world, make_skill):
    world.agents.breaks = lambda job: True
    skill = make_skill(cases(50))
    assert (await world.measure(skill)).phase == "Failed"
    assert len(world.agents.jobs) < 50
    world.agents.breaks = lambda job: False
    mended = await world.measure(skill)
    assert (mended.phase, mended.results[0].pairs) == ("Complete", 50)


async def test_an_outage_of_the_store_delays_trials_and_repeats_none(world, make_skill):
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(2)))
    await until(lambda: world.agents.working == 4)
    world.store.is_down = True
    world.agents.may_finish.set()
    await until(lambda: world.store.refused >= 4)
    assert run.progress.graded == 0
    world.store.is_down = False
    assert (await world.finish(run)).results[0].pairs == 2
    assert len(world.agents.jobs) == 4


async def test_a_removed_run_frees_its_slots_and_scores_nothing(world, make_skill):
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(4)))
    await until(lambda: world.agents.working == 4)
    await asyncio.gather(world.engine.remove(run), world.engine.remove(run))
    assert world.engine.cluster.is_idle
    assert world.store.records("executions") == world.store.records("losses") == []


async def test_a_new_judge_or_agent_is_named_in_the_result_and_never_paired_with_the_old(
    world, make_skill, monkeypatch
):
    skill = make_skill(cases(10))
    await world.measure(skill, cap=1)
    executed = len(world.store.records("executions"))
    for module in (designs, grader):
        monkeypatch.setattr(module, "JUDGE_VERSION", 99)
    (result,) = (await world.measure(skill)).results
    assert (result.judge_version, result.agent_version) == (99, "1")
    assert len(world.store.records("executions")) == 20
    assert len(world.store.records("grades")) == executed + 20
    monkeypatch.setitem(agents.AGENTS, "builtin", agents.AGENTS["builtin"]._replace(version=2))
    (result,) = (await world.measure(skill)).results
    assert (result.agent_version, result.pairs) == ("2", 10)
    assert len(world.store.records("executions")) == 40


async def test_neither_a_run_nor_the_list_of_runs_lists_another_skills_trials(world, make_skill):
    await world.measure(make_skill(cases(3), "other"))
    world.store.listed.clear()
    await world.measure(make_skill(cases(1)))
    assert [entry.skill for entry in await history.all_runs(world.store)] == ["demo", "other"]
    assert [key.partition("/")[0] for key in world.store.listed if "/other/" in key] == ["index"]


async def test_until_a_trial_is_measured_it_is_expected_to_fill_its_limit_with_cache_reads(world, make_skill):
    """Twenty million of them fit the limit, and at this price cost $10. Any other tokens would cost $1."""
    world.model.price = Price(input=1, output=1, cached_input=0.5)
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(4)), cap=30)
    await until(lambda: world.agents.working >= 2)
    assert run.scope.running == 2
    assert run.scope.reserved_usd == 20
    world.agents.may_finish.set()
    await world.finish(run)


AWAY = "the gateway is unavailable"


def fail_while(monkeypatch, target, method, is_away, reason=AWAY):
    works = getattr(target, method)

    async def call(*arguments):
        if is_away():
            raise Unavailable(reason)
        return await works(*arguments)

    monkeypatch.setattr(target, method, call)


async def test_a_trial_whose_sandbox_ends_no_longer_waits_for_the_gateway(world, make_skill, monkeypatch):
    async def remove(_, key):
        removing.append(key)
        await may_remove.wait()

    removing, may_remove = [], asyncio.Event()
    monkeypatch.setattr(FakeSandbox, "remove", remove)
    fail_while(monkeypatch, world.gateway, "wait", lambda: True)
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(1)))
    await until(lambda: list(run.waiting.values()) == [AWAY] * 2)
    world.agents.may_finish.set()
    await until(lambda: len(removing) == 2)
    await asyncio.sleep(0)
    assert run.waiting == {}
    may_remove.set()
    await world.finish(run)


async def test_a_wait_that_is_given_up_leaves_the_reason_of_the_next_step(world, make_skill, monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 3600)  # No second failure gives the reason again.
    fail_while(monkeypatch, world.gateway, "wait", lambda: True)
    fail_while(monkeypatch, world.gateway, "close", lambda: not run.suspended, "it cannot close")
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(1)))
    await until(lambda: len(run.waiting) == 2)
    world.agents.may_finish.set()
    await until(lambda: world.agents.working == 0 and AWAY not in run.waiting.values())
    await asyncio.sleep(0)
    assert list(run.waiting.values()) == ["it cannot close"] * 2
    run.suspended = True
    await world.engine.remove(run)


async def test_a_gateway_that_is_back_is_not_waited_for_until_the_agent_ends(world, make_skill, monkeypatch):
    monkeypatch.setattr(retry, "CONNECTED_SECONDS", 0.01)
    outage = [True]
    fail_while(monkeypatch, world.gateway, "wait", lambda: outage)
    world.agents.may_finish.clear()
    run = await world.start(make_skill(cases(1)))
    await until(lambda: len(run.waiting) == 2)
    outage.clear()
    await until(lambda: not run.waiting)
    assert (world.agents.working, run.is_working) == (2, True)
    world.agents.may_finish.set()
    await world.finish(run)


async def test_the_gateways_return_leaves_the_reason_of_a_sandbox_without_a_place(world, make_skill, monkeypatch):
    async def run_once_placed(sandbox, launch):
        launch.waiting("no node has room")
        await has_room.wait()
        launch.placed()
        return await works(sandbox, launch)

    works, has_room, outage = FakeSandbox.run, asyncio.Event(), [True]
    monkeypatch.setattr(FakeSandbox, "run", run_once_placed)
    monkeypatch.setattr(retry, "CONNECTED_SECONDS", 0.01)
    fail_while(monkeypatch, world.gateway, "wait", lambda: outage)
    run = await world.start(make_skill(cases(1)))
    await until(lambda: list(run.waiting.values()) == [AWAY] * 2)
    outage.clear()
    await until(lambda: list(run.waiting.values()) == ["no node has room"] * 2)
    has_room.set()
    assert (await world.finish(run)).results[0].pairs == 1
