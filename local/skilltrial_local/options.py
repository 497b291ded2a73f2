"""The options of the Python API. Their keywords are the command line's flags, with `_` for `-`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, ValidationError

from skilltrial.errors import InputError
from skilltrial.model.agents import Protocol
from skilltrial.model.cells import Arm
from skilltrial.model.findings import Policy, ValidationPolicy
from skilltrial.model.hosts import Grant
from skilltrial.model.models import Price, ReasoningEffort
from skilltrial.model.specs import Gate
from skilltrial.suite.documents import read_document
from skilltrial.util.schema import Schema, explain
from skilltrial_local.defaults import DEFAULT_MAX_TOKENS, DEFAULT_MEMORY, DEFAULT_STORE
from skilltrial_local.project.file import Project, find_project_file

NAMED_MODELS = "[models.NAME]"  # It stands for those tables in `NOT_FROM_PROJECT`.
T = TypeVar("T")
P = TypeVar("P", bound=Policy)


def _as_several(value: object) -> object:
    return (value,) if isinstance(value, str | int | os.PathLike) else () if value is None else value


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_rates(value: object) -> object:
    return [rate.strip().removeprefix("$") for rate in value.split(",")] if isinstance(value, str) else value


def _as_prices(value: object) -> object:
    """It takes `IN,OUT`, `MODEL=IN,OUT`, a list of those, the rates as numbers, or a mapping from models to rates."""
    if isinstance(value, Mapping):
        return [{"model": model, "rates": rates} for model, rates in value.items()]
    texts = _as_several(value)
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) and "," in text for text in texts):
        return [{"rates": value}]
    return [{"model": model.strip(), "rates": rates} for model, _, rates in (text.rpartition("=") for text in texts)]


def _existing(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    return path


Several = Annotated[tuple[T, ...], BeforeValidator(_as_several)]
Text = Annotated[str, BeforeValidator(_as_text)]
CaseId = Annotated[str, Field(coerce_numbers_to_str=True)]  # Many datasets number their cases.
ExistingPath = Annotated[Path, AfterValidator(_existing)]
Dollars = Annotated[float, Field(ge=0)]
Rates = Annotated[tuple[Dollars, ...], BeforeValidator(_as_rates), Field(min_length=2, max_length=3)]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, validate_by_name=True, allow_inf_nan=False)

    NOT_FROM_PROJECT: ClassVar[frozenset[str]] = frozenset()  # These mean something else in the project file.
    project: InstanceOf[Project] | None = None

    @classmethod
    def of(cls, project: object = None, **keywords: Any) -> Self:
        """The project file fills in the options that are left out, None or empty."""
        names = {key: name for name, field in cls.model_fields.items() for key in (name, field.alias)}
        given = {key: value for key, value in keywords.items() if key not in names or value not in (None, (), [])}
        required = {key: keywords[key] for key in keywords.keys() - given if cls.model_fields[names[key]].is_required()}
        used = None
        if path := find_project_file(project):
            from skilltrial_local.project.defaults import project_for  # It builds on these classes.

            used = project_for(path, cls, {names.get(key, key) for key in given})
        try:
            return cls(project=used, **required | (used.options if used else {}) | given)
        except ValidationError as error:
            fault = error.errors()[0]
            if used and (name := str(fault["loc"][0])) in used.options:
                raise used.error(used.keys[name,], fault["msg"].removeprefix("Value error, ")) from error
            raise InputError(explain(error)) from error

    def is_from_project(self, option: str) -> bool:
        return self.project is not None and option in self.project.options


class GivenPrice(Schema):
    model: str = ""  # It may be left out where only one model can be meant.
    rates: Rates

    @property
    def price(self) -> Price:
        return Price(**dict(zip(("input", "output", "cached_input"), self.rates, strict=False)))


Prices = Annotated[tuple[GivenPrice, ...], BeforeValidator(_as_prices)]


class StoreOptions(Options):
    store: Text = DEFAULT_STORE


class ClusterOptions(StoreOptions):
    """Either of these has a command read a cluster's store. In a project file they are only for `submit`."""

    NOT_FROM_PROJECT = frozenset({"context", "namespace"})
    context: str | None = None
    namespace: str | None = None


class SkillOptions(Options):
    paths: Several[ExistingPath] = Field(min_length=1)
    datasets: Several[Text] = Field((), alias="dataset")


class AgentOptions(Options):
    agents: Several[str] = Field((), alias="agent")


class ModelOptions(Options):
    models: Several[str] = Field((), alias="model")
    judge_models: Several[str] = Field((), alias="judge_model")
    user_model: Text | None = None
    base_url: str | None = None
    protocols: Several[Protocol] = Field((), alias="protocol")
    api_key_env: str | None = None
    prices: Prices = Field((), alias="price")
    judge_prices: Prices = Field((), alias="judge_price")
    max_output_tokens: int | None = Field(None, ge=1, le=10**6)
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: ReasoningEffort | None = None
    synthetic: bool = False
    concurrent_calls: int | None = Field(None, ge=1)
    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1)


class SandboxOptions(Options):
    sandbox: Literal["bubblewrap", "container"] | None = None
    image: Text | None = None
    memory: int = Field(DEFAULT_MEMORY, ge=1, le=2**24)
    mounts: Several[ExistingPath] = Field((), alias="mount")
    variables: Several[str] = Field((), alias="env")
    hosts: Several[Grant] = Field((), alias="allow_host")
    grader_only_hosts: Several[Grant] = Field((), alias="allow_grader_host")

    @property
    def grader_hosts(self) -> list[str]:
        return [*self.hosts, *self.grader_only_hosts]


