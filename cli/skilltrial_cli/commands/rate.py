"""The `rate` command: a person decides checks without knowing the arm, or their ratings are imported."""

import asyncio
import getpass
import random
from pathlib import Path
from typing import Any

import click

from skilltrial.documents.conversion import Converter
from skilltrial.engine.jobs import skills_of
from skilltrial.errors import InputError
from skilltrial.evaluation import history
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.imported_ratings import ImportedRatings, read_ratings, result_of
from skilltrial.evaluation.loading import keys_of
from skilltrial.evaluation.regrade import runs_for
from skilltrial.evaluation.results import read_results
from skilltrial.evaluation.stored_classes import classified_cases, read_classifications
from skilltrial.evaluation.summary import Summary
from skilltrial.grading.blinding import blind_work
from skilltrial.grading.given import read_given
from skilltrial.grading.products import means_among
from skilltrial.model.cells import Trial
from skilltrial.model.records import CheckResult, Execution, Rating, TrialLabel
from skilltrial.model.specs import Agent
from skilltrial.ports import Store
from skilltrial.scoring.results import Result
from skilltrial.store import layout, open_store
from skilltrial.store.index import RunRef
from skilltrial.store.records import read_record, write_record
from skilltrial.suite.certain_usage import cases_by_rules
from skilltrial.util.schema import fingerprint
from skilltrial_cli.output import terminal
from skilltrial_cli.output.results import show_evaluation
from skilltrial_cli.output.work import showing_work
from skilltrial_local.discovery import LocalSource
from skilltrial_local.evaluation import Evaluation, annotated, evaluation_of
from skilltrial_local.options import SkillOptions, StoreOptions
from skilltrial_local.run_refs import history_of

Runs = list[tuple[RunRef, list[Agent]]]


class RateOptions(SkillOptions, StoreOptions):
    NOT_FROM_PROJECT = frozenset({"synthetic"})
    rater: str | None
    imports: tuple[Path, Path] | None
    of_attempt: int | None
    synthetic: bool


def rate_command(as_json: bool, **given: Any) -> int:
    options = RateOptions.of(**given)
    source = LocalSource(options.paths, options.datasets, options.store)
    skills = list(source.skills())
    if problem := next((skill.problem for skill in skills if skill.problem), None):
        raise InputError(problem.message)
    if options.imports and len(skills) > 1:
        raise InputError("--import: ratings are of one skill; name its folder")
    if options.of_attempt and not options.imports:
        raise InputError("--of-attempt needs --import")
    # The loop runs only between questions, so that Ctrl-C at a prompt ends the command at once.
    with asyncio.Runner() as loop:
        store, imported = loop.run(open_store(options.store)), []
        runs = loop.run(_runs(store, source, skills)) if options.of_attempt or not options.imports else []
        if options.imports:
            imported.append(loop.run(_import(store, options, skills[0], runs, *options.imports)))
        elif runs:
            _ask(loop, store, runs, options)
        else:
            raise InputError(f"{options.store}: holds no trials of these skills")
        return show_evaluation(loop.run(_evaluation(store, imported, runs)), as_json)


async def _runs(store: Store, source: LocalSource, skills: list[SkillInput]) -> Runs:
    histories, runs = history.by_name(await history.all_runs(store)), []
    for skill in skills:
        assert skill.suite
        runs += await runs_for(store, history_of(skill, source, histories), skill.suite)
    return runs


def _trials(runs: Runs) -> list[tuple[RunRef, Trial]]:
    return [
        (ref, trial) for ref, agents in runs for pair in ref.plan.pairs() for trial in pair if trial.agent in agents
    ]


def _ask(loop: asyncio.Runner, store: Store, runs: Runs, options: RateOptions) -> None:
    rater = options.rater or getpass.getuser()
    keys = {key for ref, _ in runs for key in loop.run(keys_of(store, ref))}
    waiting = [
        (ref, trial)
        for ref, trial in _trials(runs)
        if trial.cell.needs_judge
        and ref.trials.execution(trial) in keys
        and ref.trials.rating(trial, rater) not in keys
    ]
    random.shuffle(waiting)  # Otherwise a trial's neighbour would give its arm away.
    converter = Converter()
    try:
        for number, (ref, trial) in enumerate(waiting, 1):
            execution = loop.run(read_record(store, ref.trials.execution(trial), Execution))
            if execution and execution.report.status == "ok":
                case = trial.cell.case
                given = loop.run(read_given(store, case, skills_of(ref.plan, trial), execution.report))
                work = loop.run(blind_work(converter, case, execution.report, given))
                means = means_among(execution.report, case)  # They would give the route away, and so the arm.
                products = [file for file in execution.report.files if file.path not in means]
                with showing_work(f"Trial {number} of {len(waiting)}", case, work, products):
                    checks = _decide(trial)
                rating = Rating(trial=TrialLabel.of(trial), rater=rater, synthetic=options.synthetic, checks=checks)
                loop.run(write_record(store, ref.trials.rating(trial, rater), rating))
    except click.Abort:
        terminal.note("Stopped. Finished ratings are stored, and the same command goes on.")


def _decide(trial: Trial) -> list[CheckResult]:
    decisions = []
    for check in (check for check in trial.cell.case.checks if check.is_judged):
        passed = click.confirm(f"{terminal.one_line(check.text)} (weight {check.weight:g})", default=None, err=True)
        decisions.append(CheckResult(text=check.text, score=passed, evidence=click.prompt("  Evidence", err=True)))
    return decisions


async def _import(store: Store, options: RateOptions, skill: SkillInput, runs: Runs, *files: Path) -> Result:
    assert skill.suite
    folder = layout.classes_folder(layout.LOCAL_TENANT, skill.name)
    classified = classified_cases(
        cases_by_rules(skill.suite), await read_classifications(store, folder, options.synthetic)
    )
    cases = [case for case in classified if any(check.id for check in case.checks)]
    if not cases:
        raise InputError(f"{skill.name} has no criteria with ids; name the rubric with --dataset")
    with_skill, without = (read_ratings(path, cases, Path.cwd()) for path in files)
    ratings = ImportedRatings(skill=skill.name, with_skill=with_skill, without=without)
    await write_record(store, layout.imported_ratings_key(fingerprint(ratings)), ratings)
    rated = [(ref, trial) for ref, trial in _trials(runs) if trial.attempt == options.of_attempt]
    if options.of_attempt and len({trial.agent for _, trial in rated}) != 1:
        raise InputError(f"--of-attempt: the store must hold attempt {options.of_attempt} of one agent for this skill")
    rater = options.rater or f"imported {fingerprint(ratings)}"
    for ref, trial in rated:
        arm = with_skill if trial.arm == "with" else without
        if decisions := list(arm.decisions.get(trial.cell.case.id, {}).values()):
            rating = Rating(trial=TrialLabel.of(trial), rater=rater, synthetic=arm.synthetic, checks=decisions)
            await write_record(store, ref.trials.rating(trial, rater), rating)
    return result_of(ratings, cases)


async def _evaluation(store: Store, imported: list[Result], runs: Runs) -> Evaluation:
    loaded = [(await read_results(store, ref)).of_agents(agents) for ref, agents in runs]
    results = [*imported, *(result for run in loaded for result in annotated(run))]
    return evaluation_of(results, Summary([run.outcome for run in loaded]), gate=None)
