"""Reads what must be known of a Dockerfile before it is built, and writes it in a form that every builder takes."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

DIRECTIVE = re.compile(r"#\s*(\w+)\s*=\s*(\S+)\s*")
QUOTED_OR_HERE_DOCUMENT = re.compile(r"""<<<|(?<!\S)\d*<<(-?)(["']?)(\w[\w.-]*)\2|"(?:[^"\\]|\\.)*+"|'[^']*+'""")
ONLY_HERE_DOCUMENT = re.compile(r"""<<-?(["']?)[\w.-]+\1""")
FLAGS = re.compile(r"(?:--\S+\s+)*")
ASSIGNMENT = re.compile(r"""(\w+)(?:=("[^"]*"|'[^']*'|\S*))?""")
VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
MAX_VALUE_CHARACTERS = 4096  # A chain of variables could otherwise double a value on every line.


class Instruction(NamedTuple):
    word: str
    text: str
    here_documents: list[str]  # Each has its lines, and then its delimiter.


class Dockerfile:
    def __init__(self, text: str, arguments: Mapping[str, str] | None = None) -> None:
        self.instructions = list(_instructions(text))
        self.bases: list[str] = []
        self.workdir: str | None = None  # It is None if the base image decides.
        self._follow_stages(arguments or {})

    @property
    def only_names_an_image(self) -> bool:
        return all(instruction.word in ("FROM", "WORKDIR") for instruction in self.instructions)

    def last(self, word: str) -> str | None:
        return next((each.text for each in reversed(self.instructions) if each.word == word), None)

    def portable_text(self, after_each_from: Sequence[str] = ()) -> str:
        """Only BuildKit knows a RUN with here-documents, so that becomes a call of the shell."""
        lines, shell = [], '["/bin/sh", "-c"]'
        for word, text, here_documents in self.instructions:
            shell = text if word == "SHELL" else shell
            if word == "RUN" and here_documents and not text.startswith("--"):
                script = "\n".join([text, *here_documents])
                if ONLY_HERE_DOCUMENT.fullmatch(text):
                    body = here_documents[0].rpartition("\n")[0]
                    script = f"{body[2:].splitlines()[0]} {script}" if body.startswith("#!") else body
                lines.append(f"RUN {shell.rstrip().removesuffix(']')}, {json.dumps(script)}]")
            else:
                lines += [f"{word} {text}", *here_documents, *(after_each_from if word == "FROM" else ())]
        return "\n".join([*lines, ""])

    def _follow_stages(self, arguments: Mapping[str, str]) -> None:
        before_stages: dict[str, str] = {}
        stages: dict[str, tuple[str | None, dict[str, str]]] = {"scratch": ("/", {})}
        variables, stage = before_stages, None
        for word, text, _ in self.instructions:
            operands = FLAGS.sub("", text, count=1).split()
            if word == "FROM" and operands:
                base = expanded(operands[0], before_stages)
                self._builds_on(base, stages)
                self.workdir, inherited = stages.get(base.lower(), (None, {}))
                variables, stage = dict(inherited), operands[2].lower() if len(operands) > 2 else None
            elif word == "ARG":
                for name, value in ASSIGNMENT.findall(text):
                    variables[name] = arguments.get(name) or expanded(value, variables) or before_stages.get(name, "")
            elif word == "ENV":
                pairs = ASSIGNMENT.findall(text if "=" in text.partition(" ")[0] else text.replace(" ", "=", 1))
                variables |= {name: expanded(value, variables) for name, value in pairs}
            elif word == "WORKDIR":
                is_known = all((match[1] or match[2]) in variables for match in VARIABLE.finditer(text))
                path = posixpath.join(self.workdir or "", expanded(text, variables))
                self.workdir = posixpath.normpath(path) if is_known and path.startswith("/") else None
            elif word == "COPY" and (source := re.match(r"(?:--\S+\s+)*?--from=(\S+)", text)):
                self._builds_on(expanded(source[1], variables), stages)
            if stage:
                stages[stage] = self.workdir, variables

    def _builds_on(self, name: str, stages: Mapping[str, object]) -> None:
        if name and not (name.lower() in stages or name.isdecimal() or name in self.bases):
            self.bases.append(name)


def declarations(arguments: Iterable[str]) -> list[str]:
    """The lines that let a stage use these arguments. Builders know those of proxies by themselves."""
    return [f"ARG {name}" for name in arguments if not name.lower().endswith("_proxy")]


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """Without its quotes, and with the values of $NAME, ${NAME} and ${NAME:-default}."""
    plain = text.strip("\"'")[:MAX_VALUE_CHARACTERS]
    return VARIABLE.sub(lambda m: variables.get(m[1] or m[2]) or m[3] or "", plain)[:MAX_VALUE_CHARACTERS]


def _instructions(text: str) -> Iterator[Instruction]:
    escape = "\\"
    for line in text.split("\n"):
        if not (directive := DIRECTIVE.fullmatch(line)):
            break
        escape = directive[2] if directive[1].lower() == "escape" else escape
    lines, parts = iter(text.split("\n")), []
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        parts.append(line.rstrip().removesuffix(escape))
        if not line.rstrip().endswith(escape):
            yield _instruction("".join(parts), lines)
            parts = []
    if "".join(parts).strip():
        yield _instruction("".join(parts), lines)


def _instruction(line: str, following: Iterator[str]) -> Instruction:
    first, *rest = line.split(maxsplit=1)
    word, text, here_documents = first.upper(), "".join(rest), []
    for opening in QUOTED_OR_HERE_DOCUMENT.finditer(text if word in ("RUN", "COPY", "ADD") else ""):
        body = []
        for each in following if opening[3] else ():
            body.append(each.lstrip("\t") if opening[1] else each)
            if body[-1] == opening[3]:
                break
        here_documents += ["\n".join(body)] if body else []
    return Instruction(word, text, here_documents)
