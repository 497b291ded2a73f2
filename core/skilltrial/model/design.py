"""How skills are to be measured: by whom, where, and with how many pairs."""

from typing import Literal

from pydantic import Field

from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.hosts import Grants
from skilltrial.model.packages import Installation
from skilltrial.model.specs import Agent, Limits
from skilltrial.util.schema import Schema


def provider_name_in(identity: str) -> str:
    """A model's identity is the provider's name for it, an @, and the key of its settings."""
    return identity.rpartition("@")[0]


class Design(Schema):
    """How the user asks for skills to be measured."""

    agents: list[Agent]
    models: dict[str, str]  # This holds the identity of each agent's model, by the user's name for it.
    judges: dict[str, str]
    # The one model that plays simulated users. A plan with such cases pins it, so that a regrade's judge changes no id.
    users: dict[str, str] = Field({}, exclude_if=lambda users: not users)
    attempts: int | None
    until_settled: bool = False
    reuse: Literal["baseline", "all"] | None = None
    limits: Limits
    synthetic: bool = False
    sandbox: str  # This names the image that holds the runner, or is "local".
    image: str | None = None  # This names the user's own image.
    programs: dict[str, str] = {}  # These are the versions of agents' programs that skilltrial does not decide.
    variables: list[str] = []  # These are the names that the user or the profile passes in.
    agent_versions: dict[str, int] = {}  # By kind of agent. A plan of format 1 has none, and means 1.
    judge_version: int = 1
    conditions: dict[str, str] = {}  # What a sandbox shows and allows, by a name for people. Content is digested.
    grader_conditions: dict[str, str] | None = None  # A regrade may run the skill's grader under other conditions.
    grader_packages: Installation | None = Field(None, exclude_if=lambda packages: packages is None)  # And with these.
    hosts: Grants = []  # Agents that run code may reach these.
    grader_hosts: Grants = []  # These are all that a skill's own grader may reach.

    @property
    def user_model(self) -> str | None:
        return next(iter(self.users), None)

    def agent_version(self, agent: Agent) -> int:
        return self.agent_versions.get(kind_name(agent.name), 1)

    def hosts_of(self, agent: Agent) -> list[str]:
        """A solution is the work of whoever wrote the tests, so it may reach what they may."""
        descriptor = descriptor_of(agent.name)
        return self.grader_hosts if descriptor.runs_solution else self.hosts if descriptor.runs_code else []

    def provider_name(self, model: str | None) -> str | None:
        """The provider's name for a model, which has other names on a laptop and on each cluster."""
        return model and provider_name_in(self.models[model])

    @property
    def judge_models(self) -> list[str]:
        """The providers' names for the judges."""
        return sorted(map(provider_name_in, self.judges.values()))


class Sampling(Schema):
    """Which pairs one agent's result is made of, and whether a sequential test reads them."""

    agent: Agent
    attempts: int
    max_pairs: int | None = None  # If this is set, a sequential test may stop the trials before it is reached.
    min_pairs: int = 0  # The test decides no sooner, because so many pairs had been seen before it began.
    look: int = 1  # So many results have been given on these trials, each after more had been added.
    extra_attempts: dict[str, list[int]] = {}  # By case, the further attempts that the store already held.
    pools_cases: bool = False  # A sequential test that format 1 began goes on as it did, without telling cases apart.
    # With this, the sequential test only asks whether the score falls by less than so much.
    margin: float | None = Field(None, exclude_if=lambda margin: margin is None)

    @property
    def stops_early(self) -> bool:
        return self.max_pairs is not None
