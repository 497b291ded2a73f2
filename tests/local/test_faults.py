"""Faults on one machine. `--long` makes the killed run 1,200 trials."""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest
from aiohttp import web

from harness.cluster import eventually
from harness.local import Laptop
from harness.skills import FACT, cases, write_files
from harness.workloads import AGENTS, GREED, MISBEHAVIOUR, STREAMER, figures, mixed_skill, scripted_cases


def is_running(pattern):
    return subprocess.run(["pgrep", "-f", pattern], capture_output=True, check=False).returncode == 0


def test_a_command_that_is_killed_again_and_again_ends_with_the_undisturbed_result(laptop, model, tmp_path, request):
    trials, kills = (1200, 12) if request.config.getoption("--long") else (40, 3)
    chance, skill = (
        random.Random(request.config.getoption("--seed")),
        write_files(tmp_path / "demo", mixed_skill(trials)),
    )
    arguments = [
        "run",
        skill,
        *laptop.model,
        "--json",
        "--attempts=1",
        "--concurrency=4",
        *(f"--agent={a}" for a in AGENTS),
    ]
    seen = {}
    for moment in sorted(chance.sample(range(1, trials - 12), kills)):
        with laptop.start(*arguments) as process:
            eventually(lambda due=moment: len(list(laptop.store.glob("**/executions/*.json"))) >= due, every=0.05)
            process.kill()
        seen |= {path: path.read_bytes() for path in laptop.store.glob("**/executions/*.json") if path not in seen}
    before = len(model.requests)
    results = laptop.command(*arguments).json["results"]
    assert len(laptop.records("executions")) == len(laptop.records("grades")) == trials
    assert {path: path.read_bytes() for path in seen} == seen
    assert sum("response_format" not in body for body in model.requests[before:]) <= 2 * (trials - len(seen))
    (tmp_path / "calm").mkdir()
    assert figures(results) == figures(Laptop(tmp_path / "calm", model.url).command(*arguments).json["results"])


def test_an_agent_that_hangs_dies_with_the_command(laptop, make_skill):
    with laptop.start("run", make_skill(cases(1)), "--agent=command:sleep 6002", *laptop.model) as process:
        eventually(lambda: is_running("^sleep 6002"))
        process.kill()
    eventually(lambda: not is_running("^sleep 6002"), seconds=30)


@pytest.mark.parametrize("how", ["500", "half"])
def test_an_outage_of_a_model_that_has_worked_is_waited_out_with_few_calls(laptop, model, hold, tmp_path, how):
    agent = AGENTS[how == "half"]
    line = ["run", write_files(tmp_path / "demo", mixed_skill(32, hold.direction)), "--agent", agent, *laptop.model]
    hold.release(answered := 4)
    with laptop.start(*line, "--json", "--attempts=1", "--concurrency=4") as process:
        eventually(lambda: len(model.spans) == answered and hold.waiting)
        model.failing = how
        hold.release()
        if how == "500":
            time.sleep(8)  # the length of the outage
        else:  # until some trial has failed more often than it may outside an outage
            eventually(lambda: max(Counter(str(f["trial"]) for f in laptop.records("faults")).values(), default=0) > 2)
        model.failing, failed = None, len(model.requests) - answered
        (result,) = json.loads(process.communicate()[0])["results"]
    assert result["pairs"] == 8
    assert result["agentFailures"] == {"with": 0, "without": 0}
    assert failed < 30
    if how != "half":
        assert laptop.records("faults") == []


def test_one_request_that_always_fails_is_no_outage(laptop, make_skill, model):
    model.interfere = lambda body: (
        web.Response(status=500) if "(1)" in (t := json.dumps(body)) and "FACT" in t else None
    )
    result = laptop.run(make_skill(cases(3)), "--agent", "chat").result
    assert result["pairs"] == 2
    assert result["lost"]["with"] == 1
    assert {record["fault"]["reason"] for record in laptop.records("faults")} == {"ModelUnavailable"}
    failed_calls = len(model.requests) - model.totals["calls"]
    assert failed_calls <= 3 * 4, "three tries of four calls each, where an outage is probed for minutes"


