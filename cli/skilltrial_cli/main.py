"""The group of all commands. Everything heavy is imported by the command that needs it."""

import io
import sys

import click

from skilltrial_cli import measure_commands, result_commands, skill_commands, store_commands, study_commands
from skilltrial_cli.errors import CommandGroup

MODULES = (skill_commands, measure_commands, result_commands, study_commands, store_commands)


@click.group(
    cls=CommandGroup,
    commands=[command for module in MODULES for command in module.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(package_name="skilltrial")
def main() -> None:
    """Measure whether an Agent Skill makes an agent better, by how much, and at what cost.

    A PATH is a skill (a folder with SKILL.md), a task (a folder with task.toml), or any folder of either.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
