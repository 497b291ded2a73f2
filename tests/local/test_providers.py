"""Every agent and the judge on every provider, against strict stand-ins behind a proxy and a private CA."""

import pytest

from harness.clis import EACH_CLI
from harness.providers import MODELS, serving_providers
from harness.skills import FACT, cases, scripted_skill, skill_files, write_files

# The gateway learns what these servers need from their first refusal, which costs nothing.
LEARNT = ("Function tools with reasoning_effort are not supported for my-deployment", "response_format type")


@pytest.fixture
def providers(tmp_path):
    with serving_providers(tmp_path) as served:
        yield served
        assert [refusal for refusal in served.refusals if not any(text in refusal for text in LEARNT)] == []


def problems(done):
    return [result["problems"] for result in done.json["results"]]


def each(flag):
    return [word for model in MODELS for word in (flag, model)]


@pytest.mark.parametrize("agent", ["chat", "builtin", *EACH_CLI])
def test_each_agent_uses_its_skill_on_every_provider_and_is_metered_as_it_is_billed(laptop, providers, agent):
    # A case that only asks for the skill to be loaded has no second arm, which halves the time.
    dataset = cases(1, "[[run: sh .[ac]*/skills/*/scripts/code.sh]]", assertions=[], should_trigger=True)
    skill = write_files(
        laptop.folder / "demo", scripted_skill() | skill_files(cases(1) if agent == "chat" else dataset)
    )
    arguments = ["--agent", agent, *each("--model"), "--attempts=1", "--concurrency=2"]
    done = laptop.command("run", skill, "--json", *arguments, **providers.environment)
    executions = [record for record in laptop.records("executions") if record["trial"]["arm"] == "with"]
    reports = {record["trial"]["agent"]["model"]: record["report"] for record in executions}
    assert {model: report["answer"] for model, report in reports.items()} == dict.fromkeys(MODELS, FACT), problems(done)
    if agent != "chat":
        assert [[file["path"] for file in report["files"]] for report in reports.values()] == [["code.txt"]] * len(
            MODELS
        )
    assert laptop.records("faults") == []
    assert sum(result["tokens"] for result in done.json["results"]) == providers.tokens


def test_every_provider_can_judge(laptop, make_skill, providers):
    skill = make_skill(cases(1, assertions=["Gives '4711'"]))
    arguments = ["--agent=chat", "--model", MODELS[0], *each("--judge-model"), "--attempts=1"]
    done = laptop.command("run", skill, "--json", *arguments, **providers.environment)
    assert done.result["score"] == {"with": 1, "without": 0}, problems(done)
    assert laptop.by_arm("grades")["with"]["assessment"]["checks"][0]["votes"] == [True] * len(MODELS)
    assert done.result["tokens"] == providers.tokens
