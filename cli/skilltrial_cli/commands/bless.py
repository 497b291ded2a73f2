"""The `bless` command, which alone writes a baseline."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from skilltrial.errors import Blocked, InputError
from skilltrial.evaluation.catalog import SkillInput
from skilltrial.evaluation.labels import agent_label
from skilltrial.model.agents import public_name
from skilltrial.model.blessing import FILE_NAME, Blessed, Blessing
from skilltrial.reports.lookup import RunFinder
from skilltrial.scoring.gate_metrics import scores_by_question
from skilltrial.scoring.results import Result
from skilltrial.suite import Suite
from skilltrial.suite.skills import child_named
from skilltrial_cli.errors import exit_code_of
from skilltrial_cli.output.files import write_output
from skilltrial_cli.output.terminal import note, one_line
from skilltrial_local.discovery import LocalSource
from skilltrial_local.options import ReadOptions, SkillOptions
from skilltrial_local.run_refs import open_finder


class BlessOptions(SkillOptions, ReadOptions):
    as_json: bool
    reviewer: str


def bless_command(**given: Any) -> int:
    options = BlessOptions.of(**given)
    if not options.reviewer.strip():
        raise InputError("--reviewer: name the person who has read the results")
    return asyncio.run(_bless_all(options))


async def _bless_all(options: BlessOptions) -> int:
    finder, written, codes = await open_finder(options), [], []
    await finder.entries()  # An empty store is one error, not one for each skill.
    for skill in LocalSource(options.paths, options.datasets, options.store).skills():
        try:
            written.append(str(await _bless(finder, skill, options)))
        except (InputError, Blocked) as error:
            note(f"error: {skill.name} is not blessed: {error}")
            codes.append(exit_code_of(error))
    if options.as_json:
        print(json.dumps({"files": written}))
    else:
        for path in written:
            print(one_line(f"Wrote {path}; commit it."))
    return min(codes, default=0)


async def _bless(finder: RunFinder, skill: SkillInput, options: BlessOptions) -> Path:
    if (suite := skill.suite) is None:
        raise InputError(skill.problems[0])
    runs, is_current = await finder.of_suite(suite, with_wider=False)
    if not runs:
        raise Blocked("it has not been run as it is now")
    if not is_current:
        raise Blocked("its cases have changed since it was run")
    if not (options.agents or options.models):
        runs = [run for run in runs if run.ref.id == runs[0].ref.id]
    blessings = []
    for run in runs:
        plan, (result,), (pairs,) = run.ref.plan, run.results, run.pairs
        if objection := _objection(run.phase, result):
            raise Blocked(f"{agent_label(result)}: {objection}")
        blessing = Blessing(
            agent=public_name(result.agent),
            model=plan.design.provider_name(result.model),
            judges=plan.design.judge_models,
            judge_version=plan.design.judge_version,
            reviewer=options.reviewer.strip(),
            blessed_at=datetime.now(UTC).replace(microsecond=0),
            skill_digest=plan.skill.digest,
            synthetic=result.synthetic,
            scores=scores_by_question(pairs),
        )
        blessings.append(blessing)
    return _write(skill.folder, suite, blessings)


def _objection(phase: str, result: Result) -> str | None:
    objections = {
        f"its run is not complete, but {phase.lower()}": phase != "Complete",
        "trials were lost; run it again with --retry-lost": result.lost.with_ or result.lost.without,
        "no pair was scored": not result.pairs,
        "the skill harms": result.verdict == "harms",
        "every trial with the skill scored 0": not result.score.with_,
    }
    return next((objection for objection, holds in objections.items() if holds), None)


def _write(folder: Path, suite: Suite, blessings: list[Blessing]) -> Path:
    renewed = {blessing.subject for blessing in blessings}
    kept = [old for old in suite.blessed.blessings if old.subject not in renewed] if suite.blessed else []
    path = (child_named(folder, "evals") or folder / "evals") / FILE_NAME
    write_output(path, f"{Blessed(blessings=[*kept, *blessings]).model_dump_json(indent=1)}\n".encode())
    return path
