"""Skills with a planted defect or with padding, and studies of simulated agents."""

import asyncio
import json
import random
from datetime import UTC, datetime

from harness.skills import skill_files
from skilltrial.engine.progress import Progress
from skilltrial.evaluation.results import RunResults
from skilltrial.model.cases import Case, Check, Environment, PinnedSkill
from skilltrial.model.design import Design
from skilltrial.model.findings import ValidationPolicy
from skilltrial.model.plan import Plan
from skilltrial.model.records import NO_USAGE, Assessment, Grade, TrialLabel
from skilltrial.model.specs import Agent, Limits
from skilltrial.model.studies import ImproveSpec
from skilltrial.scoring.stopping import ENOUGH_EVIDENCE
from skilltrial.store.index import RunRef
from skilltrial.studies.improving.proposer import Proposal
from skilltrial.studies.improving.study import ImprovementRequest, search_and_score
from skilltrial.studies.improving.versions import Edit, Replacement, Version
from skilltrial.studies.routing.catalog import Catalog
from skilltrial.suite.files import File, Tree

MEND = "[[propose: old.txt => code.txt]]"
PADDING = """
## History

The guide was begun on a rainy afternoon, and has been revised many times since by whoever had an hour to spare.

## Tone

Be courteous at all times, and remember that a kind word costs nothing, whatever the weather may be outside.
"""
SIMULATED = Agent(name="builtin", model="simulated")


def defective_skill(directions=MEND, count=12):
    """Each case has its own code in a file, and the skill reads another."""
    dataset = [
        {
            "id": f"case-{n}",
            "prompt": f"Which code is locker {n} set to? {directions}",
            "files": [{"path": "code.txt", "content": f"FACT {7100 + n}\n"}],
            "assertions": [{"type": "contains_phrase", "phrase": str(7100 + n)}],
        }
        for n in range(count)
    ]
    return skill_files(dataset, body="Read the code first: [[run: find . -name old.txt -exec cat {} +]]")


class SimulatedStudy:
    """The product's search, statistics and stopping rule, with coin tosses in place of the engine's trials.

    Each case has a chance of its own to pass. An edit raises every chance by its effect, as far as that can rise.
    """

    def __init__(self, seed, effects, cases=24):
        self._chance, self._effects = random.Random(seed), effects
        self.chances = {f"case-{n}": self._chance.uniform(0.2, 0.7) for n in range(cases)}
        self.scores = {}
        tree = Tree({"SKILL.md": File(b"---\nname: demo\ndescription: Any.\n---\n\nAny.\n", False)})
        self._original = Version(PinnedSkill(name="demo", description="Any.", digest=tree.digest), tree)
        self._effect_of = {tree.digest: 0.0}

    def improve(self, **settings):
        request = ImprovementRequest(
            plan=self._plan(),
            neighbours=Catalog(),
            settings=ImproveSpec(rounds=len(self._effects), **settings),
            validation=ValidationPolicy(),
        )
        return asyncio.run(search_and_score(request, self._original, self, [], self))

    def true_gain(self, improvement):
        digest = self._original.with_files(improvement.files).pinned.digest
        return self._effect_of[digest]

    def keep_any_higher_score(self, attempts=3):
        """The usual rule, on all the cases. Gives the gain that it reports, the true one, and the trials."""

        def score(effect):
            tosses = [self._toss(case, effect) for case in self.chances for _ in range(attempts)]
            return sum(tosses) / len(tosses)

        first = best = score(true := 0.0)
        for effect in self._effects:
            if (new := score(true + effect)) > best:
                best, true = new, true + effect
        return best - first, true, (1 + len(self._effects)) * len(self.chances) * attempts

    # It is the study's proposer and its measurer.

    async def propose(self, version, _training, earlier):
        edit = Edit(reason="Any", replacements=[Replacement(old="", new=f"Edit {len(earlier)}.")])
        effect = self._effect_of[version.pinned.digest] + self._effects[len(earlier)]
        self._effect_of[version.edited(edit).pinned.digest] = effect
        return Proposal(edit=edit)

    def note(self, _message):
        pass

    async def measure(self, plans, _trees):
        return [self._run(plan) for plan in plans]

    def _run(self, plan):
        progress = Progress(plan, pairs := list(plan.pairs()), ENOUGH_EVIDENCE, None)
        progress.enqueue(pairs)
        tally, under_way = progress.tallies[SIMULATED], []
        while progress.queued or under_way:  # As many pairs as may be in flight are paid for.
            while progress.queued and (not under_way or tally.may_launch(progress.next_pair[0])):
                under_way += progress.take(len(progress.next_pair))
            trial = under_way.pop(0)
            progress.add_grade(trial, self._grade(plan, trial))
        results = progress.results(at_rest=True)
        return RunResults(
            RunRef("", plan), "Complete", None, None, ENOUGH_EVIDENCE, [SIMULATED], results, [tally.pairs]
        )

    def _grade(self, plan, trial):
        if trial.id not in self.scores:  # Comparisons share the trials that have one id.
            self.scores[trial.id] = self._toss(trial.cell.case.id, self._effect_of[plan.installed_in(trial.arm).digest])
        usage = {"agent_usage": NO_USAGE, "judge_usage": {}}
        assessment = Assessment(score=self.scores[trial.id])
        return Grade(trial=TrialLabel.of(trial), assessment=assessment, seconds=1, reused=False, **usage)

    def _toss(self, case, effect):
        return float(self._chance.random() < self.chances[case] + effect)

    def _plan(self):
        check = Check(text="passes", kind="contains_phrase", value="yes", usage=False)
        identities = {"models": {"simulated": "simulated@1"}, "judges": {}}
        return Plan(
            key_version=2,
            skill=self._original.pinned,
            design=Design(agents=[SIMULATED], attempts=None, limits=Limits(), sandbox="local", **identities),
            environment=Environment(),
            cases=[Case(id=name, prompt=json.dumps(name), checks=[check], timeout_seconds=1) for name in self.chances],
            pass_threshold=1,
            attempts=1,
            origin="simulated",
            made_at=datetime.now(UTC),
            problems=[],
            folder="trials/_local/demo/simulated",
        )
