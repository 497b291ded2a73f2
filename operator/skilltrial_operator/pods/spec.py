"""The pod that serves one trial."""

import uuid

from kubernetes.utils import parse_quantity

from skilltrial.cluster.installation import SANDBOX_PORT, Profile
from skilltrial.cluster.kinds import as_label
from skilltrial.cluster.replicas import PROBE_PORT
from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.containers import IMAGE_WORKDIR, ROOT_CAPABILITIES
from skilltrial.model.limits import MAX_QUEUED_SECONDS
from skilltrial.ports import Job, Launch
from skilltrial.util.schema import fingerprint
from skilltrial_operator.kube.api import Identity, Json

SELECTOR = "app.kubernetes.io/component=trial"
EVALUATION_UID = "skilltrial.dev/evaluation-uid"
KEY = "skilltrial.dev/execution"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
START_UP_SECONDS = 600  # The pod's deadline includes pulling its image.
RUNTIME = "/opt/skilltrial"
# This Python brings its own loader and libraries, so it runs in any image.
PYTHON = [f"{RUNTIME}/python/lib/loader", "--library-path", f"{RUNTIME}/python/lib", f"{RUNTIME}/python/bin/python3"]
RUNNER = [*PYTHON, "-I", "-S", "-X", "utf8", f"{RUNTIME}/runner"]
ORDINARY_RESOURCES = ("cpu", "memory", "ephemeral-storage")
ACCOUNTS = ("passwd", "group")
CONFINED: Json = {
    "hostname": "trial",
    "restartPolicy": "Never",
    "terminationGracePeriodSeconds": 1,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": 10001,
        "runAsGroup": 10001,
        "seccompProfile": {"type": "RuntimeDefault"},
    },
}
UNPRIVILEGED: Json = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
}
# This passes the `baseline` Pod Security level.
AS_ROOT: Json = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"], "add": ROOT_CAPABILITIES},
    "runAsNonRoot": False,
    "runAsUser": 0,
    "runAsGroup": 0,
}
NO_USER_NAMESPACE = "the profile requires a user namespace for root, and this node made none"
# An older API server or runtime ignores `hostUsers`. Only the node's own namespace maps every user.
REQUIRE_USER_NAMESPACE = f"if grep -q 4294967295 /proc/self/uid_map; then echo {NO_USER_NAMESPACE}; exit 1; fi; "


def pod_name(key: str) -> str:
    """One name for each trial, so that the API server itself refuses a second pod."""
    return f"trial-{fingerprint(key)}"


def owner_labels(evaluation: Identity) -> dict[str, str]:
    return {
        "skilltrial.dev/namespace": evaluation.namespace,
        "skilltrial.dev/evaluation": as_label(evaluation.name),
        EVALUATION_UID: evaluation.uid,
    }


def token_of(pod: Json) -> str | None:
    variables = pod["spec"]["containers"][0].get("env", [])
    return next((variable.get("value") for variable in variables if variable["name"] == "SKILLTRIAL_TOKEN"), None)


def mebibytes_in(quantity: object) -> int:
    return int(parse_quantity(quantity)) // 2**20


