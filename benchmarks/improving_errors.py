"""How often `improve` claims a gain, beside the rule "keep any higher score": improving_errors.py [SIMULATIONS].

A simulated skill has 24 pass-or-fail cases. Of its proposer's four edits, none does anything, or one adds 20 points.
"""

import math
import statistics
import sys

from harness.improvable import SimulatedStudy


def effects(seed, gain):
    return [gain * (position == seed % 4) for position in range(4)]


def ours(seed, gain):
    """Whether a gain is claimed, the reported gain if there is one, the true gain, and the trials."""
    study = SimulatedStudy(seed, effects(seed, gain))
    found = study.improve()
    return found.is_proven, found.gain.value, study.true_gain(found), len(study.scores)


def any_higher(seed, gain):
    reported, true, trials = SimulatedStudy(seed, effects(seed, gain)).keep_any_higher_score()
    return reported > 0, reported or None, true, trials


def describe(outcomes):
    errors = [100 * (reported - true) for _, reported, true, _ in outcomes if reported is not None]
    bias = f"{statistics.mean(errors):+.1f} ± {1.96 * statistics.stdev(errors) / math.sqrt(len(errors)):.1f}"
    claimed = statistics.mean(is_claimed for is_claimed, *_ in outcomes)
    found = statistics.mean(is_claimed and true > 0 for is_claimed, _, true, _ in outcomes)
    return (
        f"claims a gain in {claimed:.1%}, and has a real one in {found:.1%}; its {len(errors)} reported gains"
        f" are off by {bias} points; {statistics.mean(outcome[-1] for outcome in outcomes):.0f} trials"
    )


if __name__ == "__main__":
    for gain in (0, 0.2):
        for rule in (ours, any_higher):
            seeds = range(int(sys.argv[1]) if sys.argv[1:] else 1000)
            print(f"true gain {gain}, {rule.__name__}: {describe([rule(seed, gain) for seed in seeds])}", flush=True)
