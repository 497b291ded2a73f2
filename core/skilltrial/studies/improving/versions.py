"""A version of a skill, the edits that make another, and the patch between two."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from skilltrial.model.cases import MANIFEST, PinnedSkill
from skilltrial.suite.files import File, Tree
from skilltrial.suite.skills import FRONT_MATTER_AS_SAVED

DESCRIPTION = re.compile(r"^description:.*(?:\n(?:[ \t].*|(?=\n+[ \t])))*", re.MULTILINE | re.IGNORECASE)
LINE = re.compile(r"[^\n]*\n|[^\n]+")  # `str.splitlines` also breaks at characters that `patch` does not.
# By this line, a patch that is saved in the skill's folder is told from the skill's own files.
PATCH_HEADING = "A patch from `skilltrial improve`.\n"


class Replacement(BaseModel, defer_build=True):
    old: str  # If it is empty, the new text goes at the end.
    new: str


class Edit(BaseModel, defer_build=True):
    reason: str
    description: str = ""  # If it is empty, the description stays.
    replacements: list[Replacement] = []


class Version(NamedTuple):
    pinned: PinnedSkill
    tree: Tree

    @property
    def manifest(self) -> str:
        return self.text(MANIFEST)

    @property
    def parts(self) -> tuple[str, str]:
        """The front matter of SKILL.md and its instructions, as they were saved."""
        end = found.end() if (found := FRONT_MATTER_AS_SAVED.match(self.manifest)) else 0
        return self.manifest[:end], self.manifest[end:]

    def text(self, path: str) -> str:
        return self.tree.files[path].data.decode()

    def with_files(self, texts: Mapping[str, str | None], description: str | None = None) -> "Version":
        """None removes a file."""
        files = {path: file for path, file in self.tree.files.items() if texts.get(path, "") is not None}
        changed = {
            path: File(text.encode(), files[path].executable) for path, text in texts.items() if text is not None
        }
        tree = Tree(files | changed)
        return Version(
            self.pinned.with_changes(digest=tree.digest, description=description or self.pinned.description), tree
        )

    def edited(self, edit: Edit) -> "Version":
        """Raises ValueError if the edit does not fit. The file keeps its kind of line ending."""
        front_matter, body = (part.replace("\r\n", "\n") for part in self.parts)
        for change in edit.replacements:
            old, new = (text.replace("\r\n", "\n") for text in (change.old, change.new))
            if old and body.count(old) != 1:
                raise ValueError(f"the text that it replaces is in the instructions {body.count(old)} times, not once")
            body = body.replace(old, new) if old else f"{body.rstrip()}\n\n{new.strip()}\n"
        description = " ".join(edit.description.split())
        if description and description != self.pinned.description:
            front_matter = _described(front_matter, description)
        text = front_matter + body
        if text == self.manifest.replace("\r\n", "\n"):
            raise ValueError("it changes nothing")
        return self.with_files({MANIFEST: text.replace("\n", "\r\n") if "\r\n" in self.manifest else text}, description)

    def changes_from(self, original: "Version") -> dict[str, str | None]:
        changed = (path for path, file in sorted(original.tree.files.items()) if self.tree.files.get(path) != file)
        return {path: self.text(path) if path in self.tree.files else None for path in changed}


def patch_of(original: Version, changes: Mapping[str, str | None]) -> str:
    """Both `git apply` and `patch -p1` take it."""

    def lines(path: str, text: str | None) -> Iterator[str]:
        tab = "\t" if " " in path else ""  # It ends a name that has spaces.
        names = f"a/{path}{tab}", "/dev/null" if text is None else f"b/{path}{tab}"
        for line in difflib.unified_diff(LINE.findall(original.text(path)), LINE.findall(text or ""), *names):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    diff = "".join(line for path, text in changes.items() for line in lines(path, text))
    return diff and PATCH_HEADING + diff


def _described(front_matter: str, description: str) -> str:
    line = f"description: {json.dumps(description, ensure_ascii=False)}"  # A JSON string is a YAML string too.
    if not front_matter:
        raise ValueError("SKILL.md has no front matter to hold a description")
    if DESCRIPTION.search(front_matter):
        return DESCRIPTION.sub(lambda _: line, front_matter, count=1)
    fields, _, closing = front_matter.rpartition("\n")
    return f"{fields}\n{line}\n{closing}"
