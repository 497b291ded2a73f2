"""The chart, installed on a test cluster beside a scripted model and a git server."""

import contextlib
import json
import math
import uuid
from pathlib import Path

from harness import check_classifier, git_server, queue_webhook, scripted_model, scripted_wire
from harness.cluster import eventually
from harness.node import REGISTRY
from harness.registry import docker_config
from harness.tools import REPOSITORY

CHART = REPOSITORY / "helm/skilltrial"
NAME = "skilltrial"
SYSTEM, TRIALS, STAND_INS = "skilltrial-test", "skilltrial-trials", "skilltrial-stand-ins"
BUILDS = "skilltrial-builds"
MODEL_URL, GIT_URL = f"http://servers.{STAND_INS}:8000", f"http://servers.{STAND_INS}:8001"
MODEL_HOST, CONTROL_HOST = f"servers.{STAND_INS}:8000", f"{NAME}-gateway.{SYSTEM}:8082"
WILDCARD_HOST = f"*.{STAND_INS}:8001"
PYTHON = "/opt/skilltrial/services/bin/python"
PROXY_KEY = "the-key-of-the-sign-in-proxy"
CLUSTER_SLOTS = 6
NAMESPACE_CAP = 0.005


def resource(kind, name, namespace=None, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}


def registry_login(namespace):
    login = {".dockerconfigjson": docker_config(REGISTRY)}
    return resource("Secret", "registry", namespace, type="kubernetes.io/dockerconfigjson", stringData=login)


def values_for(image, users_image):
    repository, _, tag = image.rpartition(":")
    key = {"apiKeySecret": {"name": "provider"}}
    compatible = {"model": "scripted", "baseUrl": f"{MODEL_URL}/v1"}
    return {
        "image": {"repository": repository, "tag": tag},
        "concurrency": CLUSTER_SLOTS,
        "gateway": {"drainSeconds": 900},
        "namespaceBudgets": [
            {"namespaces": ["rationed-*"], "concurrency": 2, "usd": NAMESPACE_CAP},
            {"namespaces": ["metered-*"], "usd": 100},
        ],
        "models": {
            "scripted": compatible | key | {"price": {"input": 3, "output": 15}, "maxOutputTokens": 200},
            "sonnet": key | {"model": "anthropic/claude-sonnet-4-5", "litellm": {"api_base": MODEL_URL}},
            "native": compatible
            | key
            | {"protocols": ["chat", "messages", "responses"], "price": {"input": 3, "output": 15}},
            "unpriced": compatible | key,
            "keyless": compatible,
            "reserved": compatible | key | {"namespaces": ["another-team"]},
        },
        "sources": [
            {"prefix": GIT_URL},
            {"prefix": f"{GIT_URL}/private/team.git", "credentialsSecret": "git"},
            {"prefix": "s3://skilltrial"},
            {"prefix": "s3://reserved", "namespaces": ["another-team"]},
        ],
        "sandbox": {
            "profiles": {
                "default": {"resources": {"requests": {"cpu": "10m"}}, "images": [users_image]},
                "small": {"resources": {"limits": {"memory": "128Mi", "ephemeral-storage": "32Mi"}}},
                "unknown-runtime": {"pod": {"runtimeClassName": "unknown"}},
                "reserved": {"namespaces": ["another-team"]},
                "missing-image": {"image": "Not An Image"},
                "document-libraries": {"image": image},
                "open": {"network": "open"},
                "gpu": {"resources": {"limits": {"nvidia.com/gpu": 1}}},
                "queued": {"queue": "batch"},
            }
        },
    }


class RemoteHold:
    """A `Hold` of the scripted model that runs in the cluster."""

    def __init__(self, ask_model):
        self._ask_model, self._name = ask_model, uuid.uuid4().hex
        self.direction = scripted_model.Hold(self._name).direction

    @property
    def waiting(self):
        return json.loads(self._ask_model(f"holds/{self._name}"))

    def release(self, calls=math.inf):
        self._ask_model(f"holds/{self._name}/release/{calls}")


