"""Packages in containers and pods. The requirements become a Dockerfile, which is built like any other."""

import re
from importlib.resources import files

from skilltrial.errors import InputError
from skilltrial.evaluation.packages import without_missing_packages
from skilltrial.model.containers import Build, Container
from skilltrial.model.packages import DEFAULT_IMAGE, IMAGE_FOLDER, NODE_IMAGE, Requirements
from skilltrial.model.plan import Plan
from skilltrial.suite import Suite
from skilltrial.suite.files import File, Tree

SCRIPT = "install_packages.sh"


def with_package_image(plan: Plan, suite: Suite, base: str | None = None) -> Plan:
    """The plan whose cases, unless they bring an image, run in one that has the suite's packages on top of `base`.

    The default base is the image that the design names, or else the usual one. The build's context is added to
    `suite.contexts`. A regrade keeps the containers that its trials ran in.
    """
    if not (suite.requirements and plan.runs_code):
        return plan
    base = base or (plan.design.image != "default" and plan.design.image) or DEFAULT_IMAGE
    context = _context(suite.requirements, base)
    suite.contexts[context.digest] = context
    if plan.is_regrade or not plan.uses_default_sandbox:
        return plan
    build = Build(context=context.digest, bases=[base, *([NODE_IMAGE] if suite.requirements.npm else [])])
    container = Container(build=build)
    cases = [case if case.container else case.with_changes(container=container) for case in plan.cases]
    return without_missing_packages(plan).with_changes(cases=cases)


def _context(requirements: Requirements, base: str) -> Tree:
    """The entries are in files of their own, so none can become a part of a command.

    Each kind has its layer, with the slowest first, so a change to a later one does not repeat it.
    """
    if not re.fullmatch(r"\w[\w.:/@-]*", base, re.ASCII):
        raise InputError(f"{base!r} is not the name of an image")
    texts = {SCRIPT: files("skilltrial.evaluation").joinpath(SCRIPT).read_bytes()}
    lines = [f"FROM {base}", "USER 0:0", f"COPY {SCRIPT} {IMAGE_FOLDER}/"]
    for kind, entries in (("apt", requirements.apt), ("pip", requirements.pip), ("npm", requirements.npm)):
        if entries:
            texts[f"{kind}/wanted"] = "".join(f"{entry}\0" for entry in entries).encode()
            lines += [f"COPY --from={NODE_IMAGE} /usr/local {IMAGE_FOLDER}/nodejs"] if kind == "npm" else []
            lines += [f"COPY {kind} {IMAGE_FOLDER}/{kind}", f"RUN sh {IMAGE_FOLDER}/{SCRIPT} {kind}"]
    texts["Dockerfile"] = "\n".join([*lines, ""]).encode()
    return Tree({name: File(data, False) for name, data in texts.items()})
