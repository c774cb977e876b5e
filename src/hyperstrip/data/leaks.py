"""Keeping a user's fixed test set out of training."""

from dataclasses import replace

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.data.wording import counted
from hyperstrip.errors import InputError


def without_test_copies(data: Data) -> Data:
    """Leave out the training rows that repeat a test row or share its group."""
    if data.test is None:
        return data
    is_test = np.zeros(len(data.y), bool)
    is_test[data.test] = True
    kept = is_test | ~np.isin(data.units, data.units[is_test])
    if kept.all():
        return data
    noun = "row" if data.is_table else "image"
    why = "with a copy" + ("" if data.groups is None else " or a group") + " in the test set"
    if kept.sum() == is_test.sum():
        raise InputError(f"Found only training {noun}s {why}. Give other test data, or none.")
    return replace(
        data,
        x=data.x[kept],
        y=data.y[kept],
        test=np.flatnonzero(is_test[kept]),
        groups=None if data.groups is None else data.groups[kept],
        notes=(*data.notes, f"Left out {counted((~kept).sum(), f'training {noun}')} {why}"),
    )
