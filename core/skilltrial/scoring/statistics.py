"""Lift, its interval and the verdict, from the score differences of pairs.

The cases are fixed strata of equal weight, so only the differences between attempts at one case count as noise.

The interval is a normal interval on the differences, padded with one total win and one total loss, as the
Agresti-Coull interval pads a proportion. With few pairs, a paired t interval or a bootstrap covers the truth far less
often than it claims. benchmarks/trustworthiness.py measures the coverage and the rate of false verdicts.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

Verdict = Literal["helps", "harms", "no-effect", "inconclusive", "not-run", "trigger-set", "partial"]
# The normal distribution's 97.5th percentile, which gives a two-sided 95% interval.
Z_95 = 1.96
ONE_SIDED_LEVEL = 0.025
# A run tends to stop when luck favours it, so that 1.96 then covers too rarely. This value comes from simulation: it
# brings the coverage back to 95%.
Z_95_AFTER_STOPPING = 2.3
# The normal distribution's 80th percentile, which gives a power of 80%.
Z_80_POWER = 0.84
# A lift within this distance of 0 counts as no effect.
PRACTICAL_MARGIN = 0.1
# The level of the exact test. It lies just above 1/32, so five wins of five give a verdict, and four of four do not.
MAX_EXACT_P_VALUE = 1 / 30
# A p-value can round to 0, and JSON has no infinity.
MAX_EVIDENCE = 1e12


class Observation(NamedTuple):
    """A figure of one pair, such as its difference."""

    case: str
    value: float
    weight: int = 1  # It stands for so many attempts: its own, and any that early stopping skipped before it.


# The lowest and the highest difference that each lost pair could have had.
Missing = Sequence[tuple[Observation, Observation]]


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def case_means(observations: Iterable[Observation]) -> list[Observation]:
    return [Observation(case, weighted_mean(own)) for case, own in _by_case(observations).items()]


def mean_over_cases(observations: Sequence[tuple[str, float, int]]) -> float:
    """Every case counts equally, however many attempts it has had. Plain tuples do, which are quicker to make."""
    attempts: dict[str, int] = defaultdict(int)
    for case, _, weight in observations:
        attempts[case] += weight
    return math.fsum([value * weight / attempts[case] for case, value, weight in observations]) / len(attempts)


def _by_case(observations: Iterable[Observation]) -> dict[str, list[Observation]]:
    cases = defaultdict(list)
    for observation in observations:
        cases[observation.case].append(observation)
    return cases


def weighted_mean(observations: Sequence[Observation]) -> float:
    total = math.fsum([value * weight for _, value, weight in observations])
    return total / sum([weight for _, _, weight in observations])


def look_penalty(look: int) -> int:
    """Each look at the same trials gives luck another chance, so it must meet a level that is so many times stricter.

    This is alpha spending: the levels of all looks add up to at most 2.5% times 1 + 1/4 + 1/9 + ..., which is 4.1%.
    """
    return look * look


@functools.cache
def z_at(look: int) -> float:
    """It gives a repeated confidence interval, which holds over all looks together."""
    return Z_95 if look == 1 else NormalDist().inv_cdf(1 - ONE_SIDED_LEVEL / look_penalty(look))


def binomial_tail(count: int, trials: int, rate: float) -> float:
    """The chance of at most `count` successes."""
    if count >= trials or rate >= 1:
        return float(count >= trials)
    log_rate, log_other_rate = math.log(rate), math.log1p(-rate)

    def chance_of(successes: int) -> float:
        log_ways = math.lgamma(trials + 1) - math.lgamma(successes + 1) - math.lgamma(trials - successes + 1)
        return math.exp(log_ways + successes * log_rate + (trials - successes) * log_other_rate)

    return sum(map(chance_of, range(count + 1)))


def padded_estimate(count: float, total: float, total_of_squares: float) -> tuple[float, float]:
    """The mean and its standard error, after a difference of +1 and one of -1 are added to the sample."""
    centre = total / (count + 2)
    return centre, math.sqrt(((total_of_squares + 2) / (count + 2) - centre * centre) / (count + 1))


class Sample(NamedTuple):
    """The sums and counts of some differences, which are all that a verdict depends on."""

    size: float
    total: float
    squares_within: float  # This sum of squares is the noise between attempts at one case.
    squares_between: float = 0  # This is what the differences between cases add to it.
    total_losses: float = 0  # These pairs have a difference of -1, in cases where that is not the usual outcome.
    total_wins: float = 0  # These have a difference of +1, likewise.

    @classmethod
    def of(cls, differences: Iterable[Observation]) -> "Sample":
        """A stratified sample, at Kish's effective size. That is the number of pairs if all cases have equally many."""
        return _stratified_sample(tuple(differences))

    def scaled_to(self, size: int) -> "Sample":
        """A sample of another size with the same mean and spread."""
        return Sample(*(figure * size / self.size for figure in self))

    def estimate(self) -> tuple[float, float]:
        """The padded mean and its standard error.

        Padding around 0 suits one case, whose rare outcomes lie towards 0. Cases that differ can have them on either
        side of the lift, so the padding moves towards the lift by their share of the spread.
        """
        lift = self.total / self.size
        anchor = lift * self.squares_between / (self.squares_between + self.squares_within + 2)
        rest = lift - anchor
        centre, error = padded_estimate(self.size, self.size * rest, self.squares_within + self.size * rest * rest)
        return anchor + centre, error

    def interval(self, z: float = Z_95) -> tuple[float, float]:
        centre, error = self.estimate()
        return max(centre - z * error, -1.0), min(centre + z * error, 1.0)


