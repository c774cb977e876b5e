"""Checks on a user's fixed test set."""

from dataclasses import replace

import numpy as np

from hyperstrip.data.dataset import Data
from hyperstrip.errors import InputError
from hyperstrip.text import counted, listed, quoted

UNSEEN_SHARE = 0.1  # more than a rare class accounts for


def without_test_copies(data: Data) -> Data:
    """Leave out the training rows that repeat a test row or share its group."""
    if data.test is None:
        return data
    is_test = np.zeros(len(data.y), bool)
    is_test[data.test] = True
    kept = is_test | ~np.isin(data.copies, data.copies[is_test])
    if data.groups is not None:
        kept &= is_test | ~np.isin(data.groups, data.groups[is_test])
    if kept.all():
        return data
    noun = "row" if data.is_table else "image"
    why = "with a copy" + ("" if data.groups is None else " or a group") + " in the test set"
    if kept.sum() == is_test.sum():
        fix = ", or none" if data.groups is None else ", or --no-group"
        raise InputError(f"Found only training {noun}s {why}. Give other test data{fix}.")
    return replace(
        data,
        x=data.x[kept],
        y=data.y[kept],
        test=np.flatnonzero(is_test[kept]),
        groups=None if data.groups is None else data.groups[kept],
        time=None if data.time is None else data.time[kept],
        notes=(*data.notes, f"Left out {counted((~kept).sum(), f'training {noun}')} {why}"),
    )


def with_classes_checked(data: Data) -> Data:
    """A class that only the test set has can never be predicted."""
    if data.test is None or not data.classes:
        return data
    tested = data.y[data.test]
    unseen = tested[~np.isin(tested, np.delete(data.y, data.test))]
    if not len(unseen):
        return data
    names = listed([quoted(data.classes[number]) for number in np.unique(unseen)], most=3)
    found = f"{counted(len(unseen), 'test row')} with a class that training lacks: {names}"
    if len(unseen) > UNSEEN_SHARE * len(tested):
        raise InputError(f"Found {found}. Use the same labels in both.")
    return replace(data, notes=(*data.notes, found))
