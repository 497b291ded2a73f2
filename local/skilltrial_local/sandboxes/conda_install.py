"""Installs programs from conda-forge into a folder: conda_install.py FOLDER PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def install(folder: str, packages: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # On a busy machine, rattler's threads call into Python while it shuts down, and crash it.
