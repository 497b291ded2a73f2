"""Finds which of many texts occur in some data, in a time that hardly depends on how many they are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

FEW_TEXTS = 16  # Up to so many, it is faster to seek each by itself.
MAX_INDEXED_BYTES = 80


class TextSearch:
    """It looks up short pieces of the data at a fixed stride. Wherever a text lies, its start covers one such piece."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self._texts = frozenset(texts)
        self._texts_by_piece: dict[bytes, list[bytes]] = defaultdict(list)
        indexed = min([MAX_INDEXED_BYTES, *map(len, self._texts)])
        self._piece_bytes = indexed - indexed // 3
        self._stride = indexed - self._piece_bytes + 1
        for text in self._texts if len(self._texts) > FEW_TEXTS and indexed else ():
            for start in range(self._stride):
                self._texts_by_piece[text[start : start + self._piece_bytes]].append(text)

    def found_in(self, data: bytes) -> Iterator[bytes]:
        return (text for text in self._candidates(data) if text in data)

    def _candidates(self, data: bytes) -> Iterable[bytes]:
        if not self._texts_by_piece:
            return self._texts
        size = self._piece_bytes
        pieces = (data[start : start + size] for start in range(0, len(data), self._stride))
        return {text for piece in self._texts_by_piece.keys() & pieces for text in self._texts_by_piece[piece]}
