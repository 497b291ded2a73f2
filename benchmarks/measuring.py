"""What the benchmarks share: timing a command, and taking turns with a peer."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness.local import free_port


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    code: int
    output: bytes

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(*command, folder=None, **variables):
    """With a clean environment. Run the benchmark through harness/offline.py, and it has no network either."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as output:
        environment = {"PATH": f"{Path(command[0]).parent}:{os.environ['PATH']}", "HOME": scratch, **variables}
        began, streams = time.monotonic(), {"stdout": output, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(list(map(str, command)), cwd=folder or scratch, env=environment, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, code = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, code, output.read())


class Figure(list):
    """One figure's value in each round."""

    @property
    def median(self):
        return statistics.median(self)

    def ratio_to(self, other):
        """The median and the range of the rounds' own ratios."""
        ratios = sorted(own / others for own, others in zip(self, other, strict=True))
        return f"{statistics.median(ratios):.2f}x ({ratios[0]:.2f}x to {ratios[-1]:.2f}x)"


def in_turns(rounds, *contenders):
    """They take turns, so that a change in the machine's speed meets them alike. Each returns its figures."""
    taken = [[contender() for contender in contenders] for _ in range(rounds)]
    return [list(map(Figure, zip(*own, strict=True))) for own in zip(*taken, strict=True)]


def medians(rounds, *contenders):
    return [[figure.median for figure in own] for own in in_turns(rounds, *contenders)]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def quick_model():
    port = free_port()
    command = [sys.executable, Path(__file__).with_name("quick_model.py"), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
