"""A conversation in pods, with the simulated user at the gateway."""

from harness.conversations import asking_skill


def test_a_skill_that_must_ask_shows_its_lift_with_a_simulated_user(release, team):
    agents = [{"name": agent, "model": "native"} for agent in ("chat", "claude-code")]
    team.submit("asking", asking_skill(), agents=agents)
    status = team.wait("asking")
    assert [result["score"] for result in status["results"]] == [{"with": 1, "without": 0}] * 2, status
    executions = release.records(f"{status['trialStore']}/executions").values()
    user_calls = [(e["trial"]["arm"], usage["calls"]) for e in executions for usage in e["userUsage"].values()]
    assert sorted(user_calls) == [("with", 2), ("with", 2), ("without", 1), ("without", 1)]