def trial_pod(launch: Launch, profile: Profile, image: str | None, owner: dict[str, str], gateway_address: str) -> Json:
    """`image` is the user's own, if any. It, or a case's, gets the runner and the agent from the profile's."""
    job, image = launch.job, launch.job.image or image
    environment = profile.env | {
        "SKILLTRIAL_GATEWAY": f"http://{gateway_address}:{SANDBOX_PORT}",
        "SKILLTRIAL_TOKEN": launch.token,
        "HOME": job.home,
        "LANG": "C.UTF-8",
    }
    if profile.network != "open":
        environment["SKILLTRIAL_PROBE_PORT"] = str(PROBE_PORT)
    mounts = {"work" if path == job.workdir else f"scratch-{n}": path for n, path in enumerate(job.writable_folders)}
    if image:
        mounts["runtime"] = RUNTIME
    container: Json = _container("trial", image or profile.image, RUNNER, mounts, profile) | {
        "env": [{"name": name, "value": value} for name, value in environment.items()],
        "resources": _resources(job, profile),
        **({} if job.workdir == IMAGE_WORKDIR else {"workingDir": job.workdir}),
        **({"securityContext": AS_ROOT} if job.as_root else {}),
    }
    if job.image and not job.as_root:  # Some programs fail for a user that has no name.
        container["volumeMounts"] += [
            {"name": "runtime", "subPath": name, "mountPath": f"/etc/{name}", "readOnly": True} for name in ACCOUNTS
        ]
    spec = {
        **({"hostUsers": False} if job.as_root and profile.user_namespace != "never" else {}),
        "initContainers": _injection(job, profile, image) if image else [],
        "containers": [container],
        "volumes": [{"name": name, "emptyDir": {}} for name in mounts],
        # Only the gateway knows how long a rate limit has held a trial up, so it ends overdue ones sooner.
        "activeDeadlineSeconds": job.lifetime_seconds + START_UP_SECONDS + (MAX_QUEUED_SECONDS if job.model else 0),
    }
    labels = {"app.kubernetes.io/component": "trial", "skilltrial.dev/network": profile.network, **owner}
    if profile.queue:
        labels[KUEUE_QUEUE] = profile.queue
    return {
        "metadata": {"name": pod_name(launch.key), "labels": labels, "annotations": {KEY: launch.key}},
        "spec": profile.pod | CONFINED | spec,
    }


def probe_pod(image: str, profile: Profile) -> Json:
    """A pod that only makes a node resolve an image. It is labelled as a trial's, so that a restart clears it away."""
    # It is outside every budget, so it must hold no GPU.
    resources = {
        kind: {name: amount for name, amount in profile.resources.get(kind, {}).items() if name in ORDINARY_RESOURCES}
        for kind in ("requests", "limits")
    }
    placement = {name: value for name, value in profile.pod.items() if name != "resourceClaims"}
    spec = {
        "containers": [_container("probe", image, ["true"], {}, profile) | {"resources": resources}],
        "activeDeadlineSeconds": START_UP_SECONDS,
    }
    return {
        "metadata": {"name": f"image-{uuid.uuid4().hex[:20]}", "labels": {"app.kubernetes.io/component": "trial"}},
        "spec": placement | CONFINED | spec,
    }


def _resources(job: Job, profile: Profile) -> Json:
    limits = profile.resources.get("limits", {})
    if job.mebibytes and "memory" in limits and job.mebibytes > mebibytes_in(limits["memory"]):
        return profile.resources | {"limits": limits | {"memory": f"{job.mebibytes}Mi"}}
    return profile.resources


def _injection(job: Job, profile: Profile, image: str) -> list[Json]:
    # An agent that the image lacks is left for the runner to report.
    parts = ["python", "runner", *([f"agents/{job.agent}"] if descriptor_of(job.agent).is_cli else [])]
    script = REQUIRE_USER_NAMESPACE if job.as_root and profile.user_namespace == "required" else ""
    script += f"cd /etc; cp {' '.join(ACCOUNTS)} /injected; "
    script += f'cd {RUNTIME}; for part; do [ ! -e "$part" ] || cp -a --parents "$part" /injected; done'
    copy = ["sh", "-ec", script, "sh", *parts]
    containers = [_container("inject", profile.image, copy, {"runtime": "/injected"}, profile)]
    # Root writes to the image's own folder, and a grader gets the agent's whole working folder instead.
    if not job.as_root and kind_name(job.agent) != "grader":
        seed = [*RUNNER, "seed", job.workdir, "/seeded"]
        containers.append(_container("seed", image, seed, {"runtime": RUNTIME, "work": "/seeded"}, profile))
    return containers


def _container(name: str, image: str, command: list[str], mounts: dict[str, str], profile: Profile) -> Json:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": profile.image_pull_policy,
        "command": command,
        "resources": profile.resources,
        "volumeMounts": [{"name": key, "mountPath": path, "readOnly": path == RUNTIME} for key, path in mounts.items()],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": UNPRIVILEGED,
    }
