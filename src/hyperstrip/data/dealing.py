"""Deals rows into parts at random, so that blocks stay whole and each part keeps its shares."""

import numpy as np

from hyperstrip.data.dataset import Data, Split
from hyperstrip.errors import InputError

TRAIN, VAL, TEST = range(3)
LARGE, HUGE = 0.02, 0.1  # shares of the rows in one block
GOLDEN_RATIO = 0.6180339887


class Pool:
    """Large blocks are placed one by one. The small ones then fill what each class still lacks."""

    def __init__(self, data: Data, rows: np.ndarray) -> None:
        sizes = np.bincount(data.blocks[rows])
        self.rows, self._sizes = rows, sizes[sizes > 0]
        self._block = (sizes > 0).cumsum()[data.blocks[rows]] - 1  # numbered anew
        labels = data.y[rows] if data.classes else np.zeros(len(rows), np.int64)
        self._totals = np.bincount(labels)
        is_large = self._sizes > max(LARGE * len(rows), 1)
        self._large = {
            block: np.bincount(labels[self._block == block], minlength=len(self._totals))
            for block in np.flatnonzero(is_large)
        }
        self._strata = _strata(self._block, labels, np.flatnonzero(~is_large))

    def deal(self, rng: np.random.Generator, val: float, test: float) -> Split:
        """`val` and `test` are shares of the rows."""
        shares = np.array([1 - (val + test), val, test])
        parts = np.empty(len(self._sizes), np.int8)
        lacking = self._place_large(parts, np.outer(shares, self._totals), rng)
        for number, (label, stratum) in enumerate(self._strata.items()):
            blocks = rng.permutation(stratum)
            sizes, wanted = self._sizes[blocks], lacking[:, label] + 1e-9 * shares
            ends = sizes.cumsum()
            # Each stratum rounds its own way, so that many small ones add up to the shares.
            marks = ends - sizes * ((0.5 + number * GOLDEN_RATIO) % 1)
            cuts = marks.searchsorted(wanted.cumsum()[:2] / wanted.sum() * ends[-1])
            for part, dealt in enumerate(
                np.split(blocks, cuts.clip(min=int(wanted[TRAIN] > 1e-6)))
            ):
                parts[dealt] = part
        _fill_empty_parts(parts, np.flatnonzero(shares), rng)
        by_row = parts[self._block]
        return Split(*(self.rows[by_row == part] for part in (TRAIN, VAL, TEST)))

    def _place_large(
        self, parts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each goes where its classes are least filled. Returns what (part, class) still lacks."""
        held, blocks = np.zeros_like(wanted), rng.permutation(np.array(list(self._large), int))
        room = wanted.sum(axis=1)
        by_chance = self._sizes[blocks].sum() < room.sum() / 2  # the small ones can make up for it
        huge_first = np.argsort(-self._sizes[blocks].clip(HUGE * len(self.rows)), kind="stable")
        for block in blocks[huge_first]:
            counts = self._large[block]
            fits = np.flatnonzero((held + counts <= wanted).all(axis=1))
            if by_chance and len(fits):
                parts[block] = rng.choice(fits, p=room[fits] / room[fits].sum())
            else:
                parts[block] = ((held + counts / 2) / np.maximum(wanted, 1e-9) @ counts).argmin()
            held[parts[block]] += counts
        return np.maximum(wanted - held, 0)


def _strata(block_of: np.ndarray, labels: np.ndarray, blocks: np.ndarray) -> dict[int, np.ndarray]:
    """`blocks` by class. One that mixes classes counts for its rarest, which needs it most."""
    by_rarity = np.bincount(labels).argsort(kind="stable")
    stratum = np.full(block_of.max() + 1, len(by_rarity))
    np.minimum.at(stratum, block_of, by_rarity.argsort()[labels])
    order = blocks[
        stratum[blocks].astype(np.min_scalar_type(len(by_rarity))).argsort(kind="stable")
    ]
    strata = np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1)
    return {by_rarity[stratum[own[0]]]: own for own in strata if len(own)}


def _fill_empty_parts(parts: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> None:
    if len(parts) < len(wanted):
        raise InputError(
            f"The data has too few distinct rows or groups ({len(parts)}) for {len(wanted)} parts. "
            "Add rows, or group by a column with more values."
        )
    for part in wanted:
        if not (parts == part).any():
            parts[rng.choice(np.flatnonzero(parts == np.bincount(parts).argmax()))] = part
