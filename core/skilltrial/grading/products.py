"""An agent's files with their content, and which of them are only the means by which it made the others."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from skilltrial.documents.content import Content
from skilltrial.documents.conversion import Converter
from skilltrial.grading.actions import actions_of, command_of
from skilltrial.model.cases import Case
from skilltrial.model.records import AgentOutput, OutputFile

MAX_CONVERSIONS = 40
PROGRAM_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".r")
PACKAGE_INDEX = "[Content_Types].xml"
FILE_NAME = re.compile(r"[\w.-]++", re.ASCII)


class ReadFile(NamedTuple):
    file: OutputFile
    content: Content


async def read_files(converter: Converter, files: Sequence[OutputFile]) -> list[ReadFile]:
    """Raises ConverterFailed. Of the files that are not text, only the first ones are read."""
    binary = [file.path for file in files if file.base64]
    skipped = set(binary[MAX_CONVERSIONS:])

    async def read(file: OutputFile) -> ReadFile:
        if file.path in skipped:
            return ReadFile(file, Content(unread=f"only {MAX_CONVERSIONS} files that are not text are read"))
        return ReadFile(file, await converter.read(file))

    return list(await asyncio.gather(*map(read, files)))


def is_asked_for(file: OutputFile, case: Case) -> bool:
    name = PurePosixPath(file.path).name
    texts = (*case.written_messages, case.reference or "", *(check.text for check in case.checks))
    return any(name in text for text in texts)


def means_among(report: AgentOutput, case: Case) -> set[str]:
    """The paths of the files that the agent wrote only to make its others. Another route would have left none."""
    return _makers(report, case) | _scratch_files(report, case)


def _scratch_files(report: AgentOutput, case: Case) -> set[str]:
    """Temporary files and unpacked Office documents, if what the case names has been delivered besides."""
    unasked = [file.path for file in report.files if not is_asked_for(file, case)]
    if len(unasked) == len(report.files):
        return set()
    unpacked = [path.removesuffix(PACKAGE_INDEX) for path in unasked if path.endswith(f"/{PACKAGE_INDEX}")]
    scratch = (path for path in unasked if path.startswith(("/tmp/", "/dev/shm/", *unpacked)))
    named = "\n".join([report.answer, *case.written_messages, *(check.text for check in case.checks)])
    return {path for path in scratch if not _is_named_by_place(path, named)}


def _is_named_by_place(path: str, text: str) -> bool:
    """Whether the text names the file, or a folder below /tmp that holds it."""
    file = PurePosixPath(path)
    return file.name in text or any(str(folder) in text for folder in file.parents[:-2])


def _makers(report: AgentOutput, case: Case) -> set[str]:
    """Programs that made another of the files. Each is inline code that happens to have been saved."""
    programs = [file for file in report.files if file.path.lower().endswith(PROGRAM_SUFFIXES)]
    others = [file for file in report.files if not file.path.lower().endswith(PROGRAM_SUFFIXES)]
    names = {PurePosixPath(file.path).name for file in others}
    documents = {PurePosixPath(file.path).name for file in others if file.text is None}
    commands = [set(FILE_NAME.findall(command_of(call) or "")) for call, _ in actions_of(report)]

    def made_another(program: OutputFile) -> bool:
        text, runs = program.text or "", [words for words in commands if PurePosixPath(program.path).name in words]
        if runs and documents:
            return True
        named = set(FILE_NAME.findall(text)).union(*runs)
        return not named.isdisjoint(names if runs else documents)

    return {program.path for program in programs if not is_asked_for(program, case) and made_another(program)}
