"""The pod that serves one trial."""

import uuid

from kubernetes.utils import parse_quantity

from skilltrial.cluster.installation import SANDBOX_PORT, USER_ID, Profile
from skilltrial.cluster.kinds import as_label
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.replicas import PROBE_PORT
from skilltrial.model.agents import descriptor_of, kind_name
from skilltrial.model.containers import IMAGE_WORKDIR, ROOT_CAPABILITIES
from skilltrial.model.limits import MAX_QUEUED_SECONDS
from skilltrial.ports import Job, Launch
from skilltrial.util.schema import fingerprint
from skilltrial_operator.kube.api import Identity
from skilltrial_operator.pods import image_volumes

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
# A lost node's pods are evicted after so long, before their trials would time out. The default is five minutes.
LOST_NODE_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
    for taint in ("not-ready", "unreachable")
]
ACCOUNT_MOUNTS = [
    {"name": "runtime", "subPath": name, "mountPath": f"/etc/{name}", "readOnly": True} for name in ("passwd", "group")
]
CONFINED: Json = {
    "hostname": "trial",
    "restartPolicy": "Never",
    "terminationGracePeriodSeconds": 1,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "securityContext": {
        "runAsNonRoot": True,
        "runAsUser": USER_ID,
        "runAsGroup": USER_ID,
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
# It links to the parts that it is given if the mounted image's programs can be run, and else copies them.
# The whole image is mounted, because containerd ignores an image volume's subPath before version 2.2.
INJECT = f"""\
cp /etc/passwd /etc/group /injected
id -un > /dev/null 2>&1 || echo "trial:x:$(id -u):$(id -g)::/home/agent:/bin/sh" >> /injected/passwd
mounted=/injected/image{RUNTIME}
$mounted/python/lib/loader --verify $mounted/python/bin/python3 2> /dev/null || mounted=
cd {RUNTIME}
for part; do
  [ -e "$part" ] || continue
  mkdir -p "$(dirname "/injected/$part")"
  if [ "$mounted" ]; then
    ln -s "{RUNTIME}/image{RUNTIME}/$part" "/injected/$part"
  else
    cp -a "$part" "/injected/$part"
  fi
done
"""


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
        "env": _variables(environment, profile),
        "resources": _resources(job, profile),
        **({} if job.workdir == IMAGE_WORKDIR else {"workingDir": job.workdir}),
        **({"securityContext": AS_ROOT} if job.as_root else {}),
    }
    # Some programs fail for a user that has no name. CRI-O gives one to the user that OpenShift chooses.
    lacks_account = not job.as_root and bool(job.image or profile.user_id not in (USER_ID, None))
    container["volumeMounts"] += [*(ACCOUNT_MOUNTS if lacks_account else []), *_profile_mounts(profile)]
    spec = {
        **({"hostUsers": False} if job.as_root and profile.user_namespace != "never" else {}),
        "initContainers": _injection(job, profile, image) if image or lacks_account else [],
        "containers": [container],
        "volumes": _volumes({*mounts, *(["runtime"] if lacks_account else [])}, profile, mounts_image=bool(image)),
        # Only the gateway knows how long a rate limit has held a trial up, so it ends overdue ones sooner.
        "activeDeadlineSeconds": job.lifetime_seconds + START_UP_SECONDS + (MAX_QUEUED_SECONDS if job.model else 0),
    }
    labels = {"app.kubernetes.io/component": "trial", "skilltrial.dev/network": profile.network, **owner}
    if profile.queue:
        labels[KUEUE_QUEUE] = profile.queue
    metadata = {"labels": profile.labels | labels, "annotations": profile.annotations | {KEY: launch.key}}
    return {"metadata": {"name": pod_name(launch.key), **metadata}, "spec": _placed_and_confined(profile) | spec}


def probe_pod(image: str, profile: Profile) -> Json:
    """A pod that only makes a node resolve an image. It is labelled as a trial's, so that a restart clears it away."""
    # It is outside every budget, so it must hold no GPU.
    resources = {
        kind: {name: amount for name, amount in profile.resources.get(kind, {}).items() if name in ORDINARY_RESOURCES}
        for kind in ("requests", "limits")
    }
    spec = {
        "containers": [_container("probe", image, ["true"], {}, profile) | {"resources": resources}],
        "resourceClaims": [],
        "activeDeadlineSeconds": START_UP_SECONDS,
    }
    labels = profile.labels | {"app.kubernetes.io/component": "trial"}
    return {
        "metadata": {"name": f"image-{uuid.uuid4().hex[:20]}", "labels": labels, "annotations": profile.annotations},
        "spec": _placed_and_confined(profile) | spec,
    }


def _placed_and_confined(profile: Profile) -> Json:
    own = profile.pod.get("tolerations", [])
    added = [each for each in LOST_NODE_TOLERATIONS if not any(given.get("key") == each["key"] for given in own)]
    security = CONFINED["securityContext"] | {"runAsUser": profile.user_id, "runAsGroup": profile.user_id}
    security = {name: value for name, value in security.items() if value is not None}
    return profile.pod | CONFINED | {"tolerations": [*own, *added], "securityContext": security}


def _variables(environment: dict[str, str], profile: Profile) -> list[Json]:
    secrets = {name: secret for name, secret in profile.secret_env.items() if name not in environment}
    return [
        *({"name": name, "value": value} for name, value in environment.items()),
        *({"name": name, "valueFrom": {"secretKeyRef": secret.model_dump()}} for name, secret in secrets.items()),
    ]


def _resources(job: Job, profile: Profile) -> Json:
    resources, limits = profile.resources, profile.resources.get("limits", {})
    if claims := profile.pod.get("resourceClaims"):  # A container gets only the devices of the claims that it names.
        resources = {"claims": [{"name": claim["name"]} for claim in claims]} | resources
    if job.mebibytes and "memory" in limits and job.mebibytes > mebibytes_in(limits["memory"]):
        return resources | {"limits": limits | {"memory": f"{job.mebibytes}Mi"}}
    return resources


def _volumes(scratch: set[str], profile: Profile, mounts_image: bool) -> list[Json]:
    source = {"reference": profile.image, "pullPolicy": profile.image_pull_policy}
    return [
        *({"name": name, "emptyDir": {}} for name in sorted(scratch)),
        *([{"name": image_volumes.VOLUME, "image": source}] if mounts_image else []),
        *(volume | {"name": f"given-{volume['name']}"} for volume in profile.volumes),
    ]


def _profile_mounts(profile: Profile) -> list[Json]:
    """Through a shared volume that it could write, one arm could hand the skill to the other."""
    own = {volume["name"] for volume in profile.volumes if volume.keys() & {"emptyDir", "ephemeral"}}
    return [
        {"readOnly": mount["name"] not in own} | mount | {"name": f"given-{mount['name']}"}
        for mount in profile.volume_mounts
    ]


def _injection(job: Job, profile: Profile, image: str | None) -> list[Json]:
    """With no `image`, it only provides the accounts."""
    # An agent that the image lacks is left for the runner to report.
    parts = ["python", "runner", *([f"agents/{job.agent}"] if descriptor_of(job.agent).is_cli else [])]
    script = (REQUIRE_USER_NAMESPACE if job.as_root and profile.user_namespace == "required" else "") + INJECT
    inject = ["sh", "-ec", script, "sh", *(parts if image else [])]
    containers = [_container("inject", profile.image, inject, {"runtime": "/injected"}, profile)]
    if image:
        containers[0]["volumeMounts"].append(_image_mount("/injected"))
    # Root writes to the image's own folder, and a grader gets the agent's whole working folder instead.
    if image and not job.as_root and kind_name(job.agent) != "grader":
        seed = [*RUNNER, "seed", job.workdir, "/seeded"]
        containers.append(_container("seed", image, seed, {"runtime": RUNTIME, "work": "/seeded"}, profile))
    return containers


def _image_mount(runtime_folder: str) -> Json:
    return {"name": image_volumes.VOLUME, "mountPath": f"{runtime_folder}/image", "readOnly": True}


def _container(name: str, image: str, command: list[str], mounts: dict[str, str], profile: Profile) -> Json:
    listed = [{"name": key, "mountPath": path, "readOnly": path == RUNTIME} for key, path in mounts.items()]
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": profile.image_pull_policy,
        "command": command,
        "resources": profile.resources,
        "volumeMounts": [*listed, _image_mount(RUNTIME)] if RUNTIME in mounts.values() else listed,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": UNPRIVILEGED,
    }
