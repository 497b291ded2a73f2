"""The product's lift over a suite, on simulated tasks."""

from collections import Counter
from statistics import fmean

from skilltrial.evaluation.summary import SkillOutcome, Summary
from skilltrial.scoring.results import Difference, Result, Scores, TaskFigures

# A task with these files cannot run, and is left out of its suite.
SIDECAR = {"environment/docker-compose.yaml": "services:\n  main: {build: .}\n  db: {image: postgres}\n"}


def task_result(name, pairs, agent="a", **fields):
    """Each pair is a score with the skills and one without. None stands for a lost trial without them."""
    scored = [pair for pair in pairs if None not in pair]
    ranges = Counter((own - 1, own) if other is None else (own - other,) * 2 for own, other in pairs)
    score = Scores(with_=fmean(own for own, _ in scored), without=fmean(other for _, other in scored)) if scored else {}
    differences = [Difference(low=low, high=high, pairs=count) for (low, high), count in ranges.items()]
    figures = TaskFigures(id=name, score=score, differences=differences, **fields.pop("task", {}))
    return Result(skill=name, agent=agent, pairs=len(scored), planned_pairs=len(pairs), task=figures, **fields)


def summary_of(tasks, *others):
    """`tasks` holds the pairs of each task, and `others` any further outcomes."""
    results = [task_result(str(number), pairs) for number, pairs in enumerate(tasks)]
    return Summary([*(SkillOutcome(result.skill, [result]) for result in results), *others])


def drawn(chance, rates, attempts):
    """Pass-or-fail pairs of a task with these chances of passing, without the skills and with them."""
    without, with_skills = rates
    return [(int(chance.random() < with_skills), int(chance.random() < without)) for _ in range(attempts)]
