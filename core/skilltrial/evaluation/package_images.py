"""Packages in containers and pods. The requirements become a Dockerfile, which is built like any other."""

import hashlib
import re
from importlib.resources import files

from skilltrial.errors import InputError
from skilltrial.evaluation.packages import own_files, with_missing_packages
from skilltrial.model.containers import Build, Container, distinct_builds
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
    if plan.is_regrade:
        for build in distinct_builds(plan.containers):
            if build.packages:
                _add_context(suite, build.packages, build.bases[0])
        return plan
    if not ((requirements := suite.requirements) and plan.uses_default_sandbox):
        return plan
    base = base or (plan.design.image != "default" and plan.design.image) or DEFAULT_IMAGE
    bases = list(dict.fromkeys([base, *([NODE_IMAGE] if requirements.npm else [])]))
    build = Build(context=_add_context(suite, requirements, base), bases=bases, packages=requirements)
    # Git on Windows changes the ends of a script's lines.
    texts = {text for data in own_files(suite).values() for text in (data, data.replace(b"\r\n", b"\n"))}
    container = Container(build=build, withheld=sorted(hashlib.sha256(text).hexdigest() for text in texts))
    cases = [case if case.container else case.with_changes(container=container) for case in plan.cases]
    return with_missing_packages(plan, []).with_changes(cases=cases)


def _add_context(suite: Suite, requirements: Requirements, base: str) -> str:
    """Returns its digest. The entries are in files of their own, so none can become a part of a command.

    Each kind has its layer, with the slowest first, so a change to a later one does not repeat it.
    """
    if not re.fullmatch(r"\w[\w.:/@-]*", base, re.ASCII):
        raise InputError(f"{base!r} is not the name of an image")
    texts = {SCRIPT: files(__package__).joinpath(SCRIPT).read_bytes().replace(b"\r\n", b"\n")}
    lines = [f"FROM {base}", "USER 0:0", f"COPY {SCRIPT} {IMAGE_FOLDER}/"]
    for kind, entries in (("apt", requirements.apt), ("pip", requirements.pip), ("npm", requirements.npm)):
        if entries:
            texts[f"{kind}/wanted"] = "".join(f"{entry}\0" for entry in entries).encode()
            lines += [f"COPY --from={NODE_IMAGE} /usr/local {IMAGE_FOLDER}/nodejs"] if kind == "npm" else []
            lines += [f"COPY {kind} {IMAGE_FOLDER}/{kind}", f"RUN sh {IMAGE_FOLDER}/{SCRIPT} {kind}"]
    texts["Dockerfile"] = "\n".join([*lines, ""]).encode()
    context = Tree({name: File(data, False) for name, data in texts.items()})
    suite.contexts[context.digest] = context
    return context.digest
