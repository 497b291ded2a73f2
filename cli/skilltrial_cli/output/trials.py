"""Shows one trial whole."""

from collections.abc import Iterator

import click

from skilltrial.evaluation.labels import agent_label
from skilltrial.model.records import CheckResult
from skilltrial.model.specs import Agent
from skilltrial.reports.figures import dollars, points
from skilltrial.reports.trial_detail import TrialDetail, TrialStep
from skilltrial.util.wording import counted
from skilltrial_cli.output.steps import arguments_as_text, quoted
from skilltrial_cli.output.terminal import one_line
from skilltrial_local.stored_trials import StoredTrial

TOOL_LINES, GRADER_LINES = 20, 60
SPEAKERS = {"user": "The user writes", "message": "Says", "reply": "Replies"}
UNGRADED = {"ungraded": "It has run, and is not graded yet.", "not-run": "It has not run."}


def show_trial(shown: StoredTrial, is_full: bool) -> None:
    trial = shown.trial
    tool_lines, grader_lines = (None, None) if is_full else (TOOL_LINES, GRADER_LINES)
    sections = {
        "Prompt": [] if trial.is_conversation and trial.steps else quoted(trial.prompt, None),
        "Steps": (line for number, step in enumerate(trial.steps, 1) for line in _step(number, step, tool_lines)),
        "Answer": [] if trial.is_conversation else _answer(trial.answer),
        "Files": _files(trial),
        "Connections": (_line(f"{c.host}: {c.count} {c.outcome}, by the {c.by}") for c in trial.connections),
        "Unsafe": map(_line, trial.unsafe),
        "The grader's output": quoted(trial.grader_output, grader_lines) if trial.grader_output else [],
        "Rewards": (_line(f"{name}: {reward:g}") for name, reward in trial.rewards.items()),
        "Checks": (line for check in trial.checks for line in _check(check)),
        "Failed tries": (line for fault in trial.failed_tries for line in quoted(str(fault), tool_lines)),
        "Outcome": map(_line, _outcome(trial, shown.why_lost)),
    }
    agent = agent_label(Agent.model_construct(name=shown.agent, model=shown.model))
    version = f"{shown.skill}@{shown.skill_digest[:8]}, {agent}, run {shown.run}"
    click.secho(
        one_line(f"Case {trial.case}, attempt {trial.attempt}: {trial.arm_name.lower()} ({version})"), bold=True
    )
    for heading, lines in sections.items():
        if text := "\n".join(lines):
            click.echo(f"\n{click.style(heading, bold=True)}\n{text}")


def _line(text: str) -> str:
    return f"  {one_line(text)}"


def _answer(answer: str | None) -> Iterator[str]:
    if answer is not None:
        yield from quoted(answer, None) if answer.strip() else [_line("It is empty.")]


def _files(trial: TrialDetail) -> Iterator[str]:
    for file in trial.files:
        yield _line(f"{file.path} ({counted(file.size, 'byte')}{'' if file.is_kept else ', too large to keep'})")


def _step(number: int, step: TrialStep, tool_lines: int | None) -> Iterator[str]:
    if step.kind != "tool":
        yield _line(f"{number}. {SPEAKERS[step.kind]}")
        yield from quoted(step.text, None)
        return
    yield _line(f"{number}. Calls {step.tool}")
    yield from quoted(arguments_as_text(step.arguments), tool_lines) if step.arguments else ()
    if step.text.strip() or step.failed:
        yield click.style(_line("It fails"), fg="red") if step.failed else _line("It gets")
        yield from quoted(step.text, tool_lines)


def _check(check: CheckResult) -> Iterator[str]:
    marks = {None: ("ungraded", "yellow"), 0.0: ("fail", "red"), 1.0: ("pass", "green")}
    mark, colour = marks.get(check.score, (points(check.score), "yellow"))
    yield f"  {click.style(f'{mark:8}', fg=colour)} {one_line(check.text)}{' (usage)' if check.usage else ''}"
    votes = f"{sum(check.votes)} of {len(check.votes)} judges pass it" if len(check.votes) > 1 else None
    for name, text in (("Reason", check.reason), ("Evidence", check.evidence), ("Votes", votes)):
        if text:
            yield f"           {name}: {one_line(text)}"


def _outcome(trial: TrialDetail, why_lost: str | None) -> Iterator[str]:
    if trial.loss:
        yield f"It was given up, and is not scored: {trial.loss}"
    elif trial.status in UNGRADED:
        yield UNGRADED[trial.status]
    elif trial.score is not None:
        yield f"Score: {points(trial.score)} of 100"
    if trial.skill_loaded is not None and trial.arm == "with":
        yield f"The skill was {'loaded' if trial.skill_loaded else 'not loaded'}."
    if why_lost:
        yield f"Why it lost: {why_lost}"
    elif trial.failure:
        yield f"The agent failed: {trial.failure}"
    if trial.answer is not None:
        yield ", ".join(_effort(trial))


def _effort(trial: TrialDetail) -> Iterator[str]:
    if trial.tokens is not None:
        yield counted(trial.tokens, "token")
    if trial.seconds is not None:
        yield f"{trial.seconds:,.1f} s"
    if trial.cost_usd is not None:
        yield dollars(trial.cost_usd)
