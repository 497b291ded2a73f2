"""`--help`."""

import re

import pytest
from click.testing import CliRunner

from skilltrial_cli.main import main


def help_of(*command):
    return CliRunner().invoke(main, [*command, "--help"]).output


def test_every_command_is_listed_once_with_a_whole_sentence():
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", help_of())
    assert sorted(listed) == sorted(main.commands)
    assert "..." not in help_of().partition("\n")[2]


@pytest.mark.parametrize("command", sorted(main.commands))
def test_every_option_is_listed_once_and_no_heading_has_many(command):
    sections = re.split(r"(?m)^\w[\w ]*:$", help_of(command))[1:]
    listed = [re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", section) for section in sections]
    flags = [flag for option in main.commands[command].params for flag in option.opts if flag.startswith("--")]
    assert sorted(flag for own in listed for flag in own) == sorted([*flags, "--help"])
    assert max(map(len, listed)) <= 14
