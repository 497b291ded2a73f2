"""The Job that builds one image. Its containers run one after another, and only the last has a login."""

from skilltrial.cluster.installation import BuildSettings, Registry
from skilltrial.cluster.kubernetes_api import Json
from skilltrial.cluster.registry import Repository
from skilltrial.model.containers import Build
from skilltrial.util.schema import fingerprint
from skilltrial_operator.pods.spec import CONFINED, RUNTIME, UNPRIVILEGED

SELECTOR = "app.kubernetes.io/component=build"
AUTHORITIES = "/etc/authorities"
KEEP_SECONDS = 3600  # A finished Job stays so long, with its log.
# Overlay needs Linux 5.11 and a suitable disk. Only Docker's format applies SHELL.
BUILD = """\
export STORAGE_DRIVER=overlay
buildah info > /dev/null 2>&1 || { export STORAGE_DRIVER=vfs XDG_DATA_HOME=/home/agent/vfs XDG_RUNTIME_DIR=/var/tmp; }
buildah build --isolation chroot --format docker --tag localhost/built "$@" /context
buildah push --quiet localhost/built dir:/image
"""
# A link that the build has left could lead to the login.
PUSH = """\
for file in /image/*; do [ -f "$file" ] && [ ! -L "$file" ] || { echo "$file is not a regular file"; exit 1; }; done
skopeo copy --retry-times 3 "$@"
"""
# Buildah runs as an ordinary user, and makes a user namespace for the Dockerfile's steps. For that it needs newuidmap,
# which gains the two capabilities, and system calls that the default profiles forbid.
ROOTLESS_BUILDER: Json = {
    "capabilities": {"drop": ["ALL"], "add": ["SETUID", "SETGID"]},
    "seccompProfile": {"type": "Unconfined"},
    "readOnlyRootFilesystem": True,
}
UNCONFINED_BY_APPARMOR = {"container.apparmor.security.beta.kubernetes.io/build": "unconfined"}


def job_name(repository: Repository, build: Build) -> str:
    """One name for each image, so that the API server itself refuses a second Job."""
    return f"build-{fingerprint(repository.name, build.content)}"


def build_job(build: Build, context_url: str, namespace: str, registry: Registry, settings: BuildSettings) -> Json:
    """`namespace` is that of the evaluation which needs the image."""
    repository = Repository.parse(registry.repository_of(namespace))
    fetch = [f"{RUNTIME}/operator/bin/python", "-m", "skilltrial_operator.builds.fetch", context_url, "/context"]
    # Kubernetes would expand $(NAME) in them.
    arguments = [f"--build-arg={n}={v}".replace("$", "$$") for n, v in (settings.env | build.arguments).items()]
    push = [f"--dest-tls-verify={repository.scheme == 'https'}".lower()]
    push += ["--authfile=/login/.dockerconfigjson"] if registry.push_secret else []
    push += ["dir:/image", f"docker://{repository.name}:{build.content}"]
    builder_mounts = {"context": "/context", "image": "/image", "home": "/home/agent", "tmp": "/var/tmp"}
    builder_mounts |= {"run": "/tmp", "registries": "/etc/containers/registries.conf.d"}
    pusher_mounts = {"image": "/image"} | ({"login": "/login"} if registry.push_secret else {})
    volumes: list[Json] = [{"name": name, "emptyDir": {}} for name in builder_mounts if name != "registries"]
    volumes.append({"name": "registries", "configMap": {"name": "registries"}})
    volumes += [{"name": "login", "secret": {"secretName": registry.push_secret}}] if registry.push_secret else []
    if settings.ca_config_map:
        volumes.append({"name": "authorities", "configMap": {"name": settings.ca_config_map, "optional": True}})
    pod = {
        "initContainers": [
            _container("fetch", [*fetch, *settings.env], {"context": "/context"}, settings),
            _container("build", ["sh", "-ec", BUILD, "sh", *arguments], builder_mounts, settings)
            | {"securityContext": ROOTLESS_BUILDER},
        ],
        "containers": [_container("push", ["sh", "-ec", PUSH, "sh", *push], pusher_mounts, settings)],
        "volumes": volumes,
    }
    labels = settings.labels | {"app.kubernetes.io/component": "build", "skilltrial.dev/namespace": namespace}
    disrupted = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
    return {
        "metadata": {"name": job_name(repository, build), "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [disrupted]},
            "activeDeadlineSeconds": min(build.timeout_seconds, settings.timeout_seconds),
            "ttlSecondsAfterFinished": KEEP_SECONDS,
            "template": {
                "metadata": {"labels": labels, "annotations": UNCONFINED_BY_APPARMOR},
                "spec": settings.pod | CONFINED | pod | {"hostname": "build"},
            },
        },
    }


def _container(name: str, command: list[str], mounts: dict[str, str], settings: BuildSettings) -> Json:
    variables = settings.env
    if settings.ca_config_map:  # Buildah and Skopeo trust what this folder holds, besides the image's authorities.
        variables, mounts = variables | {"SSL_CERT_DIR": AUTHORITIES}, mounts | {"authorities": AUTHORITIES}
    return {
        "name": name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": command,
        "env": [{"name": variable, "value": value} for variable, value in variables.items()],
        "resources": settings.resources,
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in mounts.items()],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": UNPRIVILEGED,
    }
