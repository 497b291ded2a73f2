"""The `generate` command."""

import asyncio
import contextlib
import json
import shlex
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from skilltrial.authoring import drafting
from skilltrial.errors import Blocked, InputError, printable
from skilltrial.grading.json_calls import JsonCaller
from skilltrial.model.models import Model, require_prices
from skilltrial.model.records import NO_USAGE, TrialLabel, Usage
from skilltrial.model.specs import Agent
from skilltrial.ports import Budget, TokenRequest
from skilltrial.store.folder import FolderStore
from skilltrial.suite.dataset_files import find_datasets, likely_datasets
from skilltrial.suite.documents import read_text
from skilltrial.suite.files import confine
from skilltrial.suite.skills import Skill, child_named, distinct_skills, read_skill
from skilltrial.util.schema import Schema
from skilltrial.util.wording import counted
from skilltrial_cli.errors import exit_code_of
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.terminal import note, one_line
from skilltrial_gateway.service import GatewayService
from skilltrial_local.defaults import DEFAULT_CASE_COUNT
from skilltrial_local.models import models_from
from skilltrial_local.options import BudgetOptions, ModelOptions, SkillOptions
from skilltrial_local.upstreams import connect

SKILLS_AT_ONCE = 4
SECONDS, TOKENS = 3600, 2_000_000


class GenerateOptions(SkillOptions, ModelOptions, BudgetOptions):
    as_json: bool
    count: int = DEFAULT_CASE_COUNT
    output: Path | None


class GeneratedCases(Schema):
    """What was written for one skill. It has the fields of `generate --json`."""

    name: str
    path: str
    file: str | None = None
    cases: int = 0
    problem: str | None = None
    exit_code: int = 0
    inputs: str | None = None  # This is the folder of the cases' input files.
    input_files: int = 0
    dataset: str | None = None  # The cases are used only if --dataset names this.


class Author:
    """A model behind the gateway, which retries, meters and caps its calls as it does a judge's."""

    def __init__(self, gateway: GatewayService, name: str, budget: Budget) -> None:
        self._gateway, self.name, self._budget = gateway, name, budget
        self._caller = JsonCaller(gateway.complete)
        self._turns = asyncio.Semaphore(SKILLS_AT_ONCE)
        self.usage: Usage = NO_USAGE

    async def draft(self, key: str, skill: Skill, guide: str, count: int) -> tuple[list[drafting.FitCase], str | None]:
        label = TrialLabel(case=skill.name, agent=Agent(name="chat"), attempt=1, arm="with")
        terms = {"model": self.name, "timeout_seconds": SECONDS, "tokens": TOKENS, "budgets": [self._budget]}
        async with self._turns:
            token = await self._gateway.open(TokenRequest(key=key, trial=label, **terms))
            assert token, "only a trial can have been executed"
            try:
                return await drafting.draft(skill, guide, count, partial(self._caller.ask, self.name, token))
            except Blocked as error:
                cause = str(error)
            finally:
                outcome = await self._gateway.close(key, None)
                self.usage += outcome.usage
        raise Blocked(outcome.fault.message if outcome.fault else cause)


def generate_command(**given: Any) -> int:
    options = GenerateOptions.of(**given)
    names = options.models[:1] if options.is_from_project("models") else options.models
    folders, models = distinct_skills(options.paths), models_from(options, list(names), [])
    if len(models) > 1:
        raise InputError("--model: name one model")
    if options.output and len(folders) > 1:
        raise InputError("--output: is for one skill")
    if options.output and options.output.suffix.lower() != ".json":
        raise InputError("--output: must end in .json")
    rows, usage = asyncio.run(_generate_all(options, folders, models))
    if options.as_json:
        print_json({"skills": rows, "tokens": usage.tokens, "costUsd": usage.dollars})
    for row in rows:
        if row.file and not options.as_json:
            _show_written(row, is_template=not models)
        if row.problem:
            note(f"error: {row.name}: {row.problem}")
    if usage.calls and not options.as_json:
        cost = "an unknown amount" if usage.dollars is None else f"${usage.dollars:.4f}"
        print(f"{counted(usage.calls, 'call')} to the model cost {cost}.")
    return min((row.exit_code for row in rows if row.exit_code), default=0)


