"""One run in real pods, under faults at seeded random moments. `--long` has every fault, and longer outages."""

import itertools
import random
import time
from collections import Counter
from datetime import datetime

import pytest

from harness import faults
from harness.cluster import eventually
from harness.ledger import at_most_billed
from harness.release import CLUSTER_SLOTS
from harness.skills import skill_files, write_files
from harness.workloads import AGENTS, GREED, MISBEHAVIOUR, figures, mixed_skill, scripted_cases
from skilltrial_operator.pods.spec import pod_name

SLOTS = 4
# The cap is near the cost of the run, so replicas that kept money from each other would stop it.
CAP_FOR_FAULTS, CAP_A_TRIAL = 0.5, 0.003
SHORT = [
    *("kill_the_gateway", "kill_a_ray_replica", "kill_trial_containers", "evict_trial_pods", "run_two_operators"),
    *("take_away_s3", "take_away_the_model", "take_away_the_api_server", "model_answers_401", "model_sends_half"),
]
# In the long form the seed picks one of these to last a minute, so that any three seeds in a row try each.
OUTAGES = ["take_away_the_model", "take_away_the_api_server", "take_away_s3"]
LONGEST_OUTAGE_SECONDS, OUTAGE_SECONDS = 60, 12
MAX_RETURN_SECONDS = 15  # from the end of an outage until work goes on


def inject(release, team, names, trials, seconds, longer, chance):
    """One at a time, each at a random point of its share of the run. Gives when each began and ended."""
    spans = []

    def await_grades(count, *may_be):
        status = team.until("run", lambda s: s["trials"]["graded"] >= count or s["phase"] in ("Complete", "Failed"))
        assert status["phase"] in ("Running", *may_be), status.get("message", "the run has ended before the faults")
        return status["trials"]["graded"]

    graded = SLOTS
    for number, name in enumerate(names):
        await_grades(max(graded, (number + chance.random()) * 0.5 * trials / len(names)))
        time.sleep(chance.random())
        began = time.time()
        getattr(faults.Faults(release, team, "run", longer.get(name, seconds)), name)()
        ended, status = time.time(), team.status("run")["trials"]
        graded = await_grades(status["graded"] + status["judging"] + SLOTS + 1, "Complete")
        spans.append((name, began, ended, time.time()))
    return spans


def report_returns(spans, costs, pod_starts):
    """Gives the seconds from the end of each fault until work went on."""
    returns = {}
    for name, began, ended, resumed in spans:
        next_pod = next((at for at in pod_starts if at > ended), resumed)
        print(
            f"{name}: {ended - began:.0f} s, a new pod after {next_pod - ended:.0f} s,"
            f" going again after {resumed - ended:.0f} s, {costs[name]} tries repeated"
        )
        returns[name] = resumed - ended
    return returns


def submit_misbehaving(team):
    greed = GREED | {"fills its disk": ("head -c 50M /dev/zero > large; sleep 60", "crashed")}  # evicted afterwards
    for name, scripts, seconds in (("misbehaving", MISBEHAVIOUR, 2), ("greedy", greed, 60)):
        spec = {"limits": {"timeoutSeconds": seconds}, "sandbox": {"profile": "small"}, "budget": {"concurrency": 2}}
        team.submit(name, skill_files(scripted_cases(scripts), name), agents=[{"name": "command:sh"}], **spec)


def require_scored_as_their_own(release, team):
    for name, scripts in (("misbehaving", MISBEHAVIOUR), ("greedy", GREED)):
        executions = release.records(team.wait(name)["trialStore"] + "/executions").values()
        endings = Counter((e["trial"]["case"], e["report"]["status"]) for e in executions)
        assert endings == {(case, status): 2 for case, (_, status) in scripts.items()}


def survive(release, team, pod_changes, laptop, names, trials, seconds, seed=0, misbehaving=False, longer=None):
    files, before = mixed_skill(trials, "[[sleep: 0.3]]"), release.model_totals()
    agents = [{"name": name, "model": "scripted"} for name in AGENTS]
    cap = CAP_FOR_FAULTS + CAP_A_TRIAL * trials
    team.submit("run", files, agents=agents, budget={"concurrency": SLOTS, "usd": cap})
    if misbehaving:
        submit_misbehaving(team)
    spans = inject(release, team, names, trials, seconds, longer or {}, random.Random(seed))
    status = team.wait("run", seconds=team.patience + trials)
    if misbehaving:
        require_scored_as_their_own(release, team)
    folder, records = status["trialStore"].removeprefix("s3://skilltrial/results/"), release.records_of(status)

    def kept(kind):
        return {key: record for key, record in records.items() if key.startswith(f"{kind}/")}

    def moment(record):
        return datetime.fromisoformat(record["finishedAt"]).timestamp()

    repeats = [moment(record) for record in kept("faults").values() if record["fault"]["phase"] != "judge"]
    costs = {name: sum(began <= at < resumed for at in repeats) for name, began, _, resumed in spans}
    returns = report_returns(spans, costs, [at for at, _, step in pod_changes() if step > 0])
    print(Counter(record["fault"]["reason"] for record in kept("faults").values()))
    assert faults.END_PODS.intersection(names) <= {name for name, n in costs.items() if n} <= faults.DESTRUCTIVE

    finished = {pod_name(f"{folder}/{key}"): moment(record) for key, record in kept("executions").items()}
    assert len(finished) == trials
    assert len(kept("grades")) == trials
    assert {record["report"]["status"] for record in kept("executions").values()} == {"ok"}
    assert sum(step > 0 for _, name, step in pod_changes() if name in finished) <= trials + len(repeats)
    assert [name for at, name, step in pod_changes() if step > 0 and at > finished.get(name, at) + 0.5] == []
    assert max(itertools.accumulate(step for _, name, step in pod_changes() if name in finished)) == SLOTS
    assert max(itertools.accumulate(step for *_, step in pod_changes())) <= CLUSTER_SLOTS
    assert team.pods() == []
    assert sum(step for *_, step in pod_changes()) == 0
    eventually(
        lambda: not release.cluster.run_on_node("pgrep", "-f", "skilltrial/runner|^sleep 6001", check=False).stdout
    )
    billed, charged = release.billed_since(before), at_most_billed(release, team.namespace)
    print(
        f"{trials} trials, {len(pod_changes()) // 2} pods;"
        f" billed {billed:.4f}, reported {status['costUsd']:.4f}, charged {charged:.4f} of {cap:.2f}"
    )
    assert status["costUsd"] - 1e-6 <= billed <= charged + 1e-6 <= cap

    calm = write_files(laptop.folder / "demo", mixed_skill(trials))
    assert figures(status["results"]) == figures(laptop.run(calm, *(f"--agent={a}" for a in AGENTS)).json["results"])
    return returns


@pytest.mark.timeout(3600)
def test_faults_lose_nothing_repeat_nothing_and_leave_the_lift_as_it_was(release, team, pod_changes, laptop, request):
    is_long, seed = request.config.getoption("--long"), request.config.getoption("--seed")
    names, trials, longer = SHORT, 160, {}
    if is_long:
        longer = dict.fromkeys(OUTAGES, OUTAGE_SECONDS) | {OUTAGES[seed % len(OUTAGES)]: LONGEST_OUTAGE_SECONDS}
        names, trials = faults.ALL, 520
    names = random.Random(seed).sample(names, len(names))
    returns = survive(release, team, pod_changes, laptop, names, trials, 4, seed, misbehaving=True, longer=longer)
    assert {name: returns[name] for name in longer if returns[name] >= MAX_RETURN_SECONDS} == {}
