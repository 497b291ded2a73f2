"""Names the hosts that a skill needs and has not been granted. Asking grants nothing."""

import re
import shlex
from collections.abc import Iterator

from skilltrial.model.agents import descriptor_of
from skilltrial.model.design import Design
from skilltrial.model.hosts import Host, grant_for
from skilltrial.suite import Suite

INSTALLS = re.compile(
    rb"(?m)^[^#\n]{0,300}?\b(?:(?:pip3?|pipx|apt|apt-get|apk|dnf|yum|conda|npm|pnpm|yarn|gem|cargo)"
    rb"(?:[ \t]+-\S{1,40}){0,8}[ \t\"',]+(?:install|add|ci)|uv[ \t]+(?:add|sync|tool)|uvx)\b"
)


def host_advice(suite: Suite, design: Design) -> Iterator[str]:
    lacking = [host for host in suite.settings.hosts if not grant_for(Host.parse(host), design.hosts)]
    kinds = [descriptor_of(agent.name) for agent in design.agents]
    if lacking and any(kind.runs_code and not kind.runs_solution for kind in kinds):
        flags = " ".join(f"--allow-host {shlex.quote(host)}" for host in lacking)
        yield f"the skill asks for hosts that are not allowed: grant them with {flags} (or a profile's hosts)"
    if set(design.grader_hosts) <= set(design.hosts) and "*" not in design.hosts and _tests_install(suite):
        yield (
            "its tests install packages, which needs the network: grant any public host to graders alone with"
            " --allow-grader-host '*' (or a profile's graderHosts), or name each host"
        )


def _tests_install(suite: Suite) -> bool:
    scripts = {(case.grader.digest, case.grader.script) for case in suite.cases if case.grader}
    return any(INSTALLS.search(suite.trees[digest].files[script].data) for digest, script in scripts)
