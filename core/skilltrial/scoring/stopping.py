"""The sequential test that stops a skill's trials once its verdict is settled.

Looking at an ordinary interval after every pair would raise its error rate. So verdicts come from testing by betting,
which stays valid whenever it stops (Waudby-Smith and Ramdas, "Estimating means of bounded random variables by
betting", arXiv:2010.09686). A run that is unlikely to reach a verdict stops for futility, by its predictive power
(Spiegelhalter, Freedman and Blackburn, Controlled Clinical Trials 7:8-17, 1986).

A bet is on a pair's difference less the offset that is expected of its case, which is a control variate. The offsets
of a round cancel, so they leave the lift as it is and take the differences between cases out of the noise.
"""

import itertools
import math
from collections.abc import Sequence

from skilltrial.scoring.schedule import RESTED_WEIGHT, Schedule, Stage
from skilltrial.scoring.statistics import MAX_EVIDENCE, PRACTICAL_MARGIN, Verdict, look_penalty, mean, padded_estimate

MAX_PAIRS = 200
# The shares of its wealth that a bet stakes. Small stakes grow fastest on small lifts, and large stakes on large ones.
STAKES = (0.25, 0.5, 0.9)
MAX_LOSS = max(STAKES)  # No pair may cost a bet more than this share of its wealth.
# By Ville's inequality, a fair bet ever multiplies its wealth by 25 with a chance of at most 1/25, or 4%.
ENOUGH_EVIDENCE = 25
# The z-score that the last pair must show for a verdict. The best single stake earns about exp(z² / 2), which is
# ENOUGH_EVIDENCE at z = 2.5.
Z_FOR_VERDICT = 2.5
# The normal distribution's 90th percentile. A run is futile when its chance of reaching Z_FOR_VERDICT is below 10%.
Z_FUTILITY = 1.28
# A skill whose log evidence grows by less than this for each pair ranks below one that has not started.
MIN_LOG_GROWTH_PER_PAIR = 0.05


class Bet:
    """An e-process: the evidence that the mean of `sign` times the differences lies above `floor`.

    The evidence is the mean wealth of one gambler for each of STAKES, who bets on every pair. Each starts with 1, or
    with less if the trials have been looked at before.
    """

    def __init__(self, sign: int, floor: float, look: int = 1) -> None:
        self._sign, self._floor = sign, floor
        self._wealth = [1 / look_penalty(look)] * len(STAKES)
        self._stakes = [(stake, 0.0) for stake in STAKES]  # Each comes with the share of the offsets that it uses.

    def begin(self, stage: Stage) -> None:
        """Weights and offsets raise what a pair can lose, so a gambler stakes less and uses only as much as is safe."""
        risks = [
            (stage.weight(case), self._sign * offset / (1 + self._floor))
            for case, offset in stage.offsets.items()
            if self._sign * offset > 0
        ]
        max_stake = MAX_LOSS / RESTED_WEIGHT if stage.resting else MAX_LOSS
        self._stakes = [
            (stake, min([1.0, *((MAX_LOSS / (stake * weight) - 1) / risk for weight, risk in risks)]))
            for stake in (min(stake, max_stake) for stake in STAKES)
        ]

    def add(self, difference: float, weight: int, offset: float) -> None:
        self._wealth = [
            wealth * (1 + stake * weight * self._gain(difference - share * offset))
            for wealth, (stake, share) in zip(self._wealth, self._stakes, strict=True)
        ]

    @property
    def evidence(self) -> float:
        return sum(self._wealth) / len(STAKES)

    @property
    def is_won(self) -> bool:
        return self.evidence >= ENOUGH_EVIDENCE

    def is_won_by(self, differences: Sequence[float]) -> bool:
        """Whether adding all of these would win it. It works in logarithms, since thousands would overflow."""
        growths = (math.fsum(math.log1p(stake * self._gain(each)) for each in differences) for stake in STAKES)
        factors = (math.exp(min(growth, math.log(MAX_EVIDENCE))) for growth in growths)
        return mean([wealth * factor for wealth, factor in zip(self._wealth, factors, strict=True)]) >= ENOUGH_EVIDENCE

    def _gain(self, difference: float) -> float:
        """The divisor makes the gain of the worst difference -1, so that wealth never turns negative."""
        return (self._sign * difference - self._floor) / (1 + self._floor)


def pairs_before_any_stop(max_pairs: int) -> int:
    """So many pairs run whatever they score. Their mean is unbiased, which that of all the pairs is not."""
    before_verdict = next(pairs for pairs in itertools.count(1) if Bet(1, 0).is_won_by([1] * pairs))
    before_futility = math.ceil(max_pairs * Z_FUTILITY**2 / (Z_FUTILITY**2 + Z_FOR_VERDICT**2))
    return min(before_verdict, before_futility)


