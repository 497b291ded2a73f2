"""What only a store can raise."""

from skilltrial.errors import Blocked


class StoreFull(Blocked):
    def __init__(self, place: str) -> None:
        super().__init__(f"the store {place} is full: give it more room, or free some with `skilltrial prune`")
