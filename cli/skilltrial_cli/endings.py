"""Turns however a command ends into a message and an exit code."""

import errno
import logging
import os
import sys
from typing import NoReturn

import click

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial_cli.exit_codes import EXIT_BAD_INPUT, EXIT_BLOCKED, EXIT_INTERRUPTED
from skilltrial_cli.help import GroupWithHeadings
from skilltrial_cli.output.terminal import NoteHandler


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
            click.echo(f"error: {error}", err=True)
            code = EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_BLOCKED
        except KeyboardInterrupt:
            code = EXIT_INTERRUPTED
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            click.echo(f"error: cannot write {error.filename or 'standard output'}: {error.strerror}", err=True)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try again as it exits.
            code = EXIT_BLOCKED
        sys.exit(code)