class Release:
    def __init__(self, cluster, chart=CHART, image=None):
        self.cluster, self._chart = cluster, chart
        self.values = values_for(image or cluster.image, cluster.users_image)

    def install(self, by_helm=True):
        restricted = resource("Namespace", SYSTEM)
        restricted["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.cluster.apply(
            restricted,
            registry_login(SYSTEM),
            resource("Namespace", STAND_INS),
            resource("Secret", "provider", SYSTEM, stringData={"key": scripted_model.KEY}),
            resource("Secret", "viewer-proxy", SYSTEM, stringData={"key": PROXY_KEY}),
            resource(
                "Secret", "git", SYSTEM, stringData={"username": git_server.USERNAME, "password": git_server.PASSWORD}
            ),
        )
        self._start_stand_ins()
        self.upgrade() if by_helm else self.apply_rendered()
        self.cluster.kubectl("wait", "-n", STAND_INS, "pod/servers", "--for=condition=Ready", "--timeout=120s")
        self.enforce_policy()

    def upgrade(self, *arguments):
        command = [
            "helm",
            "upgrade",
            "--install",
            NAME,
            self._chart,
            "-n",
            SYSTEM,
            "--values=-",
            "--wait",
            "--timeout=5m",
        ]
        self.cluster.run(*command, *arguments, stdin=json.dumps(self.values))

    def apply_rendered(self):
        """Install or upgrade as Argo CD does: helm never sees the cluster."""
        command = ["helm", "template", NAME, self._chart, "-n", SYSTEM, "--values=-"]
        rendered = self.cluster.run(*command, stdin=json.dumps(self.values)).stdout
        self.cluster.kubectl("apply", "--filename=-", stdin=rendered)
        self.cluster.kubectl("rollout", "status", "deployments", "-n", SYSTEM, "--timeout=5m")

    def move_to_this_tree(self):
        self._chart, self.values = CHART, values_for(self.cluster.image, self.cluster.users_image)
        self.upgrade()

    def uninstall(self):
        self.cluster.run("helm", "uninstall", NAME, "-n", SYSTEM, check=False)
        self.cluster.kubectl("delete", "namespace", SYSTEM, STAND_INS, "--wait=false")

    def enforce_policy(self):
        if self.cluster.is_nested:
            rules = self.cluster.get("networkpolicy", "gateway-only", "-n", TRIALS)["spec"]["egress"]
            self.cluster.enforce_policy([port["port"] for rule in rules for port in rule["ports"]])

    @contextlib.contextmanager
    def without_policy(self):
        """Behave as a cluster that ignores NetworkPolicy."""
        allow_all = resource("NetworkPolicy", "all", TRIALS, spec={"podSelector": {}, "egress": [{}]})
        self.cluster.apply(allow_all | {"apiVersion": "networking.k8s.io/v1"})
        if self.cluster.is_nested:
            self.cluster.enforce_policy(None)
        try:
            yield
        finally:
            self.cluster.kubectl("delete", "networkpolicy", "all", "-n", TRIALS)
            self.enforce_policy()

    def _start_stand_ins(self):
        scripts = {
            Path(module.__file__).name: Path(module.__file__).read_text()
            for module in (check_classifier, git_server, queue_webhook, scripted_model, scripted_wire)
        }
        command = f"{PYTHON} /scripts/git_server.py /tmp/git 8001 & exec {PYTHON} /scripts/scripted_model.py 8000"
        container = {
            "name": "servers",
            "image": self.cluster.image,
            "command": ["sh", "-c", command],
            "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1, "timeoutSeconds": 10},
            "volumeMounts": [{"name": "scripts", "mountPath": "/scripts"}],
        }
        volumes = [{"name": "scripts", "configMap": {"name": "scripts"}}]
        pod = resource("Pod", "servers", STAND_INS, spec={"containers": [container], "volumes": volumes})
        pod["metadata"]["labels"] = {"app": "servers"}
        ports = [{"name": "model", "port": 8000}, {"name": "git", "port": 8001}, {"name": "s3", "port": 9000}]
        ports.append({"name": "webhook", "port": queue_webhook.PORT})
        eventually(lambda: self.cluster.kubectl("get", "serviceaccounts", "-n", STAND_INS))
        self.cluster.apply(
            resource("ConfigMap", "scripts", STAND_INS, data=scripts),
            resource("Service", "servers", STAND_INS, spec={"selector": {"app": "servers"}, "ports": ports}),
            pod,
        )

    def commit(self, repository, files):
        """Commit these files to a repository of the git server, and return the commit's id."""
        script = (
            "import json, pathlib, sys\n"
            "for name, text in json.load(sys.stdin).items():\n"
            "    path = pathlib.Path(sys.argv[1], name)\n"
            "    path.parent.mkdir(parents=True, exist_ok=True)\n"
            "    path.write_text(text)\n"
        )
        folder = f"/tmp/git/{repository}"
        self.on_servers(PYTHON, "-c", script, folder, stdin=json.dumps(files))
        git = "git -c user.name=test -c user.email=test@example.test"
        steps = f"cd {folder} && git init -q -b main && git add . && {git} commit -qm change && git rev-parse HEAD"
        return self.on_servers("sh", "-c", steps).strip()

    def on_servers(self, *command, stdin=""):
        return self.cluster.kubectl("exec", "-i", "-n", STAND_INS, "servers", "--", *command, stdin=stdin)

    def ask_model(self, path):
        return self.cluster.read(f"/api/v1/namespaces/{STAND_INS}/pods/servers:8000/proxy/{path}")

    def model_totals(self):
        return json.loads(self.ask_model("totals"))

    def billed_since(self, before):
        """Dollars at the scripted model's price, by its own count."""
        used = {name: total - before[name] for name, total in self.model_totals().items()}
        return (3 * used["input"] + 15 * used["output"]) / 1e6

    def read(self, url):
        script = "out = s3.get_object(Bucket='skilltrial', Key=argument)['Body'].read().decode()"
        return self.with_s3(script, url.removeprefix("s3://skilltrial/"))

    def with_s3(self, script, argument):
        """Run Python that has `s3`, a client of the bundled server, and `argument`; returns what it leaves in `out`."""
        program = (
            "import boto3, json, sys; s3 = boto3.client('s3'); argument = json.load(sys.stdin); out = None\n"
            f"{script}\nprint(json.dumps(out))"
        )
        command = ["exec", "-i", "-n", SYSTEM, f"deploy/{NAME}-gateway", "--", PYTHON, "-c", program]
        return json.loads(self.cluster.kubectl(*command, stdin=json.dumps(argument)))

    def command(self, *arguments):
        """The image's own `skilltrial`, with the store's credentials."""
        place = ["exec", "-n", SYSTEM, f"deploy/{NAME}-gateway", "--"]
        return self.cluster.kubectl(*place, PYTHON, "-m", "skilltrial_cli", *arguments)

    def records(self, url):
        """The stored documents below an s3:// folder, by their path within it."""
        script = (
            "pages = s3.get_paginator('list_objects_v2').paginate(Bucket='skilltrial', Prefix=argument)\n"
            "keys = [item['Key'] for page in pages for item in page.get('Contents', [])]\n"
            "out = {k[len(argument):]: json.load(s3.get_object(Bucket='skilltrial', Key=k)['Body']) for k in keys}"
        )
        return self.with_s3(script, f"{url.removeprefix('s3://skilltrial/')}/")

    def records_of(self, status):
        """Those of an evaluation's trials, and its own."""
        return self.records(status["trialStore"]) | self.records(status["store"])

    def kill(self, component):
        """End a component's process as a crash would, with no chance to clean up."""
        if self.cluster.is_nested:
            eventually(lambda: self.cluster.signal(self.pods(component)[0], "KILL"))
        else:
            self.restart(component, "--grace-period=0", "--force")

    def pods(self, component):
        return self.cluster.pods(SYSTEM, f"app.kubernetes.io/component={component}")

    def restart(self, component, *flags):
        self.cluster.kubectl("delete", "pods", "-n", SYSTEM, "-l", f"app.kubernetes.io/component={component}", *flags)

    def usage(self, component):
        """CPU seconds and peak megabytes, each summed over its processes."""
        script = "cat /proc/[0-9]*/stat; grep -hs VmHWM /proc/[0-9]*/status; true"
        names = [pod["metadata"]["name"] for pod in self.pods(component)]
        output = "".join(self.cluster.kubectl("exec", "-n", SYSTEM, name, "--", "sh", "-c", script) for name in names)
        lines = [line.rpartition(")")[2].split() for line in output.splitlines()]
        ticks = sum(int(fields[11]) + int(fields[12]) for fields in lines if fields[0] != "VmHWM:")
        return ticks / 100, sum(int(fields[1]) for fields in lines if fields[0] == "VmHWM:") * 1024 / 1e6

    def logs(self):
        selector = "app.kubernetes.io/name=skilltrial"
        listing = self.cluster.kubectl("get", "pods", "--all-namespaces", check=False)
        return listing + self.cluster.kubectl(
            "logs", "-n", SYSTEM, "-l", selector, "--prefix", "--tail=15", check=False
        )
