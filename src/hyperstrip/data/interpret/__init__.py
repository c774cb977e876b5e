"""What a table's cells mean: its header row, its decimal mark and its columns' types.

Libraries guess these silently and at times wrongly. Here each guess is either safe, or
reported, or refused with the option that settles it.
"""

from hyperstrip.data.interpret.body import find_body
from hyperstrip.data.interpret.columns import ColumnReader
from hyperstrip.data.interpret.labels import Column, categories

__all__ = ["Column", "ColumnReader", "categories", "find_body"]
