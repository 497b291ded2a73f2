"""The spec of a SkillEvaluation. Its docstrings and rules become the CRD."""

from functools import reduce
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from skilltrial.model.agents import AGENT_NAMES, AGENT_PATTERN
from skilltrial.model.findings import OverlapPolicy, ValidationPolicy
from skilltrial.model.limits import DEFAULT_TRIAL_TOKENS
from skilltrial.model.studies import ImproveSpec
from skilltrial.util.schema import Documented

MAX_UPLOAD_PARTS = 100
OBJECT_NAME = r"^[a-z0-9][a-z0-9.-]*$"
Name = Annotated[str, Field(min_length=1, max_length=253)]


def rules(*rules_and_messages: tuple[str, str]) -> dict[str, Any]:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules_and_messages]}


Subfolder = Annotated[
    str,
    Field(
        max_length=1024,
        json_schema_extra=rules(("!self.matches('^/|(^|/)[.][.](/|$)')", "must stay inside the repository")),
    ),
]


class GitSource(Documented):
    url: str = Field(pattern=r"^https?://[^@\s?#%\\]+$", max_length=1024)
    """HTTP(S) address of the repository, without credentials. An administrator allows it and supplies any."""
    ref: str = Field("HEAD", pattern=r"^[A-Za-z0-9_][A-Za-z0-9_./+@-]*$", max_length=255)
    """Branch, tag or commit. It is pinned to a commit when a run begins."""
    path: Subfolder = "."
    """Folder of the repository that holds the skill, or for a sweep the skills."""


class S3Source(Documented):
    url: str = Field(pattern=r"^s3://[^/\s]+(/.*)?$", max_length=1024)
    """s3://bucket/folder, which holds the skill, or for a sweep the skills. An administrator allows it."""


class ConfigMapSource(Documented):
    name: str = Field(pattern=OBJECT_NAME, max_length=253)
    """A ConfigMap in this namespace with the keys SKILL.md and evals.json. In other keys, __ stands for /."""


class UploadSource(Documented):
    name: str = Field(pattern=OBJECT_NAME, max_length=240)
    """The ConfigMaps NAME-0, NAME-1 and so on of this namespace hold a .tar.gz, in the key `part`."""
    parts: int = Field(ge=1, le=MAX_UPLOAD_PARTS)
    """How many ConfigMaps there are."""
    path: Subfolder = "."
    """Folder of the archive that holds the skill, or for a sweep the skills."""


class SkillSource(Documented):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "[has(self.git), has(self.s3), has(self.configMap), has(self.upload)].exists_one(x, x)",
                "set one of git, s3, configMap, upload",
            ),
        )
    )

    git: GitSource | None = None
    """A folder of a git repository."""
    s3: S3Source | None = Field(None, alias="s3")
    """A folder of a bucket."""
    config_map: ConfigMapSource | None = None
    """A ConfigMap."""
    upload: UploadSource | None = None
    """Files that `skilltrial submit` has uploaded."""


class Agent(Documented):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.model) || self.name.contains(':') || self.name == 'oracle'", "this agent needs a model")
        )
    )

    name: str = Field(pattern=AGENT_PATTERN, max_length=4096, description=f"{AGENT_NAMES} (behavioral-eval/v1).")
    model: Name | None = None
    """A model that an administrator defined. A command or adapter may do without, and the oracle has none."""


class JudgeSpec(Documented):
    model: Name | None = None
    """A model that an administrator defined. The default is the first model among the agents."""
    panel: list[Name] = Field(default_factory=list, max_length=8)
    """Further models that judge every trial too. The majority decides, and their agreement is reported."""


class UserSpec(Documented):
    model: Name
    """A model that an administrator defined."""


class Reuse(Documented):
    evaluation: Name
    """An earlier SkillEvaluation of this namespace. It may have been deleted."""
    trials: Literal["baseline", "all"] = "baseline"
    """baseline: take its trials without the skill, and run the rest. all: grade its trials anew, and run no agent."""


class Limits(Documented):
    timeout_seconds: int | None = Field(None, ge=1, le=86_400)
    """Time that an agent has. One that runs out scores 0. Default: the skill's, or 600 beside the model's time."""
    tokens: int = Field(DEFAULT_TRIAL_TOKENS, ge=1, le=1_000_000_000)
    """Tokens that an agent may use; 20 cache reads count as one. Running out scores 0, except at the default."""


class SandboxSpec(Documented):
    profile: Name = "default"
    """A sandbox profile that an administrator defined: image, resources, placement and network."""
    image: Name | None = None
    """An image to use instead of those that the cases bring, if the profile allows it; `default` for its own."""


class BudgetSpec(Documented):
    concurrency: int = Field(8, ge=1, le=10_000)
    """Most trial pods at once."""
    usd: float | None = Field(None, ge=0)
    """Hard cap on each run's model spend in dollars, judging included. Work stops at it until it is raised."""


