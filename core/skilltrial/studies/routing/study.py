"""`route`: sends every prompt of a catalog to agents that have all of its skills."""

import difflib
from collections.abc import Sequence
from datetime import UTC, datetime

from skilltrial.errors import InputError
from skilltrial.evaluation.catalog import OlderVersions
from skilltrial.evaluation.labels import agent_label
from skilltrial.evaluation.planning import Provenance
from skilltrial.model.design import Design
from skilltrial.model.phases import Problem, Reason
from skilltrial.model.plan import Plan
from skilltrial.model.studies import RouteSpec
from skilltrial.store import layout
from skilltrial.studies.measurer import Measurer, StudyStopped
from skilltrial.studies.routing.catalog import Catalog, Prompt
from skilltrial.studies.routing.confirming import confirmed_taking
from skilltrial.studies.routing.figures import overall_recall, skill_figures, worst_takers
from skilltrial.studies.routing.growth import recall_by_size
from skilltrial.studies.routing.results import AgentRouting, Routing, SkillRouting, Unrouted
from skilltrial.studies.routing.trials import Routed, Router, Setting, require_choosing_agents, routing_plan
from skilltrial.studies.stored import save_if_new
from skilltrial.suite.contents import some_of
from skilltrial.util.retry import retry
from skilltrial.util.schema import Record, fingerprint
from skilltrial.util.wording import counted

PROMPT_CHARACTERS = 200


class RoutingRequest(Record):
    catalog: Catalog
    design: Design
    source: Provenance
    settings: RouteSpec

    @classmethod
    def of(
        cls, catalog: Catalog, design: Design, source: Provenance, settings: RouteSpec, older: OlderVersions | None
    ) -> "RoutingRequest":
        """A skill is new if the settings name it, or if it had another description or none among the older versions."""
        require_choosing_agents(design)
        if not catalog.prompts:
            causes = "; ".join(["no skill has a case that says whether to load it", *catalog.problems[:3]])
            raise InputError(f"{source.origin}: nothing to route: {causes}")
        described = {skill.name: skill.description for skill in catalog.skills}
        if unknown := [name for name in settings.new if name not in described]:
            nearest = difflib.get_close_matches(unknown[0], described, n=1)
            hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(f"new: no skill is named {unknown[0]!r}{hint}")
        before = {name: skill.description for name, skill in older.by_name.items()} if older else described
        new = sorted({*settings.new, *(name for name in described if before.get(name) != described[name])})
        return cls(catalog=catalog, design=design, source=source, settings=settings.model_copy(update={"new": new}))

    @property
    def plan(self) -> Plan:
        """It shows the models and the sandbox that the study needs, and is never run."""
        sample = Setting(self.catalog.skills, self.catalog.prompts[:1])
        plan, _ = routing_plan(self.design, self.source, sample, self.settings.calls)
        return plan

    @property
    def id(self) -> str:
        """Requests with the same skills and agents share a cap."""
        design = self.design.with_changes(attempts=None)
        return fingerprint(self.catalog.skills_as_written, design, self.settings.calls)


async def route(request: RoutingRequest, measurer: Measurer, resource: str | None = None) -> Routing:
    """Raises StudyStopped."""
    studies = []
    for agent in request.design.agents:
        design = request.design.with_changes(agents=[agent])
        studies.append(study := _AgentStudy(request, Router(measurer, design, request.source, request.settings.calls)))
        await study.run()
    failures = [failure for study in studies for failure in study.gate_failures]
    routing = Routing(
        origin=request.source.origin,
        resource=resource,
        made_at=datetime.now(UTC),
        agents=[study.summary for study in studies if study.summary],
        skills=[skill for study in studies for skill in study.skills],
        unrouted=[prompt for study in studies for prompt in study.unrouted],
        new_skills=request.settings.new,
        gate_failures=failures,
        gate_gaps=[] if failures else [gap for study in studies for gap in study.gate_gaps],
        cost_usd=await retry(measurer.costs.dollars),
        synthetic=request.design.synthetic,
        problems=[*request.catalog.problems, *(problem for study in studies for problem in study.problems)],
    )
    series = fingerprint(request.source.place, request.design.agents, resource)[:12]
    return await save_if_new(measurer.store, layout.routings_folder(request.source.tenant, series), routing)


