"""The expected cost of each skill's run on this machine."""

import contextlib
from collections.abc import Mapping

from skilltrial.errors import Blocked
from skilltrial.evaluation import history
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.designs import design_v1
from skilltrial.evaluation.expected_cost import ExpectedCost, expected_cost
from skilltrial.evaluation.starting import RunRequest
from skilltrial.model.agents import descriptor_of
from skilltrial.model.design import Design
from skilltrial.model.models import Model
from skilltrial.store import open_store
from skilltrial.store.layout import LOCAL_TENANT
from skilltrial.util.batches import in_batches
from skilltrial.util.threads import in_thread
from skilltrial_gateway.price_list import look_up
from skilltrial_local.images import with_foreseen_images
from skilltrial_local.options import RunOptions
from skilltrial_local.sandboxes.choice import program_for, uses_containers, with_pinned_programs
from skilltrial_local.sandboxes.settings import conditions_from

SKILLS_AT_ONCE = 8


async def expected_costs(
    options: RunOptions,
    design: Design,
    models: Mapping[str, Model],
    skills: Mapping[int, SkillInput],
) -> dict[int, ExpectedCost]:
    """It leaves out the skills that the store has no run of. `design` has its models' servers."""
    store = await open_store(options.store, only_reads=True)
    histories = await in_batches(lambda skill: history.runs_of(store, LOCAL_TENANT, skill.name), list(skills.values()))
    known = {position: runs for position, runs in zip(skills, histories, strict=True) if runs}
    if not known:
        return {}
    design = design.with_changes(
        programs=await in_thread(_program_versions, options, design),
        conditions=await in_thread(conditions_from, options),
    )
    released, prices = design_v1(design, models), {name: look_up(model).price for name, model in models.items()}
    skills = dict(zip(skills, await with_foreseen_images(list(skills.values())), strict=True))
    image_id = None
    if uses_containers(options) and any(skill.plan and skill.plan.uses_default_sandbox for skill in skills.values()):
        from skilltrial_local.sandboxes.containers import sandbox as containers

        image_id = await containers.present_image_id(options)

    async def forecast(position: int) -> ExpectedCost:
        plan = skills[position].plan
        assert plan
        request = RunRequest(
            plan.with_changes(design=design if plan.uses_default_sandbox else with_pinned_programs(design)),
            known[position],
            released,
            fresh=options.fresh,
            retry_lost=options.retry_lost,
        )
        if image_id and plan.uses_default_sandbox:
            request = containers.in_containers(request, image_id)
        return await expected_cost(store, request, prices)

    return dict(zip(known, await in_batches(forecast, list(known), SKILLS_AT_ONCE), strict=True))


def _program_versions(options: RunOptions, design: Design) -> dict[str, str]:
    versions = {}
    for name in {agent.name for agent in design.agents if descriptor_of(agent.name).is_cli}:
        with contextlib.suppress(Blocked):  # Without its program, none of an agent's trials counts as stored.
            versions[name] = program_for(options, name).version
    return versions
