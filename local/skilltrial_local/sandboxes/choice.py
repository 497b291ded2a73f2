"""Which kind of sandbox the options call for. It imports no client of an engine, which most commands do not need."""

import os
import re
import shutil

from skilltrial.errors import InputError
from skilltrial.model.agents import CLI_PACKAGES
from skilltrial.model.design import Design
from skilltrial_local.options import SandboxOptions
from skilltrial_local.sandboxes import agent_programs
from skilltrial_local.sandboxes.agent_programs import Program

IMAGE_REFERENCE = re.compile(r"[a-z0-9][\w.-]*(:\d+)?(/[a-z0-9][\w.-]*)*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?", re.ASCII)


def image_name(options: SandboxOptions) -> str | None:
    """The value of --image, if it names an image rather than a folder."""
    image = options.image
    if image is None or image == "default" or os.path.lexists(image) or not IMAGE_REFERENCE.fullmatch(image):
        return None
    if options.sandbox == "bubblewrap":
        raise InputError(f"--image: {image} is no folder, and only --sandbox container runs an image by its name")
    return image


def uses_containers(options: SandboxOptions) -> bool:
    if options.sandbox:
        return options.sandbox == "container"
    return image_name(options) is not None or shutil.which("bwrap") is None


def program_for(options: SandboxOptions, agent: str) -> Program:
    """A container runs no program of this machine: its image has the pinned version."""
    if uses_containers(options):
        return Program(agent, CLI_PACKAGES[agent].version, files={})
    return agent_programs.locate(agent)


def with_pinned_programs(design: Design) -> Design:
    """The design as it is in a container."""
    names = [agent.name for agent in design.agents if agent.name in CLI_PACKAGES]
    return design.with_changes(programs={name: CLI_PACKAGES[name].version for name in names})
