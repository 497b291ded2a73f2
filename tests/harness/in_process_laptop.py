"""A laptop for tests that are about what a command does, and not about its process."""

import contextlib
import logging
import os
from unittest import mock

from harness import in_process
from harness.local import Laptop
from skilltrial_cli.interrupts import restoring_signals


class InProcessLaptop(Laptop):
    """Even a forked command loads its scanners, schemas and models anew. `start` still gives a real process."""

    def command(self, *arguments, typed="", **variables):
        with (
            contextlib.chdir(self.folder),
            mock.patch.dict(os.environ, self.environment | variables, clear=True),
            mock.patch.object(logging.getLogger("skilltrial"), "handlers", []),
            mock.patch.object(logging.getLogger("skilltrial_gateway"), "handlers", []),
            mock.patch.object(in_process.main, "name", "skilltrial"),
            restoring_signals(),
        ):
            finished = in_process.command(*arguments, typed=typed)
        assert "Traceback" not in finished.stderr, finished.stderr
        return finished
