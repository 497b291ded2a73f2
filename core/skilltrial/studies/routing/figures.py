"""From routing trials to their figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from skilltrial.model.specs import Agent
from skilltrial.scoring.triggers import share_of
from skilltrial.studies.routing.catalog import ListedSkill
from skilltrial.studies.routing.results import Interval, Listing, SkillRouting, Taker
from skilltrial.studies.routing.trials import Routed

TAKERS_NAMED = 10


def share_fields(name: str, outcomes: Iterable[tuple[Routed, bool]]) -> dict[str, object]:
    """The share of good trials and its interval, as the fields of that name."""
    by_prompt: dict[str, list[bool]] = defaultdict(list)
    for trial, is_good in outcomes:
        by_prompt[trial.prompt.case.id].append(is_good)
    share = share_of([(sum(own), len(own)) for own in by_prompt.values()])
    return {name: share.value, f"{name}_interval": Interval(low=share.low, high=share.high)} if share else {}


def overall_recall(trials: Iterable[Routed]) -> dict[str, object]:
    return share_fields("recall", ((t, t.prompt.reaches_its_skill(t.chosen)) for t in trials if t.prompt.wanted))


def skill_figures(skills: Sequence[ListedSkill], trials: Sequence[Routed], agent: Agent) -> Iterator[SkillRouting]:
    meant: dict[str, list[Routed]] = defaultdict(list)
    chosen: dict[str, list[Routed]] = defaultdict(list)
    for trial in trials:
        for name in trial.prompt.wanted:
            meant[name].append(trial)
        for name in trial.chosen:
            # Another skill's negative case does not say whether this one fits it.
            if trial.prompt.wanted or name in trial.prompt.unwanted:
                chosen[name].append(trial)
    for skill, listing in zip(skills, _listings(len(skills), trials), strict=True):
        name, own = skill.name, meant[skill.name]
        takers = Counter(other for t in own for other in t.chosen if t.prompt.is_taken_by(other, t.chosen))
        counts = {
            "prompts": len({trial.prompt.case.id for trial in own}),
            "taken_by": dict(takers.most_common()),
            "loaded_nothing": sum(not trial.chosen for trial in own),
            "false_activations": sum(name in trial.prompt.unwanted for trial in chosen[name]),
        }
        # A prompt that several skills share has been routed well if it reaches any of them.
        recall = share_fields("recall", ((t, t.prompt.reaches_its_skill(t.chosen)) for t in own))
        precision = share_fields("precision", ((t, name in t.prompt.wanted) for t in chosen[name]))
        about = {"name": name, "agent": agent.name, "model": agent.model, "listing": listing}
        yield SkillRouting.model_validate(about | counts | recall | precision)


def worst_takers(skills: Iterable[SkillRouting], trials: Iterable[Routed]) -> list[Taker]:
    victims = Counter(taker for skill in skills for taker in skill.taken_by)
    taken = Counter(name for t in trials for name in t.chosen if t.prompt.is_taken_by(name, t.chosen))
    worst = sorted(taken, key=lambda name: (-taken[name], name))[:TAKERS_NAMED]
    return [Taker(skill=name, trials=taken[name], skills=victims[name]) for name in worst]


def _listings(count: int, trials: Sequence[Routed]) -> Iterator[Listing]:
    """As it was in most trials."""
    unlisted = Counter(position for trial in trials for position in trial.choice.unlisted)
    shortened = Counter(position for trial in trials for position in trial.choice.shortened)
    for position in range(count):
        if 2 * unlisted[position] > len(trials):
            yield "unlisted"
        else:
            yield "shortened" if 2 * (unlisted[position] + shortened[position]) > len(trials) else "whole"
