"""A Tessl tile whose scenarios test its several skills together, and which is then one subject."""

import contextlib
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.suite.documents import read_document
from skilltrial.suite.fields import Fields
from skilltrial.suite.files import confine
from skilltrial.suite.skills import find_skills, manifest_of

MANIFESTS = ("tile.json", ".tessl-plugin/plugin.json")


def tiles_in(top: Path) -> list[Path]:
    below = (folder for pattern in ("tiles/*", "plugins/*", "plugins/*/*") for folder in top.glob(pattern))
    return [folder for folder in (top, *below) if tile_skills(folder)]


def tile_skills(folder: Path) -> list[Path]:
    """Its skills' folders, or none if this is no such tile. A tile's only skill takes the scenarios as its own."""
    manifest = next((folder / name for name in MANIFESTS if (folder / name).is_file()), None)
    if manifest is None or manifest_of(folder) or not any(folder.glob("evals/*/criteria.json")):
        return []
    with contextlib.suppress(InputError, ValueError):  # Its skills then say that the scenarios are not run.
        real = folder.resolve()
        fields = Fields(read_document(confine(manifest, real)))
        if isinstance(fields.peek("skills"), dict):
            named = fields.child("skills")
            paths = [named.child(name).required_text("path") for name in named.written]
        else:
            paths = fields.texts("skills") or ["skills"]
        found = (skill.relative_to(real) for path in paths for skill in find_skills(confine(folder / path, real)))
        skills = sorted({folder / skill for skill in found})
        return skills if len(skills) > 1 else []
    return []
