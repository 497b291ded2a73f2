"""One module for each kind of agent, named after it.

Each has `run(trial, gateway)`. That of a CLI also has `EXECUTABLES`, because the runner cannot import its descriptor.
Its `OWN_FILES`, if any, are what `not_output.leave_out` takes.
"""

import importlib
from types import ModuleType


def module_of(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kind.replace('-', '_')}")
