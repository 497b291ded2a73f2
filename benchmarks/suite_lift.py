"""Whether the intervals over a suite of tasks cover, and how often its verdict is false: suite_lift.py [SCALE]."""

import numpy as np
from scenarios import constant, half_and_half, holds, lift_of, mixture, runs, skillsbench, skillsbench_without_effect

from harness.simulated_runs import until_settled
from harness.simulated_suites import drawn, summary_of
from skilltrial.scoring.statistics import Observation
from skilltrial.scoring.stopping import MAX_PAIRS, pairs_before_any_stop

SCENARIOS = {
    "like SkillsBench": skillsbench,
    "a few large gains": mixture(0.15, (0.05, 0.95), (0.95, 0.95)),
    "no effect": skillsbench_without_effect,
    "gains and losses cancel": half_and_half,
}
DESIGNS = ((10, (3,)), (86, (1,)), (86, (3,)), (86, (1, 3, 10)))


def coverage(lifts, truths):
    return np.mean([holds((lift.low, lift.high), truth) for lift, truth in zip(lifts, truths, strict=True)])


def fixed_attempts(random):
    for name, scenario in SCENARIOS.items():
        population = lift_of(scenario(random, 1_000_000))
        for tasks, attempts in DESIGNS:
            rates = [scenario(random, tasks) for _ in runs(1000)]
            pairs = ([drawn(random, own, random.choice(attempts)) for own in zip(*each, strict=True)] for each in rates)
            suites = [summary_of(each).suites[0] for each in pairs]
            print(
                f"{name}, {tasks} tasks x {attempts}:",
                f"these {coverage([suite.lift for suite in suites], map(lift_of, rates)):.1%},",
                f"similar {coverage([s.lift_on_similar_tasks for s in suites], [population] * len(suites)):.1%},",
                f"width {100 * np.mean([suite.lift.high - suite.lift.low for suite in suites]):.1f},",
                f"helps {np.mean([suite.verdict == 'helps' for suite in suites]):.1%}",
            )


def early_stopping(random, scenario):
    """The pairs that a suite takes of tasks that stop early, beside all their pairs."""
    rates, lifts = [scenario(random, 86) for _ in runs(100)], {"first pairs": [], "all pairs": []}
    for each in rates:
        planned = [drawn(random, own, MAX_PAIRS) for own in zip(*each, strict=True)]
        paid = [own[: len(until_settled([Observation("", a - b) for a, b in own])[1])] for own in planned]
        lifts["all pairs"].append(summary_of(paid).suites[0].lift)
        lifts["first pairs"].append(
            summary_of([own[: pairs_before_any_stop(MAX_PAIRS)] for own in paid]).suites[0].lift
        )
    for name, found in lifts.items():
        bias = np.mean([lift.value for lift in found]) - np.mean(list(map(lift_of, rates)))
        print(f"  Stopping early, {name}: bias {100 * bias:+.1f}, coverage {coverage(found, map(lift_of, rates)):.1%}")


if __name__ == "__main__":
    fixed_attempts(np.random.default_rng(1))
    for label, each in (("like SkillsBench", skillsbench), ("every task gains 20 points", constant(0.45, 0.65))):
        print(label)
        early_stopping(np.random.default_rng(2), each)
