"""From agents and models, as a user names them, to the design that a plan pins."""

from collections.abc import Mapping, Sequence
from typing import Any

from skilltrial.model import keys, keys_v1
from skilltrial.model.agents import JUDGE_VERSION, descriptor_of, kind_name
from skilltrial.model.design import Design
from skilltrial.model.models import Model
from skilltrial.model.specs import Agent


def make_design(
    agents: Sequence[Agent],
    judges: Sequence[str],
    models: Mapping[str, Model],
    servers: Mapping[str, str | None],
    user: str | None = None,
    **settings: Any,
) -> Design:
    """`servers` says where the environment redirects each model. `settings` are the design's other fields."""
    identities = {name: keys.model_identity(model, servers.get(name)) for name, model in models.items()}
    return Design(
        agents=list(agents),
        models={agent.model: identities[agent.model] for agent in agents if agent.model},
        judges={name: identities[name] for name in judges},
        users={user: identities[user]} if user else {},
        synthetic=any(model.synthetic for model in models.values()),
        agent_versions={kind_name(agent.name): descriptor_of(agent.name).version for agent in agents},
        judge_version=JUDGE_VERSION,
        **settings,
    )


def design_v1(design: Design, models: Mapping[str, Model]) -> Design:
    """The design as format 1 would have pinned it."""
    return design.with_changes(
        models={name: keys_v1.model_identity(models[name]) for name in design.models},
        judges={name: keys_v1.model_identity(models[name]) for name in design.judges},
    )


def variable_conditions(variables: Mapping[str, str]) -> dict[str, str]:
    return {f"the variable {name}": keys.variable_digest(name, value) for name, value in variables.items()}
