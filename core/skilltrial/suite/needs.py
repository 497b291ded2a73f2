"""Finds the imports and programs that a skill uses and a sandbox lacks, by reading its scripts and its SKILL.md."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from skilltrial.model.packages import Requirements
from skilltrial.suite.files import File
from skilltrial.suite.requirements import npm_name, pip_name, text_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MAX_SCRIPT_BYTES = 2**20
NOT_RUN = re.compile(r"(?:^|/)(?:assets|examples?|fixtures|node_modules|references?|templates?|tests?)/|(?:^|/)test_")
LANGUAGES = {
    **dict.fromkeys(("py", "python", "python3"), "python"),
    **dict.fromkeys(("js", "mjs", "cjs", "javascript"), "node"),
    **dict.fromkeys(("sh", "bash", "shell"), "shell"),
}
FENCE = re.compile(r"^[ \t]*```(\w*).*\n((?:(?![ \t]*```).*\n)*+)[ \t]*```", re.MULTILINE)
LONG_STRING = re.compile(r'(?s)""".*?"""|' r"'''.*?'''")
# An import is optional if its failure is caught, and the handler does not give up.
GUARDED = re.compile(r"^( {0,40}+)try:.*\n(?:\1 .*\n|\n)++\1except\b.*\n((?:\1 .*\n|\n)*+)", re.MULTILINE)
GIVES_UP = re.compile(r"\braise\b|exit\(|\breturn [1-9]")
PYTHON_IMPORT = re.compile(r"^[ \t]*+(?:from (\w+)[\w.]* import |import ([\w., ]++)(?:#.*)?$)", re.MULTILINE)
NODE_IMPORT = re.compile(r"""(?:\brequire\(|\bimport\(?\s?|\sfrom )['"]((?:@[\w.-]+/)?\w[\w.-]*)['"/]""")
SUBPROCESS = re.compile(
    r"""\b(?:(?:run|call|check_call|check_output|Popen)\(|cmd =|command =)\s*\[\s*['"]([a-z][\w.+-]+)['"]"""
)
COMMAND = re.compile(r"(?:^|[|;&]|\$\()[ \t]*+(?:sudo )?([a-z][\w.+-]+)(?= |$)", re.MULTILINE)
# A shell script's other words may be its own functions, or lines of a text that it prints.
KNOWN_PROGRAMS = _words(
    "aws az bun cargo cmake conda convert curl deno docker dot ffmpeg ffprobe g++ gcc gcloud gh git go gs helm java"
    " jq kubectl libreoffice magick make mvn node npm npx nvcc nvidia-smi pandoc pdfimages pdflatex pdftk pdftoppm"
    " pdftotext pnpm podman psql qpdf rg rsync ruby sbatch soffice sqlite3 srun ssh terraform tesseract unzip uv uvx"
    " wget xmllint yarn yq zip"
)
NODE_MODULES = _words(
    "assert async_hooks buffer child_process cluster console crypto dgram dns events fs http http2 https module net"
    " os path perf_hooks process querystring readline stream string_decoder timers tls tty url util v8 vm"
    " worker_threads zlib"
)
# These modules are not named after their packages.
PACKAGES_OF_MODULES = {
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "fitz": "pymupdf",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}


class Software(NamedTuple):
    """What a sandbox has."""

    modules: set[str]
    has_program: Callable[[str], bool]
    to_install: Requirements


class Missing(NamedTuple):
    python: list[str]
    node: list[str]
    programs: list[str]


def missing_from(files: Mapping[str, File], software: Software) -> Missing:
    """It cannot know what a package that has yet to be installed will bring with it."""
    modules, node_modules, programs = set[str](), set[str](), set[str]()
    for language, code in _code_in(files):
        if language == "python":
            modules.update(_python_imports(code))
            programs.update(SUBPROCESS.findall(code))
        elif language == "node":
            node_modules.update(NODE_IMPORT.findall(code))
        else:
            programs.update(KNOWN_PROGRAMS.intersection(COMMAND.findall(code)))
    own = {part.partition(".")[0] for path in files for part in path.split("/")}
    packages = [pip_name(entry) for entry in software.to_install.pip]
    node_packages = set(map(npm_name, software.to_install.npm))
    modules -= own | software.modules | sys.stdlib_module_names
    return Missing(
        sorted(module for module in modules if not _comes_with(module, packages)),
        sorted(node_modules - NODE_MODULES - node_packages),
        sorted(name for name in programs - node_packages - set(packages) if not software.has_program(name)),
    )


def _code_in(files: Mapping[str, File]) -> Iterator[tuple[str, str]]:
    """Each script and each block of code in SKILL.md, with its language."""
    for path, file in files.items():
        if f"/{path}".endswith("/SKILL.md") and not NOT_RUN.search(path):  # A task or a plugin has several.
            yield from ((LANGUAGES[tag], code) for tag, code in FENCE.findall(text_of(file)) if tag in LANGUAGES)
        language = LANGUAGES.get(PurePosixPath(path).suffix[1:])
        if language and len(file.data) <= MAX_SCRIPT_BYTES and not NOT_RUN.search(path):
            yield language, text_of(file)


def _python_imports(code: str) -> Iterator[str]:
    """Patterns are many times as fast as a parser, and also read the fragments in a SKILL.md."""
    code = GUARDED.sub(lambda block: block[0] if GIVES_UP.search(block[2]) else "", LONG_STRING.sub("", code))
    for module, listed in PYTHON_IMPORT.findall(code):
        yield from [module] if module else re.findall(r"(?:^|, *)(\w+)[\w.]*(?: as \w+)?(?=,|$)", listed.strip())


def _comes_with(module: str, packages: list[str]) -> bool:
    """As `docx` does with python-docx, `yaml` with PyYAML, and `nvidia` with nvidia-dali."""
    name = re.escape(pip_name(PACKAGES_OF_MODULES.get(module, module)))
    return any(re.fullmatch(rf"(?:py|python-)?{name}(?:-.+)?", package) for package in packages)
