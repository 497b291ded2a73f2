"""What people call the two arms. The comparison arm is not always one without the skill."""

from skilltrial.model.agents import descriptor_of
from skilltrial.model.cells import Arm
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Agent


def arm_names(plan: Plan, agent: Agent) -> dict[Arm, str]:
    return names_of_arms(descriptor_of(agent.name).runs_solution, plan.baseline is not None)


def names_of_arms(is_oracle: bool, has_baseline: bool) -> dict[Arm, str]:
    if is_oracle:
        return {"with": "The solution", "without": "Doing nothing"}
    if has_baseline:
        return {"with": "New version", "without": "Old version"}
    return {"with": "With the skill", "without": "Without the skill"}
