"""What an administrator defines for a cluster. The chart writes it; manifests can only name its parts."""

import os
import sys
from collections.abc import Coroutine
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from skilltrial.errors import Blocked, InputError
from skilltrial.model.hosts import Grants
from skilltrial.model.models import Model
from skilltrial.ports import Period
from skilltrial.util import event_loop
from skilltrial.util.logs import log_as_json
from skilltrial.util.schema import Schema, explain

SANDBOX_PORT = 8080
CONTROL_PORT = 8082
CONTEXT_PORT = 8083  # The operator serves builds their files here.
USER_ID = 10001  # The images have an account for this one alone.
# A host has a dot or a port, or is localhost. Only a registry without TLS needs its scheme.
REPOSITORY_PATTERN = (
    r"^(https?://)?(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9.-]+:[0-9]{1,5})(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+$"
)


class NamespaceAccess(Schema):
    namespaces: list[str] = ["*"]

    def allows(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)


class AllowedModel(Model, NamespaceAccess):
    pass


class Registry(Schema):
    """Where the images that cases bring are kept, tagged by their content."""

    repository: str = Field(pattern=REPOSITORY_PATTERN)
    shared: bool = False  # All of the profile's namespaces then use the repository itself.
    login_file: Path | None = None  # This is the operator's copy of the pull secret.
    builds: bool = False
    push_secret: str | None = None

    def repository_of(self, namespace: str) -> str:
        """Whoever can push a tag decides what runs under it, so each namespace has a repository of its own."""
        return self.repository if self.shared else f"{self.repository}/{namespace}"


class BuildSettings(Schema):
    namespace: str
    context_url: str
    image: str
    image_pull_policy: str = "IfNotPresent"
    concurrency: int = Field(ge=1)
    timeout_seconds: int = Field(ge=1)
    resources: dict[str, Any] = {}
    env: dict[str, str] = {}
    pod: dict[str, Any] = {}
    labels: dict[str, str] = {}
    ca_config_map: str | None = None


class SecretKey(Schema):
    name: str
    key: str = "key"


class Profile(NamespaceAccess):
    image: str
    has_release_image: bool = False  # Its runner is then of the operator's own release.
    fallback_image: str | None = None  # Trials run in this one if `image` cannot be pulled.
    image_pull_policy: str = "IfNotPresent"
    network: Literal["gateway", "internet", "open"] = "gateway"
    hosts: Grants = []  # Agents and graders reach these through the gateway.
    grader_hosts: Grants = []
    resources: dict[str, Any] = {}
    images: list[str] = []  # A manifest may name the images that match these patterns.
    env: dict[str, str] = {}
    secret_env: dict[str, SecretKey] = {}
    pod: dict[str, Any] = {}  # These fields of the pod's spec decide its placement.
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    volumes: list[dict[str, Any]] = []
    volume_mounts: list[dict[str, Any]] = []
    user_id: int | None = USER_ID  # With None, the cluster chooses.
    queue: str | None = None  # This is a Kueue LocalQueue of the trial namespace.
    gpus: int | None = Field(None, ge=0)  # One pod holds so many. By default they are counted from its resources.
    registry: Registry | None = None
    root: bool = False  # Cases that ask for it run as root, on a writable filesystem.
    user_namespace: Literal["preferred", "required", "never"] = "preferred"  # This is for root's pods.
    max_case_memory: str = "8Gi"  # A case may raise the limit on memory as far as this.

    @property
    def attachments(self) -> dict[str, object]:
        """What a trial can see of these may change its result."""
        given = {
            "secret variables": self.secret_env,
            "volumes": [self.volumes, self.volume_mounts] if self.volume_mounts else None,
            "resource claims": self.pod.get("resourceClaims"),
        }
        return {name: value for name, value in given.items() if value}


class NamespaceBudget(NamespaceAccess):
    """For each of its namespaces on its own."""

    concurrency: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    cluster_queue: str | None = None  # The chart makes a LocalQueue of the same name in the trial namespace.
    usd: float | None = Field(None, ge=0)
    period: Period = "month"


class AllowedSource(NamespaceAccess):
    prefix: str = Field(pattern=r"^(https?|s3)://[^/]+")
    credentials: Path | None = None  # This folder holds the files username and password.

    def covers(self, url: str) -> bool:
        return f"{url}/".startswith(f"{self.prefix.rstrip('/')}/") or url == f"{self.prefix}.git"


class Installation(Schema):
    store: str
    gateway_host: str
    judge_url: str
    trial_namespace: str
    concurrency: int = Field(ge=1)
    watch_namespaces: list[str] = []  # Without any, it watches all.
    namespace_budgets: list[NamespaceBudget] = []
    models: dict[str, AllowedModel]
    profiles: dict[str, Profile]
    sources: list[AllowedSource]
    builds: BuildSettings | None = None
    viewer_url: str | None = None
    records_api: str | None = None  # This is the name of the records service's APIService.

    def budget_of(self, namespace: str) -> NamespaceBudget:
        return next((budget for budget in self.namespace_budgets if budget.allows(namespace)), NamespaceBudget())

    def profiles_of(self, namespace: str) -> dict[str, Profile]:
        """A namespace's own queue replaces each profile's."""
        queue = self.budget_of(namespace).cluster_queue
        return {name: p.with_changes(queue=queue) for name, p in self.profiles.items()} if queue else self.profiles


def load_installation() -> Installation:
    path = Path(os.environ["SKILLTRIAL_CONFIG"])
    try:
        return Installation.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error


def run_service(service: Coroutine[None, None, None]) -> None:
    log_as_json()
    try:
        event_loop.run(service)
    except* (InputError, Blocked) as errors:
        sys.exit(f"error: {errors.exceptions[0]}")
