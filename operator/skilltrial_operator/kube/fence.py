"""Keeps an operator that was frozen or cut off from acting beside its successor."""

import time

from skilltrial.errors import Unavailable


class Fence:
    def __init__(self) -> None:
        self._closes_at = 0.0

    def open_until(self, moment: float) -> None:
        self._closes_at = moment

    @property
    def is_open(self) -> bool:
        return time.monotonic() < self._closes_at

    def require_open(self) -> None:
        if not self.is_open:
            raise Unavailable("the operator cannot renew its Lease")
