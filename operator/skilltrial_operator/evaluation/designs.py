"""From a manifest's method to a design, with what an administrator has granted its namespace."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic_core import to_json

from skilltrial.cluster.installation import Profile
from skilltrial.cluster.kinds import RERUN
from skilltrial.errors import InputError
from skilltrial.evaluation.designs import make_design, variable_conditions
from skilltrial.model import keys, keys_v1
from skilltrial.model.agents import descriptor_of
from skilltrial.model.design import Design
from skilltrial.model.models import Model
from skilltrial.model.plan import Plan
from skilltrial.model.specs import Method
from skilltrial.ports import Gateway
from skilltrial.util.schema import fingerprint
from skilltrial_operator.evaluation.addresses import Addresses
from skilltrial_operator.pods.images import Images
from skilltrial_operator.reconciling.access import ROOT_REMEDY, judges_of, models_of, profile_of
from skilltrial_operator.settings import Settings

PROFILE_IMAGE, OWN_IMAGE = "the profile's image", "spec.sandbox.image"
RERUN_REMEDY = f"or begin a new run with the annotation {RERUN}"


class Granted(NamedTuple):
    """What a method's names stand for today."""

    method: Method
    profile: Profile
    models: Mapping[str, Model]
    servers: Mapping[str, str | None]
    moved: Mapping[str, list[Model]]  # This holds each model as it would be at each address that it has had.

    @property
    def design(self) -> Design:
        """It has yet to get the ids of its images."""
        method, profile = self.method, self.profile
        is_confined = profile.network == "gateway"  # The proxy would only narrow a wider network.
        return make_design(
            method.agents,
            judges_of(method),
            self.models,
            self.servers,
            user=method.user.model if method.user else None,
            attempts=method.attempts,
            until_settled=method.until_settled,
            limits=method.limits,
            sandbox=self.profile.image,
            image=method.sandbox.image,
            variables=sorted(profile.env.keys() | profile.secret_env.keys()),
            conditions=self._profile_conditions,
            hosts=profile.hosts if is_confined else [],
            grader_hosts=[*profile.hosts, *profile.grader_hosts] if is_confined else [],
        )

    @property
    def conditions_v1(self) -> object:
        """Format 1 filed a namespace's history under these."""
        return self.profile.resources.get("limits"), self.profile.network, self.profile.env

    def conditions_with_images_of(self, design: Design) -> dict[str, str]:
        images = {name: image for name, image in design.conditions.items() if name in (PROFILE_IMAGE, OWN_IMAGE)}
        return self._profile_conditions | images

    def require_as_pinned(self, plan: Plan) -> None:
        """Trials under other settings must not be stored under the plan's keys."""
        today, pinned_models = self.design, plan.design.models | plan.design.users | plan.design.judges
        for name in plan.models_in_use:
            if pinned_models[name] not in self._identities(name, plan.key_version):
                raise InputError(f"the model {name!r} was redefined after planning; restore it, {RERUN_REMEDY}")
        if not self.profile.root and any(container.as_root for container in plan.containers):
            raise InputError(f"it was planned to run as root, {ROOT_REMEDY}")
        pinned = plan.design.conditions if plan.design.grader_conditions is None else plan.design.grader_conditions
        has_same_hosts = today.grader_hosts == plan.design.grader_hosts and (
            plan.is_regrade or today.hosts == plan.design.hosts
        )
        is_same = has_same_hosts and pinned == self.conditions_with_images_of(plan.design)
        if plan.key_version > 1 and plan.runs_code and not is_same:
            raise InputError(
                f"the limits, network or variables of the profile {self.method.sandbox.profile!r} were changed after"
                f" planning; restore them, {RERUN_REMEDY}"
            )

    def _identities(self, name: str, key_version: int) -> list[str]:
        """A run that has begun follows its model to a new address."""
        if key_version == 1:
            return [keys_v1.model_identity(model) for model in self.moved.get(name, ())]
        return [keys.model_identity(model, self.servers[name]) for model in self.moved.get(name, ())]

    @property
    def _profile_conditions(self) -> dict[str, str]:
        limits = sorted((name, str(limit)) for name, limit in self.profile.resources.get("limits", {}).items())
        conditions = {"the profile's limits": to_json(limits).decode(), "the profile's network": self.profile.network}
        given = {f"the profile's {name}": fingerprint(value) for name, value in self.profile.attachments.items()}
        return conditions | given | variable_conditions(self.profile.env)


class Designer:
    def __init__(self, settings: Settings, gateway: Gateway, images: Images, addresses: Addresses) -> None:
        self._settings, self._gateway, self._images, self._addresses = settings, gateway, images, addresses

    async def granted(self, namespace: str, method: Method) -> Granted:
        try:
            profile, models = self._look_up(namespace, method)
        except InputError:  # A manifest may arrive a moment after the settings that it needs.
            await self._settings.reload()
            profile, models = self._look_up(namespace, method)
        servers = {name: await self._gateway.server(name) for name in models}
        moved = {name: await self._addresses.at_each(model) for name, model in models.items()}
        return Granted(method, profile, models, servers, moved)

    def _look_up(self, namespace: str, method: Method) -> tuple[Profile, Mapping[str, Model]]:
        installation = self._settings.current
        return profile_of(installation, namespace, method), models_of(installation, namespace, method)

    async def design(self, granted: Granted) -> Design:
        design, profile = granted.design, granted.profile
        sandbox = await self._images.image_of(profile)
        images = {PROFILE_IMAGE: await self._images.id_of(sandbox, profile)}
        if design.image not in (None, "default"):
            assert design.image
            images[OWN_IMAGE] = await self._images.id_of(design.image, profile)
        programs = {}
        # Any other image's runner may be of another release.
        if not profile.has_release_image and images[PROFILE_IMAGE] != await self._images.own_id():
            programs = {a.name: images[PROFILE_IMAGE] for a in design.agents if not descriptor_of(a.name).runs_code}
        return design.with_changes(sandbox=sandbox, conditions=design.conditions | images, programs=programs)