class Gate(Documented):
    min_lift: float | None = Field(None, ge=-1, le=1)
    """Pass if each skill helps by at least this, from -1 to 1. Fail if a lift's whole interval lies below it."""
    min_recall: float | None = Field(None, ge=0, le=1)
    """Pass if each skill is loaded in this share of the trials that should load it. Fail if clearly in fewer."""
    max_cost_increase: float | None = Field(None, ge=-1)
    """Fail if the skill clearly adds more than this share to the agent's cost: 0.5 is half as much again."""
    no_false_activation: bool = False
    """Fail if the skill is loaded in most attempts at a negative case."""
    no_regression: bool = False
    """Fail if the skill, or one case, clearly scores below evals/blessed.json. A suspect case gets further trials."""


class Method(Documented):
    """How a skill is measured."""

    datasets: list[Name] = Field(default_factory=list, max_length=32)
    """Files of cases, from the skill's folder. The default is evals/evals.json or its like."""
    agents: list[Agent] = Field(
        min_length=1,
        max_length=16,
        json_schema_extra=rules(("self.all(a, self.exists_one(b, a == b))", "lists an agent twice")),
    )
    """Agents to measure. Each gets its own result."""
    judge: JudgeSpec = Field(default_factory=JudgeSpec)
    """Grades the checks that are written as prose."""
    user: UserSpec | None = Field(None, exclude_if=lambda user: user is None)
    """Plays the simulated users of cases. The default is the judge's model."""
    attempts: int | None = Field(None, ge=1, le=10_000)
    """Pairs of trials, with the skill and without, for each case and agent. Default: what the skill asks for, or 3."""
    until_settled: bool = False
    """Stop each agent when its verdict is settled: after at most 200 pairs, or `attempts` rounds if that is set."""
    catalog: SkillSource | None = Field(None, exclude_if=lambda catalog: catalog is None)
    """Further skills that both arms get, as a user who has installed them all would have them."""
    limits: Limits = Field(default_factory=Limits)
    """Limits of each trial, the same in both arms."""
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    """The pods that trials run in."""
    validation: ValidationPolicy = Field(default_factory=ValidationPolicy)
    """Static checks before any trial. They are on by default, and only errors block."""
    deduplication: OverlapPolicy = Field(default_factory=OverlapPolicy)
    """A search for repeated guidance before any trial. It is off by default; only a copy of a skill is an error."""


class Controls(Documented):
    """What both kinds of resource have that can be edited within a run."""

    MEASURED: ClassVar[tuple[str, ...]]  # An edit of one of these fields, named by their paths, begins a new run.

    budget: BudgetSpec = Field(default_factory=BudgetSpec)
    """Concurrency and money. Can be changed at any time."""
    suspend: bool = False
    """Start no more trials. Those that are running finish and are kept."""
    gate: Gate | None = None
    """What the results must meet. The condition GatePassed says whether they do."""
    retry_lost: bool = False
    """Try again the trials that were given up: when the run starts, and after each edit while this is set."""
    ttl_seconds_after_finished: int | None = Field(None, ge=0, le=10 * 365 * 86_400)
    """Delete this resource so long after it is Complete or Failed. Its records stay in the store."""

    @property
    def measured(self) -> dict[str, Any]:
        """Defaults are left out, so that a field which a later release adds is no edit."""
        values = self.model_dump(mode="json", exclude_defaults=True, by_alias=False)
        found = {path: reduce(lambda part, step: part.get(step, {}), path.split("."), values) for path in self.MEASURED}
        return {path: value for path, value in found.items() if value != {}}


class EvaluationSpec(Controls, Method):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.improve) == has(oldSelf.improve)", "improve cannot be added or removed: make another resource"),
            (
                "!has(self.improve) || !(has(self.baseline) || has(self.reuse) || has(self.gate))",
                "improve takes no baseline, reuse or gate",
            ),
        )
    )
    MEASURED = ("skill", "baseline", "reuse", "fresh", "improve", *Method.model_fields)

    skill: SkillSource
    """Where the skill and its cases come from, or a task with its skills."""
    baseline: SkillSource | None = None
    """An older version of the skill, for the comparison arm. By default that arm has no skill."""
    reuse: Reuse | None = None
    """Take finished trials from an earlier evaluation instead of running them."""
    fresh: bool = False
    """Run new trials, although the namespace has stored ones that would do."""
    improve: ImproveSpec | None = Field(None, exclude_if=lambda improve: improve is None)
    """Search for a better or shorter version instead of measuring lift. The outcome is status.improvement."""
    evidence: float | None = Field(None, ge=25, le=1e9)
    """With untilSettled: after `helps`, go on until the e-value reaches this. A sweep raises it to confirm a skill."""
