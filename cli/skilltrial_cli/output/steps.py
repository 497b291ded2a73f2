"""An agent's steps as lines. Every line that the agent wrote is set off, so that none can pass for one of ours."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.specs import Agent
from skilltrial.reports.arms import names_of_arms
from skilltrial.util.program_output import lines_of
from skilltrial_cli.output.layout import AGENT_CHARACTERS
from skilltrial_cli.output.terminal import one_line
from skilltrial_local.events import AgentStep, TrialFinished

LINE_CHARACTERS = 300
LIVE_LINES = 6
COMMAND_NAMES = ("command", "cmd")


class TrialLabels(NamedTuple):
    """Trials run side by side, so each step says whose it is, with no more than what tells them apart."""

    has_several_skills: bool
    has_several_agents: bool
    has_baseline: bool

    def of(self, event: AgentStep | TrialFinished) -> str:
        agent = agent_label(Agent.model_construct(name=event.agent, model=event.model), AGENT_CHARACTERS)
        arm = names_of_arms(event.agent == "oracle", self.has_baseline)["with" if event.arm == "with" else "without"]
        whose = [event.skill] if self.has_several_skills else []
        if self.has_several_agents:
            whose.append(agent)
        return f"[{', '.join([*whose, f'{event.case} #{event.attempt}', arm.lower()])}]"


def quoted(text: str, most_lines: int | None) -> Iterator[str]:
    """With `most_lines`, a long text loses its middle, and a long line its end."""
    lines = lines_of(text.strip("\n").rstrip())
    if most_lines is None:
        yield from (f"  | {one_line(line.expandtabs(4))}".rstrip() for line in lines)
    elif len(lines) > most_lines + 1:
        yield from quoted("\n".join(lines[: most_lines // 2]), most_lines)
        yield f"  ... {len(lines) - most_lines:,} lines left out"
        yield from quoted("\n".join(lines[-most_lines // 2 :]), most_lines)
    else:
        cut = (line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]}..." for line in lines)
        yield from quoted("\n".join(cut), None)


def arguments_as_text(arguments: object) -> str:
    """A command is shown as it would be typed, and any other argument after its name."""
    if not isinstance(arguments, dict):
        return str(arguments)
    for name in COMMAND_NAMES:
        if isinstance(arguments.get(name), str):
            return f"$ {arguments[name]}"
    texts = {name: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for name, v in arguments.items()}
    return "\n".join(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}" for name, text in texts.items())


def live_lines(step: AgentStep, labels: TrialLabels) -> Iterator[str]:
    what = {"message": "says", "call": f"calls {step.tool}", "result": f"gets from {step.tool}"}[step.kind]
    yield one_line(f"{labels.of(step)} {what[:100]}")
    yield from quoted(_call_as_text(step.text) if step.kind == "call" else step.text, LIVE_LINES)


def finished_line(trial: TrialFinished, labels: TrialLabels) -> str:
    outcome = "is done" if trial.score is None else f"scores {100 * trial.score:.1f}"
    return f"{labels.of(trial)} {f'is given up: {trial.fault}' if trial.fault else outcome}"


def _call_as_text(arguments: str) -> str:
    try:
        return arguments_as_text(json.loads(arguments))
    except (ValueError, RecursionError):
        return arguments
