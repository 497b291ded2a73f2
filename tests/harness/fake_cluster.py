"""The operator's reconcilers in the test's own event loop, with a fake Kubernetes API and fake pods."""

import asyncio
import contextlib
import copy
import functools
import json
import uuid

from pydantic_core import to_json

from harness.fakes import FakeAgents, MemoryStore, answering_model
from harness.gateway import until
from skilltrial.checks.validation import validate
from skilltrial.cluster.installation import Installation
from skilltrial.cluster.kinds import API_VERSION
from skilltrial.cluster.sweep_spec import SweepSpec
from skilltrial.engine.scheduler import Engine
from skilltrial.errors import Blocked
from skilltrial.grading.grader import Grader
from skilltrial.model.specs import EvaluationSpec
from skilltrial_gateway.own_calls import call_model
from skilltrial_gateway.service import GatewayService
from skilltrial_operator.builds.contexts import ContextServer
from skilltrial_operator.builds.jobs import BuildJobs
from skilltrial_operator.context import Context
from skilltrial_operator.controller import Controller
from skilltrial_operator.pods.sandbox import Pods
from skilltrial_operator.pods.spec import token_of

NAMESPACE = "team"
SETTINGS = {
    "store": "s3://skilltrial/results",
    "gatewayHost": "127.0.0.1",
    "judgeUrl": "",
    "trialNamespace": "trials",
    "concurrency": 8,
    "models": {"scripted": {"model": "held"}},
    "profiles": {"default": {"image": "skilltrial:1", "images": ["own:*"]}},
    "sources": [],
}
BUILDS = {
    "namespace": "builds",
    "contextUrl": "http://operator:8083",
    "image": "skilltrial:1",
    "concurrency": 2,
    "timeoutSeconds": 7200,
}
NO_USER_NAMESPACES = {
    "reason": "FailedCreatePodSandBox",
    "message": "can't set `spec.hostUsers: false`, runtime does not support user namespaces",
}
METHOD = {"agents": [{"name": "chat", "model": "scripted"}], "attempts": 1, "validation": {"enabled": False}}


class FakeKube:
    """It has the methods of `Kube`."""

    def __init__(self):
        self.resources, self.config_maps, self.pods, self.events, self.written = {}, {}, {}, [], []
        self.image_ids = {"skilltrial:1": "sha256:1"}
        self.refusals = 0  # It refuses so many more statuses.
        self.refuses = lambda status: True
        self.agents = self.own_image = None
        self.created_pods, self.jobs, self.created_jobs = [], {}, []
        self.has_user_namespaces = True
        self._tasks = set()

    def spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.remove)

    async def create_pod(self, namespace, pod):
        image = pod["spec"]["containers"][0]["image"]
        image_id = image.partition("@")[2] or self.image_ids[image]
        conditions = [{"type": "PodScheduled", "status": "True"}]
        containers = [{"state": {"running": {}}, "imageID": f"registry/image@{image_id}"}]
        pod["metadata"]["uid"] = str(uuid.uuid4())
        pod["status"] = {"phase": "Running", "conditions": conditions, "containerStatuses": containers}
        self.pods[pod["metadata"]["name"]] = pod
        self.created_pods.append(pod)
        if pod["spec"].get("hostUsers") is False and not self.has_user_namespaces:
            pod["status"] = {"phase": "Pending", "conditions": conditions}
        elif (token := token_of(pod)) and self.agents.breaks(self.agents.job_of(token)):
            pod["status"]["phase"] = "Failed"
        elif token:
            self.spawn(self._start_agent(token))
        return pod

    async def _start_agent(self, token):
        """As on a real node, the agent starts only after the operator has heard that its pod is placed."""
        for _ in range(10):
            await asyncio.sleep(0)
        await self.agents.run(token)

    async def read_pod(self, namespace, name):
        if name != "operator":
            return self.pods.get(name)
        status = {"containerStatuses": [{"imageID": self.image_ids[self.own_image]}]}
        return {"spec": {"containers": [{"image": self.own_image}]}, "status": status}

    async def delete_pod(self, namespace, name):
        self.pods.pop(name, None)

    async def list_pods(self, namespace, selector):
        of_jobs = [job["pod"] for job in self.jobs.values() if selector.endswith(job["metadata"]["uid"])]
        return {"items": of_jobs if namespace == BUILDS["namespace"] else list(self.pods.values())}

    async def list_warnings(self, namespace):
        pending = [pod for pod in self.pods.values() if pod["status"]["phase"] == "Pending"]
        return [NO_USER_NAMESPACES | {"involvedObject": pod["metadata"]} for pod in pending]

    async def create_job(self, namespace, job):
        if (name := job["metadata"]["name"]) not in self.jobs:
            pod = {"metadata": {"creationTimestamp": ""}, "status": {}}
            self.jobs[name] = job | {"metadata": job["metadata"] | {"uid": str(uuid.uuid4())}, "pod": pod}
            self.created_jobs.append(self.jobs[name])

    async def list_jobs(self, namespace, selector):
        return copy.deepcopy(list(self.jobs.values()))

    async def delete_job(self, namespace, name):
        self.jobs.pop(name, None)

    async def read_config_map(self, namespace, name):
        return {"data": self.config_maps[name]} if name in self.config_maps else None

    async def create_event(self, namespace, event):
        self.events.append(event)

    async def list_all(self, kind):
        return [copy.deepcopy(body) for body in self.resources.values() if body["kind"] == kind.name]

    async def create(self, kind, namespace, manifest):
        return None if manifest["metadata"]["name"] in self.resources else self.add(manifest)

    async def delete(self, resource):
        self.resources.pop(resource.name, None)

    async def set_in_spec(self, resource, field, value):
        return self.edit(resource.name, {field: value})

    async def set_in_status(self, resource, field, value):
        self.resources[resource.name]["status"][field] = value

    async def replace_status(self, resource, status):
        if self.refusals and self.refuses(status):
            self.refusals -= 1
            raise Blocked("an admission policy has denied the request")
        self.written.append(resource.name)
        self.resources.get(resource.name, {})["status"] = status

    def add(self, manifest, namespace=NAMESPACE):
        metadata = manifest["metadata"] | {"namespace": namespace, "uid": str(uuid.uuid4()), "generation": 1}
        metadata["resourceVersion"] = "1"
        self.resources[metadata["name"]] = body = manifest | {"metadata": metadata}
        return copy.deepcopy(body)

    def edit(self, name, changes, annotations=None):
        body = self.resources[name]
        body["spec"] |= changes
        body["metadata"]["generation"] += bool(changes)
        body["metadata"]["annotations"] = body["metadata"].get("annotations", {}) | (annotations or {})
        body["metadata"]["resourceVersion"] = str(int(body["metadata"]["resourceVersion"]) + 1)
        return copy.deepcopy(body)


