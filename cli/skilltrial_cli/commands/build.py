"""The `build` command."""

from typing import Any

from skilltrial.cluster.registry import Repository
from skilltrial.errors import InputError
from skilltrial.model.phases import Reason
from skilltrial.util import event_loop
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT, EXIT_BLOCKED
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.progress import showing_progress
from skilltrial_cli.output.terminal import one_line
from skilltrial_local.discovery import LocalSource
from skilltrial_local.options import ExistingPath, SkillOptions, StoreOptions
from skilltrial_local.publishing import BuiltSkill, build_images, planned


class BuildOptions(SkillOptions, StoreOptions):
    baseline: ExistingPath | None = None
    push: str | None = None


def build_command(as_json: bool, **given: Any) -> int:
    options = BuildOptions.of(**given)
    try:
        repository = None if options.push is None else Repository.parse(options.push)
    except InputError as error:
        raise InputError(f"--push: {error}") from error
    source = LocalSource(options.paths, options.datasets, options.store)
    with showing_progress() as on_event:
        skills = event_loop.run(build_images(planned(source, options.baseline), repository, on_event))
    if as_json:
        print_json({"skills": skills})
    else:
        print("\n".join(one_line(line) for skill in skills for line in _lines(skill)) or "No skill needs an image.")
    reasons = {skill.reason for skill in skills}
    if Reason.INVALID_INPUT in reasons:
        return EXIT_BAD_INPUT
    return EXIT_BLOCKED if Reason.NOT_BUILT in reasons else 0


def _lines(skill: BuiltSkill) -> list[str]:
    outcomes = [*skill.problems, *(image.error or f"{image.state} {image.image}" for image in skill.images)]
    return [line for outcome in outcomes for line in f"{skill.name}: {outcome}".split("\n")]
