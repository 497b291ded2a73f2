"""Finding skills and reading the part of them that an agent may see."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import yaml

from skilltrial.errors import InputError
from skilltrial.model.agents import AGENTS
from skilltrial.model.cases import MANIFEST, PinnedSkill, Plugin
from skilltrial.suite.case_shapes import AnswerKey, Shape, shape_of
from skilltrial.suite.documents import MAX_BYTES, parser_message, read_text
from skilltrial.suite.evaluator_files import find_evaluator_files
from skilltrial.suite.files import File, Tree, confine, is_private, read_file, read_tree
from skilltrial.suite.own_outputs import is_exported_case, mentions
from skilltrial.suite.references import References, find_references
from skilltrial.util.wording import first_of

MAX_MANIFEST_BYTES = 2**20
MAX_CHARACTERS_FOR_LIBYAML = 4096
MAX_FRONT_MATTER_CHARACTERS = 20_000
LINKS_NAMED = 5
EVALUATOR_NAMES = frozenset({"evals", "eval", "evals.json", "benchmark", "benchmark.md"})
SAFE_NAME = re.compile(r"\w[\w .:-]{0,63}")
MANUAL_IN_CODEX = re.compile(rb"^[^#\n]*\ballow_implicit_invocation:\s*false", re.IGNORECASE | re.MULTILINE)
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
FRONT_MATTER_AS_SAVED = re.compile(r"\ufeff?\s*---[ \t]*\r?\n.*?^---[ \t]*(?=\r?$)", re.DOTALL | re.MULTILINE)


class FrontMatter(NamedTuple):
    fields: dict[str, object]
    fault: str | None
    end: int


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    tree: Tree
    notes: list[str]
    own_outputs: dict[str, Path] = field(default_factory=dict)  # These lie in its folder, and were left out.
    evaluator_files: dict[str, File] = field(default_factory=dict)  # These too. They are those outside evals/.
    answer_key: AnswerKey = field(default_factory=lambda: AnswerKey(()))
    members: "tuple[Skill, ...] | None" = None  # It stands for these skills, which are measured together.
    own_folder: str | None = None
    plugin: Plugin | None = None  # Its tree is then the whole plugin.
    place: str | None = None  # A plugin's member lies in this folder of that tree.
    manifest_name: str = MANIFEST  # The tree has SKILL.md, however the file is spelled on disk.
    references: References = field(default_factory=References)
    manual_in: tuple[str, ...] = ()  # In these agents, a user must invoke it.

    @property
    def folder(self) -> str:
        """The name of the folder that it is installed in."""
        return self.own_folder or self.name

    @property
    def parts(self) -> "tuple[Skill, ...]":
        """The skills that an agent finds installed."""
        return (self,) if self.members is None else self.members

    @property
    def shared_files(self) -> Tree:
        """What lies beside its members."""
        files = self.tree.files if self.members or self.plugin else {}
        folders = tuple(f"{member.place or member.folder}/" for member in self.parts)
        return Tree({n: file for n, file in files.items() if not n.startswith(folders)})

    @functools.cached_property
    def referenced_files(self) -> Tree:
        """What it refers to outside its folder. A dataset that the user names is known only after the search."""
        return Tree({n: file for n, file in self.references.files.items() if file.data not in self.answer_key.datasets})

    @property
    def pinned(self) -> PinnedSkill:
        shared, referenced = self.shared_files, self.referenced_files
        return PinnedSkill(
            name=self.name,
            description=self.description,
            digest=self.tree.digest,
            members=None if self.members is None else [member.pinned for member in self.members],
            shared_digest=shared.digest if shared.files and not self.plugin else None,
            own_folder=self.own_folder,
            plugin=self.plugin,
            manifest_name=self.manifest_name,
            referenced_digest=referenced.digest if referenced.files else None,
            uses_plugin_root=self.references.uses_plugin_root,
            manual_in=list(self.manual_in),
        )

    @property
    def trees(self) -> list[Tree]:
        """All that a sandbox may be given of it."""
        referenced = (part.referenced_files for part in self.parts)
        return [self.tree, *(member.tree for member in self.members or ()), *(t for t in referenced if t.files)]

    def without_evaluator_files(self, names: Iterable[str]) -> "Skill":
        left_out = {name: self.tree.files[name] for name in names if name != "SKILL.md"}
        if not left_out:
            return self
        kept = {name: file for name, file in self.tree.files.items() if name not in left_out}
        return replace(self, tree=Tree(kept), evaluator_files=self.evaluator_files | left_out)


def find_skills(path: Path) -> list[Path]:
    """`path` if it is a skill, otherwise every skill below it."""
    if path.name.lower() == "skill.md" and path.is_file():
        path = path.parent
    if not path.is_dir():
        raise InputError(f"{path}: is not a folder")
    found = [path] if manifest_of(path) else list(_skills_below(path))
    if not found:
        raise InputError(f"{path}: no SKILL.md in this folder or below it")
    return found


def distinct_skills(paths: Iterable[Path]) -> list[tuple[Path, Path]]:
    """Each skill once, however many ways lead to it, with the folder that it was found from."""
    folders: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        # Of several paths to one skill, one that is no link wins.
        for folder in sorted(find_skills(path), key=Path.is_symlink):
            folders.setdefault(folder.resolve(), (folder, path if path.is_dir() else path.parent))
    return sorted(folders.values())


def _skills_below(top: Path) -> Iterator[Path]:
    for parent, children, files in os.walk(top):
        folder = Path(parent)
        if any(name.lower() == "skill.md" for name in files):
            yield folder
        below = [folder / name for name in sorted(children) if name != "node_modules"]
        visible = [path for path in below if not (is_hidden(path) or is_exported_case(path))]
        children[:] = [path.name for path in visible]
        yield from (path for path in visible if path.is_symlink() and manifest_of(path))


def child_named(folder: Path, name: str) -> Path | None:
    """The entry of `folder` with this name in any letter case, as on the systems where it may have been made."""
    if (exact := folder / name).exists():
        return exact
    try:
        spellings = [entry for entry in os.listdir(folder) if entry.lower() == name.lower()]  # noqa: PTH208 (speed)
    except OSError:
        return None
    return folder / min(spellings) if spellings else None


def manifest_of(folder: Path) -> Path | None:
    return child_named(folder, "SKILL.md")


def is_hidden(path: Path) -> bool:
    """Whether `path` is private, or is evaluator material of a skill."""
    return is_private(path) or (path.name.lower() in EVALUATOR_NAMES and manifest_of(path.parent) is not None)


def read_skill(folder: Path, root: Path, installed_as: str | None = None) -> Skill:
    """Read as leniently as agents do. What they may stumble on is noted, and the skill is measured as it is."""
    folder = confine(folder, root)
    manifest = manifest_of(folder)
    if manifest is None:
        raise InputError(f"{folder}: has no SKILL.md")
    text = read_text(confine(manifest, root), MAX_MANIFEST_BYTES)
    if not text.strip():
        raise InputError(f"{manifest}: is empty")
    written, fault, _ = front_matter(text)
    fields = {key: value for key, value in written.items() if isinstance(value, str)}
    notes = [f"{fault}; some agents skip such a skill"] if fault else []
    name = fields.get("name", "").strip()
    if not SAFE_NAME.fullmatch(name):
        notes.append("SKILL.md has no usable name, so its folder's stands in")
        name = as_name(folder.name)
    if not (description := fields.get("description", "").strip()):
        notes.append("SKILL.md has no description, which agents choose skills by")
    own_outputs: dict[str, Path] = {}
    broken_links: list[str] = []
    files = read_tree(folder, root, is_hidden, own_outputs, broken_links=broken_links)
    notes += broken_links_note(broken_links)
    # Where letter case does not matter, only the listing shows how the name is spelled.
    spelled = min((path for path in files if path.lower() == "skill.md"), default=manifest.name)
    files["SKILL.md"] = files.pop(spelled)
    if spelled != MANIFEST:
        notes.append(f"{spelled} is measured under that name, by which no agent finds a skill on Linux: use SKILL.md")
    notes += [
        f"SKILL.md names {path}, but skilltrial wrote that file, so the agent does not get it"
        for path, real in own_outputs.items()
        if real.is_file() and mentions(files["SKILL.md"].data, path)
    ]
    tests, answer_key = find_evaluator_files(files, name, hidden_datasets(folder, root))
    skill = Skill(name, description, Tree(files), notes, own_outputs, {}, answer_key).without_evaluator_files(tests)
    return replace(
        skill,
        own_folder=None if installed_as == name else installed_as,
        manifest_name=spelled,
        references=find_references(folder, root, installed_as or name, skill.tree.files, answer_key),
        manual_in=_manual_in(fields, files),
    )


def broken_links_note(links: list[str]) -> list[str]:
    note = f"links that lead to nothing or in a circle are left out: {first_of(links, LINKS_NAMED)}"
    return [note] if links else []


def _manual_in(fields: dict[str, str], files: dict[str, File]) -> tuple[str, ...]:
    """Only Claude Code and pi heed the field, but it tells how the skill's users call it in any agent."""
    if fields.get("disable-model-invocation", "").strip().lower() in ("true", "yes"):
        return tuple(name for name, agent in AGENTS.items() if agent.invocation_sign)
    codex_settings = files.get("agents/openai.yaml")
    return ("codex",) if codex_settings and MANUAL_IN_CODEX.search(codex_settings.data) else ()


