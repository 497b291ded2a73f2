"""What all reconcilers work with."""

from dataclasses import dataclass
from functools import partial

from skilltrial.cluster.installation import Installation
from skilltrial.engine.scheduler import Engine
from skilltrial.evaluation.classifying import Classifier
from skilltrial.grading.json_calls import Complete
from skilltrial.model.models import Price
from skilltrial.ports import ModelCall, Store
from skilltrial_operator.builds.case_images import CaseImages
from skilltrial_operator.builds.jobs import BuildJobs
from skilltrial_operator.clients.services import Service
from skilltrial_operator.evaluation.addresses import Addresses
from skilltrial_operator.evaluation.designs import Designer
from skilltrial_operator.evaluation.planning import Planner
from skilltrial_operator.kube.api import Kube
from skilltrial_operator.pods.images import Images
from skilltrial_operator.pods.sandbox import Pods
from skilltrial_operator.reconciling.namespaces import Namespaces
from skilltrial_operator.settings import Settings
from skilltrial_operator.sources.checking import RayChecker
from skilltrial_operator.sources.fetching import Sources


@dataclass(frozen=True)
class Context:
    engine: Engine
    pods: Pods
    planner: Planner
    classifier: Classifier
    namespaces: Namespaces
    settings: Settings
    store_url: str
    complete: Complete

    @classmethod
    def of(
        cls,
        installation: Installation,
        engine: Engine,
        pods: Pods,
        ray: Service,
        call: ModelCall,
        own_pod: str,
        jobs: BuildJobs | None,
        config_map: str | None = None,
    ) -> "Context":
        """`config_map` holds the newest settings. Like `own_pod`, it is NAMESPACE/NAME."""
        settings = Settings(installation, pods.kube, config_map)
        store_url = installation.store.rstrip("/")
        designer = Designer(settings, engine.gateway, Images(pods, own_pod), Addresses(engine.store))
        checker = RayChecker(ray, engine.store, store_url)
        sources, images = Sources(pods.kube, installation), CaseImages(engine.store, jobs)
        planner = Planner(engine.store, designer, sources, checker, images)
        complete = partial(call, "chat")
        classifier = Classifier(engine.store, engine.gateway, complete)
        namespaces = Namespaces(engine, settings, call)
        pods.on_ended = namespaces.charge_pod
        return cls(engine, pods, planner, classifier, namespaces, settings, store_url, complete)

    @property
    def kube(self) -> Kube:
        return self.pods.kube

    @property
    def store(self) -> Store:
        return self.engine.store

    async def prices(self, models: list[str]) -> dict[str, Price | None]:
        return {model: await self.engine.gateway.price(model) for model in models}
