"""From what the user types to stored runs, for the commands that only read them."""

import re
from pathlib import Path

from skilltrial.errors import InputError
from skilltrial.interfaces import Store
from skilltrial.reports.selection import Finder, Plans, latest_of_each
from skilltrial.store import open_store
from skilltrial.suite.skills import distinct_skills, read_skill
from skilltrial_cli.options import Options

IN_A_STORE = re.compile(r"(s3://.+?)/(?:evaluations|reports|local/skills)/.+")


async def open_finder(options: Options) -> tuple[Store, Finder, str]:
    """A place that a status gives names its store too."""
    url = next((match[1] for name in options.runs if (match := IN_A_STORE.fullmatch(name))), options.store)
    store = await open_store(url, only_reads=True)
    return store, Finder(store, url), url


async def plans_named(finder: Finder, name: str, store: str) -> Plans:
    """A folder names the runs of its skills as they are now."""
    path = Path(name)
    if not path.exists() or path.resolve().is_relative_to(Path(store).resolve()):
        return await finder.named(name)
    plans, found, stale = await finder.everything(), [], []
    by_digest: dict[str, Plans] = {}
    for entry in plans:
        by_digest.setdefault(entry[1].skill.digest, []).append(entry)
    for folder, root in distinct_skills([path]):
        try:
            own = by_digest.get(read_skill(folder, root.resolve()).tree.digest, [])
        except InputError:
            own = []
        found += latest_of_each(own)
        stale += [] if own else [folder.resolve().name]
    if not found:
        raise InputError(
            f"{name}: has not been run as it is now; use `skilltrial run`, or see `skilltrial report --list`"
        )
    if stale:
        finder.caveats.append(f"{len(stale)} skills have not been run as they are now, such as {stale[0]}")
    return found