def as_name(folder_name: str) -> str:
    return re.sub(r"[^\w-]+", "-", folder_name, flags=re.ASCII).strip("-")[:64] or "skill"


def hidden_datasets(folder: Path, root: Path) -> Iterator[bytes]:
    """What evals/ and its like hold of cases. Whoever reads one as a dataset reports what is wrong with it."""
    places = [path for path in folder.iterdir() if path.name.lower() in EVALUATOR_NAMES]
    for path in (path for place in places for path in (place.glob("*.*") if place.is_dir() else [place])):
        with contextlib.suppress(InputError):
            data = read_file(confine(path, root), MAX_BYTES).data
            if shape_of(path.name, data) is Shape.CASES:
                yield data


def front_matter(text: str) -> FrontMatter:
    match = FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARACTERS])
    if not match:
        return FrontMatter({}, "SKILL.md does not open with front matter between two '---' lines", 0)
    fields, fault = _fields(match[1])
    return FrontMatter(fields, fault, match.end())


@functools.lru_cache(maxsize=1024)
def _fields(written: str) -> tuple[dict[str, object], str | None]:
    try:
        fields, cause = _parsed(written), "it holds no keys"
    except (yaml.YAMLError, RecursionError) as error:
        fields, cause = None, parser_message(error, lines_before=1)
    if isinstance(fields, dict):
        return {
            _with_surrogates_joined(key).lower(): _with_surrogates_joined(v) if isinstance(v, str) else v
            for key, v in fields.items()
        }, None
    # The usual cause is an unquoted colon in the description. So each top-level line, with its indented ones, is text.
    lines = re.findall(r"^([\w-]+):[^\S\n]*(?:[|>][+-]?$)?(.*(?:\n[ \t]+.*)*)", written, re.MULTILINE)
    texts: dict[str, object] = {key.lower(): " ".join(value.split()).strip("\"'") for key, value in lines}
    unseen = "; a no-break space follows a colon" if ":\N{NO-BREAK SPACE}" in written else ""
    return texts, f"the front matter of SKILL.md is not valid YAML ({cause}{unseen})"


def _parsed(written: str) -> object:
    """libyaml is ten times as fast. But deep nesting would overflow its stack, and it differs on tabs and escapes."""
    if len(written) < MAX_CHARACTERS_FOR_LIBYAML and "\t" not in written:
        with contextlib.suppress(yaml.YAMLError):
            return yaml.load(written, yaml.CBaseLoader)
    return yaml.load(written, yaml.BaseLoader)


def _with_surrogates_joined(text: str) -> str:
    """Join the two halves in which JSON writers escape an emoji. YAML leaves them apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
