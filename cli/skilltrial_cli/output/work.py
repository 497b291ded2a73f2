"""Shows a person what a judge is shown of a trial."""

import base64
import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from skilltrial.grading.blinding import BlindWork
from skilltrial.model.cases import Case
from skilltrial.model.records import OutputFile
from skilltrial_cli.output.produced_files import write_files
from skilltrial_cli.output.terminal import one_line


@contextlib.contextmanager
def showing_work(title: str, case: Case, work: BlindWork, files: Sequence[OutputFile]) -> Iterator[None]:
    """The pictures and the agent's files can be opened until the context ends."""
    with tempfile.TemporaryDirectory(prefix="skilltrial-") as folder:
        pictures = []
        for number, picture in enumerate(work.pictures, 1):
            (path := Path(folder, f"{number}.jpg")).write_bytes(base64.b64decode(picture.jpeg_base64))
            pictures.append(f"{picture.label}: {path}")
        sections = {
            "Task": [case.prompt],
            "Reference": [case.reference or ""],
            "Inputs": work.inputs,
            "Actions (only for checks on what the agent did)": work.actions or [],
            "Files": work.files,
            "Pictures": pictures,
            "Files to open": [str(path) for path, problem in write_files(Path(folder, "files"), files) if not problem],
        }
        said = [(speaker.title(), [text or "(no reply)"]) for speaker, text in work.conversation]
        console = Console(stderr=True, highlight=False, soft_wrap=True)
        console.rule(title)
        for heading, texts in (*sections.items(), *said, ("Answer", [work.answer])):
            if any(texts):
                console.print(heading, style="bold")
                lines = (one_line(line) for text in texts for line in text.split("\n"))
                console.print(Text("\n".join(lines)), end="\n\n")
        yield
