"""Copies the running Python, with its loader and libraries, into a folder that runs in any Linux image."""

import compileall
import importlib
import os
import shutil
import sys
from pathlib import Path

from skilltrial.util.ldd import is_loader, libraries_of

# Only the runner uses this Python. Where a pod has to copy it, each file costs time.
UNUSED = (
    *("site-packages", "dist-packages", "config-*", "ensurepip", "venv", "distutils", "lib2to3", "pydoc*"),
    *("test", "_test*", "unittest", "doctest.py", "idlelib", "*tkinter*", "turtle*", "*curses*", "*ctypes*"),
    *("xml", "xmlrpc", "wsgiref", "*sqlite3*", "*dbm*", "*decimal*", "multiprocessing"),
    *("cp[0-9]*", "mac_*", "iso[28]*", "euc_*", "shift_jis*", "_codecs_*"),
)


def main(target: Path) -> None:
    library = Path(os.__file__).parent
    program = Path(sys.executable).resolve()
    shutil.copytree(
        library,
        target / "lib" / library.name,
        ignore=shutil.ignore_patterns(*UNUSED, "__pycache__"),
        ignore_dangling_symlinks=True,
    )
    (target / "bin").mkdir()
    shutil.copy(program, target / "bin/python3")
    # The runner needs no other extension module that has a library of its own.
    extensions = [getattr(importlib.import_module(name), "__file__", program) for name in ("zlib", "binascii")]
    for found in libraries_of(program, *extensions, check=True):
        shutil.copy(found, target / "lib" / found.name)
        if is_loader(found):
            (target / "lib/loader").symlink_to(found.name)
        if found.name == "libc.so.6":  # The C library loads libgcc when a thread exits.
            shutil.copy(found.with_name("libgcc_s.so.1"), target / "lib")
    compileall.compile_dir(target / "lib" / library.name, legacy=True, quiet=2)
    for source in list(target.rglob("*.py")):
        source.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
