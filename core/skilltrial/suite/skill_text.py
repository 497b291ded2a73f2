"""Recognises a skill's own text in other places, from which the baseline could get it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from skilltrial.model.agents import AGENT_FOLDER, SHARED_FOLDERS
from skilltrial.suite.evaluator_files import is_document
from skilltrial.suite.files import File
from skilltrial.suite.own_outputs import mentions
from skilltrial.suite.skills import Skill, front_matter
from skilltrial.util.text_search import TextSearch

TEACHING_FOLDER = re.compile(r"references?|scripts|rules|docs|guides?|workflows?|knowledge")
# A skill may also ship something to try it on, which a case can fairly give to both arms.
SAMPLE = re.compile(r"(?<![a-z])(?:samples?|examples?|fixtures?|tests?|testdata|inputs?|demos?|licen[cs]e|notice)\b")
MIN_COPY_BYTES = 24  # A shorter file may equal another by chance, unless the name is the same too.
MIN_QUOTED_BYTES = 80


class Manifest(NamedTuple):
    """What a SKILL.md says, as far as that tells one skill from another."""

    name: str
    body: bytes

    @classmethod
    def read(cls, folder_name: str, data: bytes) -> "Manifest":
        text = _plain(data).decode(errors="replace")
        fields, _, end = front_matter(text)
        name = fields.get("name")
        return cls((name.strip() if isinstance(name, str) else folder_name).lower(), text[end:].strip().encode())

    def is_same_skill(self, other: "Manifest") -> bool:
        """It may be another version, or have been renamed."""
        return self.name == other.name or (len(self.body) >= MIN_COPY_BYTES and self.body == other.body)


class SkillText:
    """The instructions, reference pages and scripts of a skill, or of several."""

    def __init__(self, *skills: Skill) -> None:
        parts = (part for skill in skills for part in skill.parts)
        self._manifests = [Manifest.read(part.name, part.tree.files["SKILL.md"].data) for part in parts]
        self._bodies = TextSearch(each.body for each in self._manifests if len(each.body) >= MIN_QUOTED_BYTES)
        self._pages: set[str] = set()
        self._names_by_text: dict[bytes, set[str]] = defaultdict(set)
        for skill in skills:
            self._add_pages(skill)

    def _add_pages(self, skill: Skill) -> None:
        for files in (part.tree.files for part in skill.parts):
            for name in (name for name in files if _teaches(name, files["SKILL.md"].data)):
                self._pages.add(name)
                self._names_by_text[_plain(files[name].data)].add(PurePosixPath(name).name)
        shared = _without_unused_docs(skill.shared_files.files) if skill.plugin else {}
        outside = (entry for part in skill.parts for entry in part.references.files.items())
        for name, file in (*shared.items(), *outside):
            if _is_shared_page(name.removeprefix(f"{AGENT_FOLDER}/")):
                self._names_by_text[_plain(file.data)].add(PurePosixPath(name).name)

    def has_copy(self, name: str, data: bytes) -> bool:
        """Whether the file is a copy of one of the skill's pages."""
        text = _plain(data)
        names = self._names_by_text.get(text, ()) if text else ()
        return bool(names) and (len(text) >= MIN_COPY_BYTES or PurePosixPath(name).name in names)

    def is_in(self, name: str, data: bytes) -> bool:
        """Whether the file is a copy, or has the instructions pasted into it, as an AGENTS.md may."""
        return self.has_copy(name, data) or any(self._bodies.found_in(_plain(data)))

    def among(self, files: Mapping[str, File]) -> set[str]:
        """The files that hold the text, with the pages of any other version of the skill that lies among them."""
        found = {name for name, file in files.items() if self.is_in(name, file.data)}
        for path in map(PurePosixPath, files):
            if path.name.lower() != "skill.md":
                continue
            if any(map(Manifest.read(path.parent.name, files[str(path)].data).is_same_skill, self._manifests)):
                beside = (other for other in map(PurePosixPath, files) if other.is_relative_to(path.parent))
                found |= {str(other) for other in beside if self._is_page(str(other.relative_to(path.parent)))}
        return found

    def _is_page(self, name: str) -> bool:
        top, _, below = name.lower().partition("/")
        return name in self._pages or top == "skill.md" or bool(below and TEACHING_FOLDER.fullmatch(top))


def _teaches(name: str, manifest: bytes) -> bool:
    path = PurePosixPath(name.lower())
    top = path.parts[0] if len(path.parts) > 1 else ""
    if SAMPLE.search(str(path).replace("_", " ")):
        # A page such as references/test-patterns.md teaches all the same, if the instructions lead to it.
        is_page = path.suffix == ".md" and (not top or bool(TEACHING_FOLDER.fullmatch(top)))
        return is_page and mentions(manifest, PurePosixPath(name).name)
    if TEACHING_FOLDER.fullmatch(top) or name == "SKILL.md":
        return True
    is_prose = is_document(name) and path.suffix not in (".txt", ".html")
    return is_prose and (path.name == "readme.md" or mentions(manifest, PurePosixPath(name).name))


def _without_unused_docs(files: Mapping[str, File]) -> dict[str, File]:
    """A plugin's docs/ is about its repository, save for pages to which its skills, commands or sub-agents lead."""
    instructions = b"\n".join(file.data for name, file in files.items() if name.startswith(("commands/", "agents/")))
    return {
        name: file
        for name, file in files.items()
        if not name.startswith("docs/") or f"/{name}".encode(errors="ignore") in instructions
    }


def _is_shared_page(name: str) -> bool:
    """Another skill's page, or one that is about the repository, may fairly be given to both arms."""
    is_placed_so = name.partition("/")[0] in (*SHARED_FOLDERS, "commands", "agents")
    return is_placed_so and name.endswith(".md") and not SAMPLE.search(name.lower().replace("_", " "))


def _plain(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").strip()
