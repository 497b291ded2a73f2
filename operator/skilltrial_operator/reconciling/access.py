"""Turns the names in a manifest into what an administrator has granted its namespace."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from skilltrial.cluster.installation import AllowedModel, Installation, NamespaceAccess, Profile
from skilltrial.errors import InputError
from skilltrial.model.plan import Plan
from skilltrial.model.specs import EvaluationSpec, Method
from skilltrial.suite.contents import some_of
from skilltrial_operator.pods.spec import mebibytes_in

G = TypeVar("G", bound=NamespaceAccess)
ROOT_REMEDY = "which the sandbox profile does not grant; an administrator can set the profile's `root`"


def profile_of(installation: Installation, namespace: str, method: Method) -> Profile:
    profile = _granted("sandbox profile", installation.profiles_of(namespace), method.sandbox.profile, namespace)
    image = method.sandbox.image
    if image and image != "default" and not any(fnmatchcase(image, pattern) for pattern in profile.images):
        raise InputError(f"the image {image} is not allowed; an administrator can add it to the profile's `images`")
    return profile


def within_profile(plan: Plan, profile: Profile) -> Plan:
    """The plan without the cases that need root if that is not granted, and with no more memory than is."""
    if not plan.containers:
        return plan
    most = max(map(mebibytes_in, [profile.max_case_memory, profile.resources.get("limits", {}).get("memory", 0)]))
    cases, refused, limited = [], [], []
    for case in plan.cases:
        if (own := case.container) and own.as_root and not profile.root:
            refused.append(case.id)
        elif own and own.mebibytes and own.mebibytes > most:
            limited.append(case.id)
            cases.append(case.with_changes(container=own.with_changes(mebibytes=most)))
        else:
            cases.append(case)
    problems = [f"not run: {some_of(refused)} must run as root, {ROOT_REMEDY}"] if refused else []
    if limited:
        problems.append(f"the profile's `maxCaseMemory` allows {most} MiB, less than is asked by {some_of(limited)}")
    plan = plan.with_changes(cases=cases, problems=[*problems, *plan.problems])
    if refused and not plan.cells:
        raise InputError(f"{problems[0]} and `registry`. Or name an image in spec.sandbox.image, to run without root")
    return plan


def judges_of(method: Method) -> list[str]:
    first = [method.judge.model] if method.judge.model else _agents_models(method)[:1]
    return list(dict.fromkeys([*first, *method.judge.panel]))


def models_of(installation: Installation, namespace: str, method: Method) -> dict[str, AllowedModel]:
    return {name: _granted("model", installation.models, name, namespace) for name in model_names(method)}


def model_names(method: Method) -> list[str]:
    improve = method.improve if isinstance(method, EvaluationSpec) else None
    others = (method.user.model if method.user else None, improve.proposer if improve else None)
    return [*judges_of(method), *_agents_models(method), *filter(None, others)]


def _agents_models(method: Method) -> list[str]:
    return [agent.model for agent in method.agents if agent.model]


def _granted(kind: str, defined: Mapping[str, G], name: str, namespace: str) -> G:
    allowed = {key: value for key, value in defined.items() if value.allows(namespace)}
    if name not in allowed:
        raise InputError(f"no {kind} {name!r} is defined for {namespace}; it may use: {', '.join(allowed) or 'none'}")
    return allowed[name]