def test_a_trial_that_ends_while_the_store_is_away_does_not_run_again(laptop, make_skill, model, hold, minio):
    line = [
        "run",
        make_skill(cases(1, hold.direction)),
        "--agent=chat",
        "--attempts=1",
        "--store=s3://bucket",
        "--json",
    ]
    with laptop.start(*line, *laptop.model, **minio.client) as process:
        eventually(lambda: hold.waiting == 2)
        minio.kill()
        hold.release()
        assert "waiting" in next(filter(lambda said: "waiting" in said, process.stderr))
        minio.start()
        assert json.loads(process.communicate()[0])["results"][0]["pairs"] == 1
    assert len(model.requests) == 2


def test_a_sandbox_that_is_killed_from_outside_runs_again(laptop, make_skill, hold):
    line = ["run", make_skill(cases(1, f"{FACT}\n{hold.direction}")), "--agent", STREAMER, "--attempts=1", "--json"]
    with laptop.start(*line, *laptop.model) as process:
        eventually(lambda: hold.waiting == 2)
        sandbox = subprocess.check_output(["pgrep", "-o", "-P", str(process.pid), "bwrap"], text=True).strip()
        subprocess.run(["pkill", f"-{signal.SIGKILL:d}", "-P", sandbox], check=True)
        hold.release()
        assert json.loads(process.communicate()[0])["results"][0]["score"] == {"with": 1, "without": 1}
    assert [record["fault"]["reason"] for record in laptop.records("faults")] == ["SandboxLost"]


def sandboxes_of(process):
    """The oldest comes first."""
    listing = subprocess.check_output(["ps", "--ppid", str(process.pid), "--sort=start_time", "-o", "pid=,comm="])
    return [int(line.split()[0]) for line in listing.decode().splitlines() if line.endswith("bwrap")]


def start_until_second_trial(laptop, make_skill, hold, *options):
    skill = make_skill(cases(2, f"{FACT}\n{hold.direction}"))
    line = ["run", skill, "--agent", STREAMER, "--attempts=1", "--concurrency=1", "--json"]
    process = laptop.start(*line, *laptop.model, *options)
    eventually(lambda: hold.waiting == 1)
    assert len(sandboxes_of(process)) == 1
    hold.release(1)
    eventually(lambda: hold.waiting == 1)
    return process


def test_a_spare_sandbox_serves_a_later_trial_and_one_that_is_killed_costs_no_try(laptop, make_skill, hold):
    with start_until_second_trial(laptop, make_skill, hold) as process:
        _, killed, spare = sandboxes_of(process)
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: killed not in sandboxes_of(process))
        hold.release(1)
        eventually(lambda: hold.waiting == 1)
        assert sandboxes_of(process)[0] == spare
        hold.release()
        assert json.loads(process.communicate()[0])["results"][0]["pairs"] == 2
    assert laptop.records("faults") == []


def test_no_sandbox_is_started_early_while_a_mounted_file_is_masked(laptop, make_skill, hold, tmp_path):
    project = write_files(tmp_path / "project", {".env": "A=1"})
    with start_until_second_trial(laptop, make_skill, hold, "--mount", project) as process:
        assert len(sandboxes_of(process)) == 1
        hold.release()
        assert json.loads(process.communicate()[0])["results"][0]["pairs"] == 2


@pytest.mark.parametrize(
    ("scripts", "seconds"),
    [(MISBEHAVIOUR, 1), (GREED | {"forks": ("for n in $(seq 1100); do sleep 6001 & done; wait", "crashed")}, 60)],
    ids=["misbehaving", "greedy"],
)
def test_an_agents_excess_is_its_own_failure_and_leaves_no_process(laptop, make_skill, scripts, seconds):
    own_sleep = f"sleep 6001.{os.getpid()}"  # tests that run beside this one have their own
    dataset = [case | {"prompt": case["prompt"].replace("sleep 6001", own_sleep)} for case in scripted_cases(scripts)]
    laptop.run(make_skill(dataset), "--agent=command:sh", "--timeout", seconds, "--memory", 200)
    endings = [(e["trial"]["case"], e["report"]["status"]) for e in laptop.records("executions")]
    assert sorted(endings) == sorted(2 * [(name, status) for name, (_, status) in scripts.items()])
    assert max(len(e["report"]["answer"]) for e in laptop.records("executions")) < 2**21
    assert not is_running(f"^{own_sleep}$")
