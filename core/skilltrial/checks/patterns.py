"""Many patterns over one text in one pass: Hyperscan names those that may match, and only they are run."""

import contextlib
import functools
import hashlib
import itertools
import threading
from collections.abc import Sequence

import hyperscan
import regex

from skilltrial.util.atomic_write import atomic_write
from skilltrial.util.cache import rules_folder

FLAGS = hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_SINGLEMATCH | hyperscan.HS_FLAG_PREFILTER
TIMEOUT_SECONDS, MAX_MATCHES = 5, 200


class PatternSet:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._database = _database([pattern.encode() for pattern in patterns])
        self._scratch = threading.Lock()

    def candidates(self, text: str) -> list[int]:
        """The indexes of the patterns that may match."""
        candidates: list[int] = []
        # In its UTF-8 mode, Hyperscan would compile these patterns for minutes.
        one_byte_each = text.encode("ascii", "replace")
        with self._scratch:
            self._database.scan(one_byte_each, match_event_handler=lambda index, *_: candidates.append(index))
        return sorted(candidates)

    def matches(self, index: int, text: str) -> list[regex.Match[str]]:
        """In any letter case. Raises TimeoutError if the pattern backtracks."""
        found = _compiled(self._patterns[index]).finditer(text, timeout=TIMEOUT_SECONDS)
        return list(itertools.islice(found, MAX_MATCHES))


@functools.cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE)


def _database(patterns: list[bytes]) -> hyperscan.Database:
    """The compiled patterns, which are cached. A cache that another processor or version made is made again."""
    path = rules_folder() / hashlib.sha256(b"\0".join([b"%d" % FLAGS, *patterns])).hexdigest()[:20]
    with contextlib.suppress(OSError, hyperscan.error):
        database = hyperscan.loadb(path.read_bytes(), hyperscan.HS_MODE_BLOCK)
        database.scratch = hyperscan.Scratch(database)
        return database
    database = hyperscan.Database()
    database.compile(expressions=patterns, ids=list(range(len(patterns))), flags=[FLAGS] * len(patterns))
    with contextlib.suppress(OSError), atomic_write(path) as partial:
        partial.write_bytes(hyperscan.dumpb(database))
    return database