def _show_written(row: GeneratedCases, is_template: bool) -> None:
    advice = "Fill them in; until then they are not run." if is_template else "Review them before you trust a result."
    print(one_line(f"{row.name}: wrote {counted(row.cases, 'case')} to {row.file}. {advice}"))
    if row.input_files:
        print(one_line(f"Their {counted(row.input_files, 'input file')} went to {row.inputs}."))
    if row.dataset:
        print(f"Use them with --dataset {one_line(shlex.quote(row.dataset))}.")


async def _generate_all(
    options: GenerateOptions, folders: list[tuple[Path, Path]], models: dict[str, Model]
) -> tuple[list[GeneratedCases], Usage]:
    async with _author(models, options.max_cost) as author:
        rows = await asyncio.gather(*(_generate(options, folder, root.resolve(), author) for folder, root in folders))
        return rows, author.usage if author else NO_USAGE


@contextlib.asynccontextmanager
async def _author(models: dict[str, Model], cap: float | None) -> AsyncIterator[Author | None]:
    upstreams = {name: connect(name, model) for name, model in models.items()}
    with tempfile.TemporaryDirectory() as scratch:
        gateway = GatewayService(FolderStore(Path(scratch)), upstreams)
        try:
            require_prices(cap, {name: upstream.price for name, upstream in upstreams.items()})
            yield next((Author(gateway, name, Budget(account="spend", usd=cap)) for name in upstreams), None)
        finally:
            await gateway.shut_down()


async def _generate(options: GenerateOptions, folder: Path, root: Path, author: Author | None) -> GeneratedCases:
    row = GeneratedCases(name=printable(folder.name), path=printable(folder))
    try:
        skill, evals = read_skill(folder, root), child_named(folder, "evals") or folder / "evals"
        confine(evals, root)
        has_dataset = _has_dataset(skill, folder.resolve(), root)
        target = options.output or evals / ("generated.json" if has_dataset else "evals.json")
        # It is not evals/files, because other cases get all of that folder unless they name their own files.
        inputs = target.with_name(f"{target.stem.replace('evals', 'case')}-inputs")
        for path in (target, inputs) if author else (target,):
            if path.exists() or path.is_symlink():
                raise InputError(f"{path} exists, and is never overwritten; remove it, or name another --output")
        guides = filter(None, (child_named(evals, "EVAL.md"), child_named(folder, "EVAL.md")))
        guide = next((read_text(confine(path, root)) for path in guides), "")
        drafts, fault = drafting.template(options.count), None
        if author:
            drafts, fault = await author.draft(printable(folder), skill, guide, options.count)
        elif guide:
            note(f"{skill.name}: EVAL.md guides only a --model; the template does not follow it")
        if drafts:
            document, files = drafting.dataset(skill, drafts, author.name if author else "template", inputs.name)
            dataset = (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")
            _create(target.parent, files | {target.name: dataset})
            row = row.with_changes(
                name=skill.name,
                file=printable(target),
                cases=len(drafts),
                inputs=printable(inputs) if files else None,
                input_files=len(files),
                dataset=None if target == evals / "evals.json" else printable(options.output or target.name),
            )
        if fault:
            raise Blocked(f"the model gave {counted(len(drafts), 'fit case')} of {options.count}: {fault}")
    except (InputError, Blocked) as error:
        return row.with_changes(problem=printable(error), exit_code=exit_code_of(error))
    return row


def _has_dataset(skill: Skill, folder: Path, root: Path) -> bool:
    """One in an evals folder above the skill counts too."""
    return bool(find_datasets(folder, Path(root.anchor), [])[0] or likely_datasets(skill, folder, root, depth=2))


def _create(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        try:
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(data)
        except OSError as error:
            raise Blocked(f"cannot write {folder / name}: {error.strerror}") from error
