"""Kingfisher's scanner, which has the Betterleaks and Veles rules. Its online validation is never called."""

import functools
import threading

from kingfisher_sdk import DetectionPolicy, Rules, Scanner

from skilltrial.caching import cache_folder

_loading = threading.Lock()


def scanner() -> Scanner:
    """Loading takes longer than all else that one skill needs, so a caller may start it early, in a thread."""
    with _loading:
        return _load()


@functools.cache
def _load() -> Scanner:
    # A comment in a file silences nothing: a suppression needs a reason, and is shown.
    return Scanner(Rules(cache_dir=cache_folder() / "secret-rules"), policy=DetectionPolicy(inline_ignores=False))