class FakeRay:
    async def post(self, path, document):
        assert path == "/validate"
        return to_json(validate(document["subjects"], document["policy"]))


class FakeCluster:
    def __init__(self):
        self.store, self.kube, self.model = MemoryStore(), FakeKube(), answering_model()
        self.gateway = GatewayService(self.store, {"scripted": self.model})
        self.agents = self.kube.agents = FakeAgents(self.gateway)
        self.settings = copy.deepcopy(SETTINGS)
        self.keys_revision = "first"

    @contextlib.asynccontextmanager
    async def operator(self, image="skilltrial:1"):
        """Leaving it is like the end of the operator's pod."""
        self.kube.own_image = self.settings["profiles"]["default"]["image"] = image
        installation = Installation.model_validate(self.settings)
        engine = Engine(self.store, self.gateway, Grader(self.gateway.complete), installation.concurrency)
        pods, call = Pods(self.kube, installation), functools.partial(call_model, self.gateway)
        self.contexts = ContextServer(self.store, BUILDS["contextUrl"], "secret")
        jobs = installation.builds and BuildJobs(self.kube, installation.builds, self.contexts)
        context = Context.of(installation, engine, pods, FakeRay(), call, "release/operator", jobs, "release/settings")
        self.controller, self._settings = Controller(context), context.settings
        self.kube.config_maps.pop("settings", None)
        running = asyncio.gather(
            self.controller.run(), context.settings.follow(lambda: self.keys_revision, self.controller.apply_settings)
        )
        try:
            yield
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            for reconcilers in (self.controller.sweeps, self.controller.evaluations, self.controller.studies):
                for reconciler in list(reconcilers.values()):
                    await reconciler.stop()

    async def upgrade(self):
        """As `helm upgrade` does with `settings`, where that replaces no pod."""
        self.kube.config_maps["settings"] = {"installation.json": json.dumps(self.settings)}
        await self._settings.reload()
        await self.controller.apply_settings()

    def add_files(self, name, files):
        self.kube.config_maps[name] = {path.replace("/", "__"): text for path, text in files.items()}

    async def evaluate(self, name, source="skill", namespace=NAMESPACE, **spec):
        spec = EvaluationSpec.model_validate({"skill": {"configMap": {"name": source}}, **METHOD, **spec})
        await self._apply("SkillEvaluation", name, spec, namespace)

    async def sweep(self, name, source="catalog", template=None, **spec):
        template = METHOD | (template or {})
        spec = SweepSpec.model_validate({"source": {"configMap": {"name": source}}, "template": template, **spec})
        await self._apply("SkillSweep", name, spec)

    async def edit(self, name, **changes):
        await self.controller.handle(self.kube.edit(name, changes), is_deleted=False)

    async def annotate(self, name, **values):
        annotations = {f"skilltrial.dev/{key}": value for key, value in values.items()}
        await self.controller.handle(self.kube.edit(name, {}, annotations), is_deleted=False)

    async def delete(self, name):
        await self.controller.handle(self.kube.resources.pop(name), is_deleted=True)

    def status(self, name):
        return self.kube.resources[name].get("status", {})

    async def at_rest(self, name):
        """The status, once it describes the newest spec and has come to rest."""

        def is_at_rest():
            status, generation = self.status(name), self.kube.resources[name]["metadata"]["generation"]
            return status.get("observedGeneration") == generation and status["phase"] in (
                "Complete",
                "Failed",
                "Capped",
            )

        try:
            await until(is_at_rest)
        except TimeoutError:
            raise AssertionError(f"{name} is not at rest: {self.status(name)}") from None
        return self.status(name)

    async def _apply(self, kind, name, spec, namespace=NAMESPACE):
        document = spec.model_dump(mode="json", exclude_none=True)
        manifest = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": document}
        await self.controller.handle(self.kube.add(manifest, namespace), is_deleted=False)


def condition(status, kind):
    (found,) = (each for each in status["conditions"] if each["type"] == kind)
    return found
