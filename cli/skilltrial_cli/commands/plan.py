"""The `plan` command."""

import sys
from pathlib import Path
from typing import Any

import skilltrial
from skilltrial.model.phases import Reason
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT
from skilltrial_cli.output.json_output import print_json
from skilltrial_local.models import agent_models_and_judges
from skilltrial_local.options import RunOptions
from skilltrial_local.planning import agents_from, models_for, retirements


def plan_command(paths: tuple[Path, ...], as_json: bool, show_checks: bool, **given: Any) -> int:
    skills = skilltrial.plan(*paths, **given)
    options = RunOptions.of(paths=paths, **given)
    for retired in retirements(models_for(options)):
        print(retired, file=sys.stderr)
    if as_json:
        rows = [skill.model_dump(mode="json", exclude=None if show_checks else {"checks"}) for skill in skills]
        print_json({"skills": rows})
    else:
        from skilltrial_cli.output.plans import show_plan  # JSON does not need rich, which is slow to import.

        models, judges = agent_models_and_judges(options)
        show_plan(skills, agents_from(options.agents, models), judges, show_checks)
    return EXIT_BAD_INPUT if any(skill.reason is Reason.INVALID_INPUT for skill in skills) else 0