def holds_at_interim(verdict: Verdict, differences: Sequence[float], look: int) -> bool:
    """Whether a verdict on part of a fixed grid stands. A cap may stop it anywhere, and be raised many times."""
    claims = {"helps": [(1, 0.0)], "harms": [(-1, 0.0)], "no-effect": [(1, -PRACTICAL_MARGIN), (-1, -PRACTICAL_MARGIN)]}
    return all(Bet(sign, floor, look + 1).is_won_by(differences) for sign, floor in claims.get(verdict, ()))


class StoppingRule:
    """Decides a verdict pair by pair. It must get the pairs in its schedule's order, or quick trials would decide."""

    def __init__(
        self,
        cases: Sequence[str],
        wanted: float = ENOUGH_EVIDENCE,
        min_pairs: int = 0,
        look: int = 1,
        pools_cases: bool = False,
        margin: float | None = None,
    ) -> None:
        """`cases` names the case of each planned pair, round by round.

        After the verdict `helps`, the rule reads on until the evidence is as strong as `wanted`.
        It gives no verdict before `min_pairs`, so that it cannot stop short of pairs that have been seen already.
        With a `margin` it is a test of non-inferiority: `no-effect` then only says that the lift lies above -margin.
        """
        self.verdict: Verdict | None = None
        self.schedule = Schedule(cases, min_pairs, pools_cases)
        self._max_pairs, self._wanted, self._min_pairs = len(cases), wanted, min(min_pairs, len(cases))
        self._stage = self.schedule.stage
        self._helps, self._harms = Bet(1, 0, look), Bet(-1, 0, look)
        # Together these two are a test of equivalence: the lift lies within the practical margin.
        self._not_much_worse = Bet(1, -(margin or PRACTICAL_MARGIN), look)
        self._not_much_better, self._margin = Bet(-1, -PRACTICAL_MARGIN, look), margin
        self._count, self._total, self._squares = 0, 0.0, 0.0

    def add(self, lowest: float, highest: float) -> None:
        """Read the next pair, whose difference lies in this range. The two ends are equal unless the pair was lost.

        Each bet gets the end that is worse for it, so a lost pair counts against every verdict.
        """
        stage, case = self.schedule.stage, self.schedule.cases[self.schedule.position]
        weight, offset = stage.weight(case), stage.offsets.get(case, 0.0)
        ends = {self._helps: lowest, self._not_much_worse: lowest, self._harms: highest, self._not_much_better: highest}
        for bet, difference in ends.items():
            if stage is not self._stage:
                bet.begin(stage)
            bet.add(difference, weight, offset)
        self._stage = stage
        residual = weight * ((lowest + highest) / 2 - offset)
        self._count += weight
        self._total += residual
        self._squares += residual**2
        if self._count >= self._min_pairs:
            self._decide()
        self.schedule.record(lowest, highest)
        self.schedule.advance()

    def _decide(self) -> None:
        if self._margin and self._not_much_worse.is_won:
            self.verdict = "no-effect"
        elif self.verdict == "helps" or self._helps.is_won:
            self.verdict = "helps"
        elif self._harms.is_won:
            self.verdict = "harms"
        elif self._not_much_worse.is_won and self._not_much_better.is_won:
            self.verdict = "no-effect"
        elif self._count >= self._max_pairs or self._is_futile():
            self.verdict = "inconclusive"

    @property
    def evidence(self) -> float:
        """The e-value for the claim that the skill helps."""
        return self._helps.evidence

    @property
    def is_done(self) -> bool:
        goes_on = self.verdict == "helps" and self.evidence < self._wanted and self._count < self._max_pairs
        return self.verdict is not None and not goes_on

    @property
    def promise(self) -> float:
        """The skill's priority under a shared budget: high when a verdict is near, and 0 before the first pair."""
        return math.log(max(self._helps.evidence, self._harms.evidence)) - MIN_LOG_GROWTH_PER_PAIR * self._count

    def _is_futile(self) -> bool:
        """Whether the pairs that are left are unlikely to show either an effect or its absence.

        With a share t of the pairs read and a flat prior, the predictive power is
        Φ((z - Z_FOR_VERDICT·√t) / √(1 - t)).
        """
        centre, error = padded_estimate(self._count, self._total, self._squares)
        share_read = self._count / self._max_pairs
        z_needed_now = Z_FOR_VERDICT * math.sqrt(share_read) - Z_FUTILITY * math.sqrt(1 - share_read)
        if self._margin:
            return (centre + self._margin) / error < z_needed_now
        half_width_at_the_end = Z_FOR_VERDICT * error * math.sqrt(share_read)
        return abs(centre) / error < z_needed_now and half_width_at_the_end > PRACTICAL_MARGIN
