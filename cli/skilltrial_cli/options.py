"""The options of all commands. Each command takes those that apply to it."""

from dataclasses import dataclass
from pathlib import Path

EXIT_FAILED_CHECK = 1
EXIT_BAD_INPUT = 2
EXIT_BLOCKED = 3
EXIT_INTERRUPTED = 130
EMBEDDED = "embedded"


@dataclass(frozen=True)
class Options:
    as_json: bool
    store: str = ""
    paths: tuple[Path, ...] = ()
    datasets: tuple[str, ...] = ()
    baseline: Path | None = None
    reuse_baselines: bool = False
    agents: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    judge_models: tuple[str, ...] = ()
    base_url: str | None = None
    protocols: tuple[str, ...] = ()
    api_key_env: str | None = None
    price: tuple[float, ...] | None = None
    judge_price: tuple[float, ...] | None = None
    synthetic: bool = False
    max_output_tokens: int | None = None
    max_cost: float | None = None
    concurrency: int | None = None
    attempts: int | None = None
    until_settled: bool = False
    timeout: int | None = None
    max_tokens: int = 1_000_000
    memory: int = 4096
    image: str | None = None
    mounts: tuple[Path, ...] = ()
    variables: tuple[str, ...] = ()
    show_checks: bool = False
    rater: str | None = None
    imports: tuple[Path, Path] | None = None
    of_attempt: int | None = None
    install: tuple[str, ...] = ()
    context: str | None = None
    concurrent_calls: int | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    min_lift: float | None = None
    max_cost_increase: float | None = None
    no_false_activation: bool = False
    no_regression: bool = False
    runs: tuple[str, ...] = ()
    outputs: tuple[Path, ...] = ()
    format: str | None = None
    share: bool = False
    transcripts: int = 500
    lists: bool = False
    reviewer: str | None = None
    namespace: str | None = None
    name: str | None = None
    profile: str = "default"
    ttl: int | None = None
    validates: bool = False
    policy: Path | None = None
    fail_on: str | None = None
    advice: bool = False
    sarif: Path | None = None
    min_quality: int | None = None
    licenses: tuple[str, ...] = ()
    scanners: tuple[str, ...] = ()
    untrusted: bool = False
    threshold: float | None = None
    min_overlap: float | None = None
    against: Path | None = None
    save: Path | None = None
    count: int = 10
    output: Path | None = None

    @property
    def gate(self) -> dict[str, float] | None:
        """In the form of spec.gate."""
        shares = {"minLift": self.min_lift, "maxCostIncrease": self.max_cost_increase}
        flags = {"noFalseActivation": self.no_false_activation, "noRegression": self.no_regression}
        given = {name: percent / 100 for name, percent in shares.items() if percent is not None}
        return given | {name: True for name, is_set in flags.items() if is_set} or None