class _AgentStudy:
    def __init__(self, request: RoutingRequest, router: Router) -> None:
        self._catalog, self._settings, self._router = request.catalog, request.settings, router
        self._agent, self._attempts = router.design.agents[0], request.design.attempts or 1
        self._label = agent_label(self._agent)
        self.summary: AgentRouting | None = None
        self.skills: list[SkillRouting] = []
        self.unrouted: list[Unrouted] = []
        self.gate_failures: list[str] = []
        self.gate_gaps: list[str] = []
        self.problems: list[str] = []

    async def run(self) -> None:
        router, listed, prompts = self._router, self._catalog.skills, self._prompts_to_send()
        sizes = f"{counted(len(prompts), 'prompt')}, with {counted(len(listed), 'skill')} installed"
        router.measurer.note(f"{self._label}: {sizes}.")
        (trials,) = await router.send([Setting(listed, prompts, self._attempts)])
        if not trials:
            message = f"{self._label} showed a choice in none of its trials; `skilltrial run --case` shows its steps"
            raise StudyStopped(Problem(reason=Reason.STOPPED, message=message))
        failed = len(prompts) * self._attempts - len(trials)
        self.skills, self.unrouted = list(skill_figures(listed, trials, self._agent)), self._unrouted(trials)
        for name in self._settings.new:
            await self._gate(name, trials)
        if self._settings.new and (unsent := len(prompts) - len({trial.prompt.case.id for trial in trials})):
            self.gate_gaps.append(f"{self._label}: no trial of {counted(unsent, 'prompt')} shows a choice")
        figures = {
            "agent": self._agent.name,
            "model": self._agent.model,
            "skills": len(listed),
            "trials": len(trials),
            "failed_trials": failed,
            "description_tokens": await self._description_tokens(trials[0]),
            "shortened_skills": sum(skill.listing == "shortened" for skill in self.skills),
            "unlisted_skills": sum(skill.listing == "unlisted" for skill in self.skills),
            "takers": worst_takers(self.skills, trials),
            "growth": await recall_by_size(router, listed, trials, self._attempts) if self._settings.growth else [],
        }
        self.summary = AgentRouting.model_validate(figures | overall_recall(trials))

    def _prompts_to_send(self) -> list[Prompt]:
        manual = {skill.name for skill in self._catalog.skills if not self._router.can_choose(skill)}
        prompts = [p for p in self._catalog.prompts if not manual.issuperset([*p.wanted, *p.unwanted])]
        if len(prompts) < len(self._catalog.prompts):
            self.problems.append(
                f"{self._label}: only a user may call these, so none of their prompts is sent: {some_of(manual)}"
            )
        if not prompts:
            raise InputError(f"nothing to route: {self.problems[0]}")
        return prompts

    def _unrouted(self, trials: Sequence[Routed]) -> list[Unrouted]:
        cases = {t.prompt.case.id: t.prompt.case.prompt for t in trials if t.prompt.wanted and not t.chosen}
        about = {"agent": self._agent.name, "model": self._agent.model}
        return [Unrouted(case=case, prompt=prompt[:PROMPT_CHARACTERS], **about) for case, prompt in cases.items()]

    async def _gate(self, name: str, trials: Sequence[Routed]) -> None:
        suspects = {t.prompt.case.id: t.prompt for t in trials if t.prompt.is_taken_by(name, t.chosen)}
        if taking := await confirmed_taking(self._router, name, list(suspects.values()), self._catalog.skills):
            self.gate_failures.append(f"{name} takes prompts from other skills under {self._label}: {taking}")

    async def _description_tokens(self, trial: Routed) -> int | None:
        """The same prompt is sent once more, to an agent without skills."""
        router = Router(self._router.measurer, self._router.design, self._router.source, calls=1)
        (bare,) = await router.send([Setting([], [trial.prompt])])
        with_all, with_none = trial.choice.request_tokens, bare[0].choice.request_tokens if bare else None
        return with_all - with_none if with_all and with_none else None
