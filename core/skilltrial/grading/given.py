"""What a trial was given, as far as grading needs it. A judge has no access to the store, so this is read for it."""

import asyncio
import base64
import contextlib
import tarfile
from collections.abc import Iterable
from typing import NamedTuple

from skilltrial.errors import Blocked
from skilltrial.grading.skill_reading import forms_of, work_steps
from skilltrial.model.cases import Case, PinnedSkill
from skilltrial.model.records import AgentOutput, OutputFile
from skilltrial.ports import Store
from skilltrial.store.layout import archive_key
from skilltrial.suite.files import Tree

MAX_INPUT_BYTES = 16 * 2**20


class Given(NamedTuple):
    inputs: list[OutputFile]
    skill_lines: list[str]  # The agent printed these lines of a skill in steps that also did some of the work.


async def read_given(store: Store, case: Case, skills: Iterable[PinnedSkill], report: AgentOutput) -> Given:
    """Raises Blocked if the store has lost an archive."""
    files = await _files_of(store, case.inputs_digest) if case.inputs_digest else {}
    if missing := [path for path in case.inputs if path not in files]:
        raise Blocked(f"the store's {archive_key(case.inputs_digest or '')} is damaged: it lacks {missing[0]}")
    inputs, room = [], MAX_INPUT_BYTES
    for path in sorted(case.inputs, key=lambda path: len(files[path])):
        room -= (size := len(files[path]))
        inputs.append(_with_content(path, files[path]) if room >= 0 else OutputFile(path=path, size=size))
    outputs = (step.output for step in work_steps(report) if step.reads_skill)
    printed = {form for output in outputs for line in output.split("\n") for form in forms_of(line)}
    skill_lines: set[str] = set()
    digests = (digest for skill in skills for digest in (skill.digest, skill.referenced_digest) if digest)
    for digest in digests if printed else ():
        for data in (await _files_of(store, digest)).values():
            skill_lines |= printed.intersection(map(str.strip, data.decode("utf-8-sig", errors="replace").split("\n")))
    return Given(sorted(inputs, key=lambda file: file.path), sorted(skill_lines))


async def read_archive(store: Store, digest: str) -> Tree:
    """Raises Blocked if it is lost or damaged."""
    if (archive := await store.read(archive_key(digest))) is None:
        raise Blocked(f"the store has lost {archive_key(digest)}")
    try:
        return await asyncio.to_thread(Tree.of_archive, archive)
    except tarfile.TarError as error:
        raise Blocked(f"the store's {archive_key(digest)} is damaged: {error}") from error


async def _files_of(store: Store, digest: str) -> dict[str, bytes]:
    return {path: file.data for path, file in (await read_archive(store, digest)).files.items()}


def _with_content(path: str, data: bytes) -> OutputFile:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return OutputFile(path=path, size=len(data), text=data.decode())
    return OutputFile(path=path, size=len(data), base64=base64.b64encode(data).decode())
