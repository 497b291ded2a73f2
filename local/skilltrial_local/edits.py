"""Notices that skills or their cases have been edited."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from skilltrial.suite.files import PRIVATE_NAMES
from skilltrial_local.discovery import LocalSource
from skilltrial_local.options import RunOptions

PAUSE_SECONDS = 0.05
IDLE_FACTOR = 9  # However many files there are, looking at them takes at most a tenth of the time.
SKIPPED = PRIVATE_NAMES | {"node_modules"}
EDITORS_SUFFIXES = ("~", ".swp", ".swx", ".tmp")
STANDARD_STREAMS = (1, 2)


class Edits:
    """It polls: a skill has few files, and no system's notifications reach every mounted folder."""

    def __init__(self, options: RunOptions) -> None:
        self._store = Path(options.store).expanduser().resolve()
        self._places = {path.resolve() for path in (*options.paths, *filter(None, [options.baseline]))}
        for skill in LocalSource(options.paths, options.datasets, options.store).skills():
            sources = skill.suite.case_sources | skill.suite.named_inputs if skill.suite else ()
            self._places |= {path.resolve() for path in sources}
        self._places = {place for place in self._places if self._places.isdisjoint(place.parents)}
        self._seen = self._snapshot()

    def wait(self) -> None:
        """Returns once something has changed since the last return, and the editor has finished writing."""
        previous = None
        while True:
            began, now = time.monotonic(), self._snapshot()
            if now != self._seen and now == previous:
                self._seen = now
                return
            previous = now
            time.sleep(max(PAUSE_SECONDS, IDLE_FACTOR * (time.monotonic() - began)))

    def _snapshot(self) -> dict[Path, tuple[int, int]]:
        """The command's own output may be written among the files, and is no edit."""
        streams = [os.fstat(descriptor) for descriptor in STANDARD_STREAMS]
        states = {}
        for path in self._files():
            with contextlib.suppress(OSError):  # An editor may have just replaced it.
                state = path.stat()
                if not any(os.path.samestat(state, stream) for stream in streams):
                    states[path] = state.st_mtime_ns, state.st_size
        return states

    def _files(self) -> Iterator[Path]:
        for place in self._places:
            if not place.is_dir():
                yield place
            for folder, folders, names in os.walk(place):
                folders[:] = [name for name in folders if name not in SKIPPED and Path(folder, name) != self._store]
                yield from (Path(folder, name) for name in names if not name.endswith(EDITORS_SUFFIXES))
