"""Turns one agent's records into its result, and knows when its verdict is settled."""

import math
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from statistics import variance

from skilltrial.model.agents import descriptor_of
from skilltrial.model.cells import ARMS, Arm, Trial
from skilltrial.model.plan import Plan
from skilltrial.model.records import Execution, FailedTry, Fault, Grade, Rating
from skilltrial.model.specs import Agent
from skilltrial.scoring import gate_metrics, statistics
from skilltrial.scoring.agreement import AgreementTally
from skilltrial.scoring.caveats import Shortfalls
from skilltrial.scoring.details import details_of
from skilltrial.scoring.host_use import HostTally
from skilltrial.scoring.loss_causes import advice_on_losses, loss_causes, words_for_arms
from skilltrial.scoring.results import Counts, Details, Result, Scores, TaskFigures
from skilltrial.scoring.scored import DIGITS, Pair, Scored, compare, differences_of, paired
from skilltrial.scoring.sequence import PairSequence
from skilltrial.scoring.soundness import with_soundness
from skilltrial.scoring.spending import Spending
from skilltrial.scoring.statistics import Observation
from skilltrial.scoring.stopping import holds_at_interim, pairs_before_any_stop
from skilltrial.scoring.task_figures import task_figures
from skilltrial.scoring.triggers import triggers_of
from skilltrial.scoring.ungraded import UngradedChecks
from skilltrial.util.wording import counted


