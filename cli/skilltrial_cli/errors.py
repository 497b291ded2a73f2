"""Turns the error that ends a command into a message and an exit code."""

import errno
import logging
import os
import sys
from typing import NoReturn

import click

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.util.program_output import lines_of
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT, EXIT_BLOCKED, EXIT_INTERRUPTED
from skilltrial_cli.help import GroupWithHeadings
from skilltrial_cli.output.terminal import NoteHandler, one_line


class CommandGroup(GroupWithHeadings):
    """Each of its commands returns an exit code."""

    def invoke(self, ctx: click.Context) -> NoReturn:
        handler = NoteHandler()
        for name in ("skilltrial", "skilltrial_gateway"):
            logging.getLogger(name).addHandler(handler)
        try:
            code = super().invoke(ctx)
            sys.stdout.flush()
        except (InputError, Blocked, Unavailable) as error:
            _show_error(str(error))
            code = exit_code_of(error)
        except KeyboardInterrupt:
            code = EXIT_INTERRUPTED
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _show_error(f"cannot write {error.filename or 'standard output'}: {error.strerror}")
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try again as it exits.
            code = EXIT_BLOCKED
        sys.exit(code)


def exit_code_of(error: InputError | Blocked | Unavailable) -> int:
    return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_BLOCKED


def _show_error(message: str) -> None:
    """A message may quote a skill's names and text, which must not control the terminal."""
    click.echo("\n".join(map(one_line, lines_of(f"error: {message}"))), err=True)