@functools.lru_cache(maxsize=4)  # A result's lift, verdict, evidence and advice all ask for the same one.
def _stratified_sample(differences: tuple[Observation, ...]) -> Sample:
    cases = list(_by_case(differences).values())
    means = [weighted_mean(own) for own in cases]
    lift = mean(means)
    parts = (_case_sums(own, own_mean, lift, len(cases)) for own, own_mean in zip(cases, means, strict=True))
    squared_shares, noise, spread, losses, wins = map(math.fsum, zip(*parts, strict=True))
    size = 1 / squared_shares
    within = (size - 1) * size * noise
    return Sample(size, size * lift, within, max(size * size * spread - within, 0), size * losses, size * wins)


def _case_sums(own: Sequence[Observation], own_mean: float, lift: float, cases: int) -> tuple[float, ...]:
    """One case's part of each sum that a Sample is made from. Each pair counts by its share of the lift."""
    whole = cases * sum([weight for _, _, weight in own])
    shares = [(weight / whole, value) for _, value, weight in own]
    spread = math.fsum([(share * (value - lift)) ** 2 for share, value in shares])
    if len(own) > 1:
        noise = math.fsum([(share * (value - own_mean)) ** 2 for share, value in shares]) * len(own) / (len(own) - 1)
    else:  # One attempt cannot tell noise from what sets its case apart, so its whole distance from the lift counts.
        noise = spread * cases / max(cases - 1, 1)

    def unusual(difference: float) -> float:
        matching = [share for share, value in shares if value == difference]
        return 0 if len(matching) > max(len(own) / 2, 1) else math.fsum(matching)

    return math.fsum([share * share for share, _ in shares]), noise, spread, unusual(-1), unusual(1)


def padded_interval(differences: Sequence[Observation], z: float = Z_95) -> tuple[float, float]:
    return Sample.of(differences).interval(z)


def verdict(differences: Sequence[Observation], missing: Missing = (), look: int = 1) -> Verdict:
    """The verdict on a fixed number of pairs. It must also hold with the lost ones at their worst and at their best."""
    if not differences:
        return "not-run"
    return _common_verdict(_samples(differences, missing), look)


def evidence(differences: Sequence[Observation], missing: Missing = (), look: int = 1) -> float:
    """The evidence that the lift is above 0, from a fixed number of pairs.

    It is 1 / p, with the larger p-value of the two tests behind `helps`: the interval's z-test and the exact test.
    """
    p_values = [1 / MAX_EVIDENCE]
    for sample in _samples(differences, missing):
        centre, error = sample.estimate()
        p_values.append(math.erfc(centre / error / math.sqrt(2)) / 2)
        p_values.append(_exact_p_value(sample.size, sample.total, sample.total_losses) if sample.total > 0 else 1)
    return 1 / max(p_values) / look_penalty(look)


def _samples(differences: Sequence[Observation], missing: Missing) -> list[Sample]:
    """The scored pairs alone; then, if pairs were lost, with those at their lowest and at their highest."""
    extremes = [[*differences, *filled] for filled in zip(*missing, strict=True)]
    return [Sample.of(values) for values in (differences, *extremes)]


def _common_verdict(samples: list[Sample], look: int) -> Verdict:
    """The verdict that all the samples support."""
    lows, highs = zip(*(sample.interval(z_at(look)) for sample in samples), strict=True)
    level = MAX_EXACT_P_VALUE / look_penalty(look)
    if min(lows) > 0 and all(_exact_p_value(s.size, s.total, s.total_losses) <= level for s in samples):
        return "helps"
    if max(highs) < 0 and all(_exact_p_value(s.size, -s.total, s.total_wins) <= level for s in samples):
        return "harms"
    if min(lows) > -PRACTICAL_MARGIN and max(highs) < PRACTICAL_MARGIN:  # This is a test of equivalence.
        return "no-effect"
    return "inconclusive"


def _exact_p_value(size: float, total: float, losses: float) -> float:
    """A one-sided exact binomial test of the number of total losses.

    Its null hypothesis is that total losses are frequent enough to cancel the other pairs' mean gain. Small gains with
    rare total losses are too skewed for the interval alone, which then errs one time in twenty.
    """
    gain = (total + losses) / (size - losses)
    return binomial_tail(round(losses), round(size), gain / (1 + gain))


def pairs_to_settle(
    differences: Sequence[Observation], look: int = 2, max_pairs: int = 10_000
) -> tuple[int, Verdict] | None:
    """How many pairs in all would give a verdict at that look, and which, if they went on as these have."""
    pairs = sum(difference.weight for difference in differences)
    return _first_verdict(Sample.of(differences), range(pairs + 1, max_pairs + 1), look)


@functools.lru_cache(maxsize=1024)  # It may try thousands of sizes, and small skills often have the same sample.
def _first_verdict(sample: Sample, sizes: range, look: int) -> tuple[int, Verdict] | None:
    for size in sizes:
        if (found := _common_verdict([sample.scaled_to(size)], look)) != "inconclusive":
            return size, found
    return None


@functools.lru_cache
def smallest_detectable_lift(pairs: int) -> float | None:
    """The minimum detectable effect at a power of 80%, for pass-or-fail scores at their noisiest."""
    if not pairs:
        return None
    for points in range(1, 101):
        lift = points / 100
        variance = (1 - lift * lift) / 2  # This holds when the two arms are centred on one half.
        unlucky = lift - Z_80_POWER * math.sqrt(variance / pairs)
        if Sample(pairs, pairs * unlucky, pairs * variance).interval()[0] > 0:
            return lift
    return None
