"""Which passages say the same, and which skills are worth comparing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skilltrial.overlap.embedding import Vectors

ROWS_AT_ONCE = 512
PARAPHRASE_MARGIN, MIN_LEAD = 0.2, 0.25
ROUNDING = 1e-3  # Vectors are kept at half precision, so equal texts may fall just short of 1.


class Match(NamedTuple):
    row: int
    column: int
    similarity: float


def nearest(rows: Vectors, columns: Vectors, count: int, skips_own: bool) -> Iterator[list[Match]]:
    """For each row, its nearest columns in order. With `skips_own`, the rows are also the first columns."""
    count = min(count, len(columns) - 1 if skips_own else len(columns))
    if count <= 0:
        return
    for start in range(0, len(rows), ROWS_AT_ONCE):
        similarities = rows[start : start + ROWS_AT_ONCE] @ columns.T
        if skips_own:
            np.fill_diagonal(similarities[:, start:], -np.inf)
        best = np.argpartition(-similarities, count - 1, axis=1)[:, :count]
        values = np.take_along_axis(similarities, best, axis=1)
        for row, pairs in enumerate(map(zip, values.tolist(), best.tolist()), start):
            yield [Match(row, column, value) for value, column in sorted(pairs, reverse=True)]


def same_passages(rows: Vectors, columns: Vectors, threshold: float) -> Iterator[Match]:
    """Each row's best match, if it is alike enough.

    A paraphrase may be no more alike than two remarks on one topic, but it stands out: so somewhat less will do
    where the next best match is far behind.
    """
    for best, *others in nearest(rows, columns, 2, skips_own=rows is columns):
        lead = best.similarity - (others[0].similarity if others else threshold)
        is_paraphrase = best.similarity >= threshold - PARAPHRASE_MARGIN and lead >= MIN_LEAD
        if best.similarity >= threshold - ROUNDING or is_paraphrase:
            yield best