class DesignOptions(Options):
    attempts: int | None = Field(None, ge=1, le=10_000)
    until_settled: bool = False
    timeout: int | None = Field(None, ge=1, le=86_400)
    max_tokens: int = Field(DEFAULT_MAX_TOKENS, ge=1, le=10**9)


class BudgetOptions(Options):
    max_cost: Dollars | None = None
    concurrency: int | None = Field(None, ge=1, le=10_000)


class GateOptions(Options):
    min_lift: float | None = Field(None, ge=-100, le=100)
    min_recall: float | None = Field(None, ge=0, le=100)
    max_cost_increase: float | None = Field(None, ge=-100)
    no_false_activation: bool = False
    no_regression: bool = False

    @property
    def gate(self) -> Gate | None:
        gate = Gate(
            min_lift=None if self.min_lift is None else self.min_lift / 100,
            min_recall=None if self.min_recall is None else self.min_recall / 100,
            max_cost_increase=None if self.max_cost_increase is None else self.max_cost_increase / 100,
            no_false_activation=self.no_false_activation,
            no_regression=self.no_regression,
        )
        return None if gate == Gate() else gate


class EngineOptions(SkillOptions, ModelOptions, SandboxOptions, BudgetOptions, GateOptions, StoreOptions):
    """These are the options of `regrade`. `run` has them too."""

    retry_lost: bool = False
    release_held: bool = False


class RunOptions(EngineOptions, AgentOptions, DesignOptions):
    baseline: ExistingPath | None = None
    catalog: ExistingPath | None = None
    reuse_baselines: bool = False
    fresh: bool = False
    validates: bool = Field(False, alias="validate")
    dedup: bool = False

    @classmethod
    def of(cls, project: object = None, **keywords: Any) -> Self:
        options = super().of(project, **keywords)
        return options._for_oracle() if set(options.agents) == {"oracle"} else options

    def _for_oracle(self) -> Self:
        """The oracle needs no model and measures no lift, whatever a project file has set for real agents."""
        unused = ["models", "prices", "user_model", *filter(self.is_from_project, ("attempts", "synthetic"))]
        if self.is_from_project("judge_models") or not self.judge_models:
            unused += ["judge_models", "judge_prices", "base_url"]
        return self._without_verdict("the oracle measures no lift; it only tests the tests", unused)

    def _without_verdict(self, why: str, unused: list[str]) -> Self:
        """What needs a verdict is refused as a flag, and ignored in the project file, as the `unused` options are."""
        gates = [name for name in GateOptions.model_fields if name not in Options.model_fields]
        fields = type(self).model_fields
        defaults = {name: field.get_default(call_default_factory=True) for name, field in fields.items()}
        for name in (*gates, "until_settled"):
            if getattr(self, name) is not defaults[name] and not self.is_from_project(name):
                raise InputError(f"--{name.replace('_', '-')}: {why}")
        return self.model_copy(update={name: defaults[name] for name in (*gates, "until_settled", *unused)})


class EvaluateOptions(RunOptions):
    """These are the options of `run`. Those that it adds are for one command, and not for the project file."""

    cases: Several[CaseId] = Field((), alias="case")
    arm: Arm | None = None
    failed: bool = False

    @classmethod
    def of(cls, project: object = None, **keywords: Any) -> Self:
        options = super().of(project, **keywords)
        if not options.is_partial:
            return options
        if options.arm and "oracle" in options.agents:
            raise InputError("--arm: the oracle needs both, to tell whether a task is sound")
        attempts = None if options.is_from_project("attempts") else options.attempts
        why = "needs a verdict, which a run with --case, --failed or --arm does not give"
        return options._without_verdict(why, []).model_copy(update={"attempts": attempts or 1})

    @property
    def is_partial(self) -> bool:
        return bool(self.cases or self.arm or self.failed)


class ReadOptions(ClusterOptions, AgentOptions, GateOptions):
    NOT_FROM_PROJECT = ClusterOptions.NOT_FROM_PROJECT | {"agents", "models"}
    runs: Several[Text] = ()
    models: Several[str] = Field((), alias="model")
    datasets: Several[Text] = Field((), alias="dataset")


class TrialOptions(ReadOptions):
    case: CaseId
    arm: Arm | None = None
    attempt: int | None = Field(None, ge=1)


class PolicyOptions(Options):
    policy: ExistingPath | None = None
    fail_on: Literal["error", "warning", "never"] | None = None

    def read_policy(self, kind: type[P], **overrides: object) -> P:
        """The file's settings, under those of the options."""
        given = {
            name: value for name, value in {"fail_on": self.fail_on, **overrides}.items() if value not in (None, [])
        }
        try:
            written = kind.model_validate((self.policy and read_document(self.policy)) or {})
            return written.with_changes(**given)
        except ValidationError as error:
            raise InputError(f"{self.policy or 'options'}: {explain(error)}") from error


class ValidateOptions(SkillOptions, PolicyOptions):
    min_quality: int | None = Field(None, ge=0, le=100)
    licenses: Several[str] = Field((), alias="license")
    scanners: Several[str] = Field((), alias="scanner")
    untrusted: bool = False

    @property
    def validation_policy(self) -> ValidationPolicy:
        return self.read_policy(
            ValidationPolicy,
            min_quality=self.min_quality,
            licenses=list(self.licenses),
            trust_suppressions=False if self.untrusted else None,
        )
