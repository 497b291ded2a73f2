"""Recall in smaller catalogs. Every size gets the same prompts, so that only the number of rivals differs."""

from collections.abc import Sequence

from skilltrial.studies.routing.catalog import ListedSkill, Prompt
from skilltrial.studies.routing.figures import overall_recall
from skilltrial.studies.routing.results import GrowthPoint
from skilltrial.studies.routing.trials import Routed, Router, Setting
from skilltrial.util.schema import fingerprint

SIZES = (1, 8, 64, 512)
SAMPLE_SKILLS = 64  # One prompt is taken of each.


async def recall_by_size(
    router: Router, skills: Sequence[ListedSkill], whole: Sequence[Routed], attempts: int
) -> list[GrowthPoint]:
    """`whole` holds the trials with all the skills."""
    prompts = {t.prompt.wanted[0]: t.prompt for t in sorted(whole, key=_shuffle_key) if len(t.prompt.wanted) == 1}
    # The sampled skills come first, so that each smaller catalog holds as many of them as it can.
    shuffled = sorted(skills, key=lambda skill: (skill.name not in prompts, fingerprint(skill.name)))
    sample = [prompts[skill.name] for skill in shuffled[:SAMPLE_SKILLS] if skill.name in prompts]
    sizes = [size for size in SIZES if 2 * size <= len(skills)]
    if not (sample and sizes):
        return []
    settings = [_setting(shuffled, sample, at, size, attempts) for size in sizes for at in range(0, len(sample), size)]
    by_size: dict[int, list[Routed]] = {size: [] for size in sizes}
    for setting, trials in zip(settings, await router.send(settings), strict=True):
        by_size[len(setting.skills)] += trials
    sampled = {prompt.case.id for prompt in sample}
    by_size[len(skills)] = [trial for trial in whole if trial.prompt.case.id in sampled]
    return [GrowthPoint.model_validate({"skills": size} | overall_recall(own)) for size, own in by_size.items()]


def _setting(shuffled: list[ListedSkill], sample: list[Prompt], start: int, size: int, attempts: int) -> Setting:
    group = [*shuffled, *shuffled][start : start + size]
    return Setting(sorted(group, key=lambda skill: skill.name), sample[start : start + size], attempts)


def _shuffle_key(trial: Routed) -> str:
    return fingerprint(trial.prompt.case.prompt)
