"""Links to files that the agent will not have. Addresses on the web are not followed."""

import html
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

import pyromark

from skilltrial.checks.subject import Subject
from skilltrial.model.findings import MAX_IN_A_FILE, Finding, excerpt, line_at

TARGET = re.compile(r'<(?:a href|img src)="([^"#?]*)')
NAMED_IN_CODE = re.compile(
    r"<code>(?:python3? |bash |sh |node )?(?:\./)?((?:scripts|references|assets)/[\w./-]+\.\w+)[< \n]"
)
NOT_A_FILE = re.compile(r"^(?:[a-z][a-z0-9+.-]*:|/|$)|[{}<>$*]|\.\.\.", re.IGNORECASE)


def installed_paths(subject: Subject) -> set[str]:
    """The whole path of each file and folder that is installed. The skills of one task may link to each other."""
    paths = {_whole_path(part, ".") for part in subject.parts}
    for part in subject.parts:
        folders = {name.rsplit("/", depth)[0] for name in part.files for depth in range(name.count("/") + 1)}
        paths.update(_whole_path(part, name) for name in folders)
    return paths


def _whole_path(subject: Subject, name: str) -> str:
    return posixpath.normpath(posixpath.join(subject.path, name))


def validate_links(subject: Subject, installed: set[str]) -> Iterator[Finding]:
    def is_present(path: str) -> bool:
        return _whole_path(subject, path) in installed

    for name, text in subject.documents.items():
        if name.startswith("assets/") or not ("](" in text or "]:" in text or name == "SKILL.md"):
            continue  # A template's links are meant for the place that it is copied to.
        page = pyromark.html(text)
        targets = [unquote(html.unescape(target)) for target in TARGET.findall(page)]
        if name == "SKILL.md":  # A path in code may belong to the user's project, unless the skill has that folder.
            targets += [path for path in NAMED_IN_CODE.findall(page) if is_present(path.partition("/")[0])]
        paths = {t: posixpath.normpath(posixpath.join(posixpath.dirname(name), t)) for t in targets}
        absent = [
            (target, path) for target, path in paths.items() if not is_present(path) and not NOT_A_FILE.search(target)
        ]
        for target, path in absent[:MAX_IN_A_FILE]:
            place = {"file": name, "line": _line_of(target, text)}
            if path.startswith("..") or path in subject.evaluator_files:
                message = f"{excerpt(target)} is not installed with the skill"
                remedy = "Copy what is needed into the skill, or link to its address on the web."
                yield Finding(rule="links/outside", severity="advice", message=message, remedy=remedy, **place)
            else:
                message, remedy = f"{excerpt(target)} does not exist", "Add the file or correct the path; case matters."
                yield Finding(rule="links/dead", severity="warning", message=message, remedy=remedy, points=5, **place)


def _line_of(target: str, text: str) -> int:
    for spelling in (f"]({target}", f"]({quote(target)}", target, quote(target)):
        if spelling in text:
            return line_at(text, text.index(spelling))
    return 1
