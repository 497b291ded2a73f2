"""The first lines that a sandbox runs. Imports are most of a short trial's cost, so these keep them cheap."""

import gc
import importlib
import os
import sys

# The standard library imports these wherever it can, and the runner neither speaks TLS nor reads such archives.
UNUSED_MODULES = ("ssl", "bz2", "lzma")


def start(module_name: str) -> None:
    """Runs the `main` of this module, and ends the process without waiting for Python to tidy up."""
    gc.disable()  # Imports leave no garbage.
    sys.modules.update(dict.fromkeys(UNUSED_MODULES))  # type: ignore[arg-type]
    importlib.import_module("skilltrial_runner.__main__")
    module = importlib.import_module(module_name)
    gc.freeze()
    gc.enable()
    os._exit(module.main())


if __name__ == "__main__":
    start("skilltrial_runner.__main__")