class Tally:
    """Its result does not depend on the order in which it is given the records."""

    def __init__(self, plan: Plan, agent: Agent, planned: Iterable[Trial], evidence: float, payer: str | None) -> None:
        """`planned` holds one trial of each of the agent's pairs, in the order of launch."""
        self._plan, self._agent, self._is_oracle = plan, agent, descriptor_of(agent.name).runs_solution
        # These are the planned pairs, each with the id of its case.
        self._planned_pairs = {trial.pair: trial.cell.case.id for trial in planned if trial.cell.is_paired}
        sampling = plan.sampling(agent)
        self._look = sampling.look
        self._sequence = PairSequence(self._planned_pairs, sampling, evidence) if sampling.stops_early else None
        self._rule = self._sequence.rule if self._sequence else None
        self._pairs: dict[str, Pair] = {}
        self._begun: set[str] = set()
        self._lost: dict[tuple[str, Arm], Fault] = {}
        self.losses: dict[Trial, Fault] = {}
        self._retests: dict[Trial, Scored | None] = {}
        self._shortfalls = Shortfalls(plan.baseline is not None)
        self._ungraded = UngradedChecks()
        self._hosts = HostTally()
        self._agreement = AgreementTally()
        self.spending = Spending(payer)
        if agent == plan.design.agents[0]:  # All agents share the classes, and only one result may count their cost.
            self.spending.add_classifications(plan.classification_costs)

    def add_execution(self, trial: Trial, execution: Execution | None) -> None:
        """`execution` is None where it was not worth reading, because this run has not paid for it."""
        self._begun.add(trial.pair)
        self.spending.add_execution(trial, execution)

    def add_grade(self, trial: Trial, grade: Grade, ratings: Iterable[Rating] = ()) -> None:
        assessment, pair = grade.assessment, trial.pair
        self.spending.add_grade(trial, grade)
        if trial.is_retest:
            self._retests[trial] = Scored.of(grade)
            return
        self._pairs.setdefault(pair, Pair(trial.cell, trial.attempt, {})).arms[trial.arm] = Scored.of(grade)
        self._shortfalls.add(trial.arm, assessment)
        self._hosts.add(trial.arm, grade.connections)
        self._ungraded.add(pair, self._pairs[pair], trial.arm, assessment)
        self._agreement.add(assessment, ratings)
        self._feed_stopping_rule()

    def add_failed_try(self, failed: FailedTry) -> None:
        self.spending.add_failed_try(failed)

    def add_loss(self, trial: Trial, fault: Fault) -> None:
        if trial.is_retest:
            self._retests[trial] = None
            return
        self._begun.add(trial.pair)
        self._lost[trial.pair, trial.arm] = self.losses[trial] = fault
        self._feed_stopping_rule()

    @property
    def pairs(self) -> list[Pair]:
        doubled = self._sequence.weights(self.has_begun) if self._sequence else {}
        return [pair._replace(weight=doubled[name]) if name in doubled else pair for name, pair in self._pairs.items()]

    @property
    def is_settled(self) -> bool:
        return self._rule is not None and self._rule.is_done

    @property
    def stops_early(self) -> bool:
        return self._rule is not None

    @property
    def promise(self) -> float:
        return self._rule.promise if self._rule else 0.0

    def has_begun(self, pair: str) -> bool:
        return pair in self._pairs or pair in self._begun

    @property
    def skipped_pairs(self) -> int:
        return self._rule.schedule.skipped if self._rule else 0

    def skips(self, pair: str) -> bool:
        return self._sequence is not None and self._sequence.skips(pair) and not self.has_begun(pair)

    def begin_reading(self) -> None:
        """Call it once it has all the stored records."""
        if self._sequence:
            self._sequence.begin(self.has_begun, self._plan.is_regrade)
            self._feed_stopping_rule()

    def may_launch(self, trial: Trial) -> bool:
        return self._sequence is None or self._sequence.may_launch(trial.pair)

    def _feed_stopping_rule(self) -> None:
        while self._sequence and (pair := self._sequence.next_pair) and self._is_finished(pair):
            self._sequence.read(None if self._has_nothing_graded(pair) else self._bounds(pair))

    def _is_finished(self, pair: str) -> bool:
        graded = self._pairs[pair].arms if pair in self._pairs else {}
        return all(arm in graded or (pair, arm) in self._lost for arm in ARMS)

    def _has_nothing_graded(self, pair: str) -> bool:
        """Such a pair says nothing, and must not be taken for a tie."""
        scores = [trial.score for trial in self._pairs[pair].arms.values()] if pair in self._pairs else []
        return scores == [None, None] and pair not in self._ungraded.bounds

    def _bounds(self, pair: str) -> tuple[float, float]:
        """The least and the greatest difference that the pair has, or could have had."""
        if pair in self._ungraded.bounds:
            return self._ungraded.bounds[pair]
        graded = self._pairs[pair].arms if pair in self._pairs else {}
        scores = {arm: trial.score for arm, trial in graded.items() if trial.score is not None}
        return scores.get("with", 0) - scores.get("without", 1), scores.get("with", 1) - scores.get("without", 0)

    def result(self, at_rest: bool) -> Result:
        """A verdict is given only at rest: one read off a moving interval would be wrong too often."""
        plan, design, agent, pairs = self._plan, self._plan.design, self._agent, self.pairs
        scores = paired(pairs, attrgetter("score"))
        z = max(statistics.Z_95_AFTER_STOPPING if self._rule else 0, statistics.z_at(self._look))
        headline, lost = compare(scores, z), Counter(arm for _, arm in self._lost)
        program, version = design.programs.get(agent.name), design.agent_version(agent)
        result = Result(
            skill=plan.skill.name,
            agent=agent.name,
            model=agent.model,
            agent_version=f"{program}+{version}" if program else str(version),
            judge_version=design.judge_version,
            look=self._look,
            pairs=len(scores),
            planned_pairs=len(self._planned_pairs) - (sum(map(self.skips, self._planned_pairs)) if self._rule else 0),
            score=Scores(with_=headline.with_, without=headline.without),
            lift=headline.lift,
            baseline=plan.baseline and plan.baseline.digest,
            stopped_early=bool(self._rule and self._rule.verdict and not self._rule.schedule.is_exhausted),
            synthetic=design.synthetic,
            agent_failures=Counts(
                with_=self._shortfalls.failures("with"), without=self._shortfalls.failures("without")
            ),
            lost=Counts(with_=lost["with"], without=lost["without"]),
            problems=self._problems(),
            **self.spending.figures(agent.model),
        )
        if self._is_oracle:
            return with_soundness(result, pairs, plan.pass_threshold, self._lost.values())
        if plan.partial:  # Chosen cases say nothing of the skill as a whole, nor of a suite.
            return result.with_changes(verdict="partial", never_worked=self._shortfalls.never_worked)
        result = result.with_changes(task=self._task_figures()) if plan.is_task else result
        return self._concluded(result, pairs, differences_of(scores), z) if at_rest else result

    def _task_figures(self) -> TaskFigures:
        """Each task's bias from stopping on luck is small, but a suite's mean keeps it while its noise falls."""
        planned = list(self._planned_pairs)
        unbiased = planned[: pairs_before_any_stop(len(self._rule.schedule.cases))] if self._rule else planned
        pairs = [self._pairs[name] for name in unbiased if name in self._pairs]
        return task_figures(self._plan, pairs, [self._bounds(name) for name in unbiased if self._is_finished(name)])

    def _concluded(self, result: Result, pairs: list[Pair], differences: list[Observation], z: float) -> Result:
        """Adds what verdicts, rankings and gates need. That takes a pass over every pair."""
        lifts, verdict = [case.value for case in statistics.case_means(differences)], self._verdict(differences)
        caveat = self._shortfalls.caveat(verdict, len(differences), self._plan.may_lack_packages(self._agent))
        advice: str | None
        if differences and caveat and caveat.remedy:
            verdict = "inconclusive"
            advice = caveat.remedy
        else:
            advice = self._advice(differences) if verdict == "inconclusive" else None
        triggers = None if self._planned_pairs else triggers_of(pairs)
        return result.with_changes(
            verdict="trigger-set" if triggers else verdict,
            triggers=triggers,
            caveat=caveat and caveat.text,
            evidence=self._evidence(differences) if differences else None,
            details=self._details(pairs, advice, z) if pairs else None,
            never_worked=self._shortfalls.never_worked,
            cases=len(lifts),
            case_variance=round(variance(lifts), DIGITS) if len(lifts) > 1 else None,
            cost_increase=gate_metrics.cost_increase(pairs),
            false_activations=gate_metrics.false_activations(pairs),
            recall=gate_metrics.recall(pairs),
            **self._against_blessing(pairs, z),
        )

    def _against_blessing(self, pairs: list[Pair], z: float) -> dict[str, object]:
        blessed, design, agent = self._plan.blessed, self._plan.design, self._agent
        blessing = blessed.of(agent.name, design.provider_name(agent.model), design.synthetic) if blessed else None
        return gate_metrics.against_blessing(blessing, design.judge_models, pairs, self._retests, z) if blessing else {}

    @property
    def _is_cut_short(self) -> bool:
        """Whether a fixed grid has pairs left to run. Format 1 gave its verdict regardless."""
        may_go_on = self._rule is None and self._plan.format > 1 and not self._plan.is_regrade
        return may_go_on and not all(map(self._is_finished, self._planned_pairs))

    def _verdict(self, differences: list[Observation]) -> statistics.Verdict:
        if not differences:
            return "not-run"
        if self._rule:
            return self._rule.verdict or "inconclusive"
        verdict = statistics.verdict(differences, self._missing(), self._look)
        extremes = self._ungraded.extremes(self._pairs)
        if any(statistics.verdict(values, self._missing(), self._look) != verdict for values in extremes):
            return "inconclusive"
        values = [difference.value for difference in differences]
        return "inconclusive" if self._is_cut_short and not holds_at_interim(verdict, values, self._look) else verdict

    def _evidence(self, differences: list[Observation]) -> float:
        if self._rule:
            return self._rule.evidence
        samples = [differences, *self._ungraded.extremes(self._pairs)]
        return min(statistics.evidence(values, self._missing(), self._look) for values in samples)

    def _missing(self) -> statistics.Missing:
        lost = {pair: self._planned_pairs[pair] for pair, _ in self._lost if pair in self._planned_pairs}
        ranges = ((case, self._bounds(pair)) for pair, case in lost.items())
        return [(Observation(case, lowest), Observation(case, highest)) for case, (lowest, highest) in ranges]

    def _details(self, pairs: list[Pair], advice: str | None, z: float) -> Details:
        details = details_of(pairs, self._plan.pass_threshold, z)
        return details.with_changes(
            lift_on_similar_tasks={} if self._plan.is_task else details.lift_on_similar_tasks,
            hosts=self._hosts.most_used,
            judge_agreement=self._agreement.of_panel,
            person_agreement=self._agreement.with_people,
            to_settle=advice,
        )

    def _advice(self, differences: list[Observation]) -> str:
        if self._is_cut_short:
            return "run the rest of the planned pairs"
        if self._lost and statistics.verdict(differences, look=self._look) != "inconclusive":
            return advice_on_losses(len(self._lost), "trial")
        if self._ungraded.bounds and statistics.verdict(differences, look=self._look) != "inconclusive":
            return "checks that are ungraded in one arm could overturn a verdict: reword them, or change the judge"
        if (outlook := statistics.pairs_to_settle(differences, self._look + 1)) is None:
            return "more attempts will not settle it: write cases on which the skill should matter more"
        pairs, verdict = outlook
        attempts = math.ceil(pairs / sum(cell.is_paired for cell in self._plan.cells_of(self._agent)))
        return f"if the scores go on like these, {pairs} pairs ({counted(attempts, 'attempt')}) would show {verdict}"

    def _problems(self) -> list[str]:
        problems, spending = [], self.spending
        if example := self._shortfalls.example:
            failures = sum(map(self._shortfalls.failures, ARMS))
            problems.append(f"{counted(failures, 'trial')} scored 0 because the agent failed, such as: {example}")
        if self._lost and not self._is_oracle:
            words = words_for_arms(self._plan.baseline is not None)
            causes = "; ".join(loss_causes(((arm, fault) for (_, arm), fault in self._lost.items()), words))
            lost = counted(len(self._lost), "trial", "is")
            problems.append(f"{lost} not scored, and a pair that lacks one is left out: {causes}")
        problems += filter(None, (self._ungraded.problem, self._hosts.problem))
        may_lack_trials = self._plan.is_regrade and not self.is_settled
        lacking = (not (self.has_begun(pair) or self.skips(pair)) for pair in self._planned_pairs)
        if may_lack_trials and (never_run := sum(lacking)):
            problems.append(f"{counted(never_run, 'planned pair', 'has')} no stored trials to grade")
        problems += spending.problems()
        if spending.copied and (self._plan.reuses_baselines or self._plan.design.reuse == "baseline"):
            copied = counted(spending.copied, "baseline trial", "is")
            problems.append(f"{copied} reused, luck and all: confirm a release with fresh ones")
        return problems
