"""The reasons for which a change is refused, whatever it scores."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from skilltrial.checks.subject import Subject
from skilltrial.evaluation.inspection import Checker
from skilltrial.model.cases import Case
from skilltrial.model.findings import Finding, ValidationPolicy
from skilltrial.studies.improving.copied_answers import WORD, copied_answer
from skilltrial.studies.improving.versions import Version
from skilltrial.studies.routing.catalog import Catalog, ListedSkill, Prompt
from skilltrial.studies.routing.confirming import confirmed_taking
from skilltrial.studies.routing.trials import Router, Setting

NEAREST_PROMPTS = 40
DEAD_LINK = "links/dead"  # It is only a warning to `validate`, but a removal must not cause one.


class Guard(Protocol):
    async def objection(self, candidate: Version) -> str | None:
        """Why it is refused, if it is."""


class AnswerGuard:
    def __init__(self, original: Version, training: Sequence[Case]) -> None:
        """The proposer has seen no other case."""
        self._original, self._training = original, training

    async def objection(self, candidate: Version) -> str | None:
        case = copied_answer(self._original.manifest, candidate.manifest, self._training)
        return None if case is None else f"it copies an answer, a check or the prompt of the case {case!r}"


class ValidationGuard:
    """Only what the change has caused counts."""

    def __init__(self, original: Version, checker: Checker, policy: ValidationPolicy) -> None:
        self._original, self._checker, self._policy = original, checker, policy
        self._before: Counter[tuple[str, str]] | None = None

    async def objection(self, candidate: Version) -> str | None:
        if self._before is None:
            self._before = Counter((f.rule, f.file) for f in (await self._findings(self._original))[0])
        findings, incomplete = await self._findings(candidate)
        added = Counter((finding.rule, finding.file) for finding in findings) - self._before
        causes = [*(str(finding) for finding in findings if (finding.rule, finding.file) in added), *incomplete]
        return f"it fails validation: {causes[0]}" if causes else None

    async def _findings(self, version: Version) -> tuple[list[Finding], list[str]]:
        skill, files = version.pinned, {path: file.data for path, file in version.tree.files.items()}
        subject = Subject(name=skill.name, path=skill.name, description=skill.description, files=files)
        report = await self._checker.validate(subject, self._policy)
        is_grave = self._policy.blocks
        return [f for f in report.findings if is_grave(f) or f.rule == DEAD_LINK], report.incomplete


class NeighbourGuard:
    """A new description must draw neither the prompts of other skills, nor the skill's own negative cases."""

    def __init__(self, original: Version, catalog: Catalog, router: Router) -> None:
        self._original, self._catalog, self._router = original, catalog, router

    async def objection(self, candidate: Version) -> str | None:
        old, new = (ListedSkill.of(version.pinned, version.tree) for version in (self._original, candidate))
        if old.description == new.description or not (prompts := self._prompts_at_risk(new)):
            return None
        before, now = self._catalog.with_skill(old), self._catalog.with_skill(new)
        (trials,) = await self._router.send([Setting(now, prompts)])
        if not trials:
            return "no trial shows whether it takes prompts from other skills"
        suspects = [t.prompt for t in trials if t.prompt.is_misdirected_to(new.name, t.chosen)]
        taking = await confirmed_taking(self._router, new.name, suspects, now, before)
        return taking and f"it takes prompts that are not meant for it: {taking}"

    def _prompts_at_risk(self, skill: ListedSkill) -> list[Prompt]:
        """Its negative cases, and those of the others' prompts that share most words with the description."""
        words = set(WORD.findall(skill.description.casefold()))

        def likeness(prompt: Prompt) -> float:
            own = set(WORD.findall(prompt.case.prompt.casefold()))
            return len(own & words) / (len(own | words) or 1)

        prompts = [prompt for prompt in self._catalog.prompts if skill.name not in prompt.wanted]
        negatives = [prompt for prompt in prompts if skill.name in prompt.unwanted]
        others = [prompt for prompt in prompts if prompt.wanted and skill.name not in prompt.unwanted]
        return [*negatives, *sorted(others, key=likeness, reverse=True)[:NEAREST_PROMPTS]]
