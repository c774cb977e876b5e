"""How much data is taken. It all has to fit in memory, and again on the device."""

from hyperstrip.errors import InputError

FILE_BYTES = 2_000_000_000
WORKBOOK_BYTES = 1_000_000_000  # unzipped
ARRAY_BYTES = 4_000_000_000
COLUMNS = 25_000
CLASSES = 1_000


def check_limit(amount: int, limit: int, what: str, fix: str) -> None:
    if amount > limit:
        raise InputError(f"Found {amount:,} {what}; the limit is {limit:,}. {fix}.")


def check_columns(count: int) -> None:
    check_limit(count, COLUMNS, "columns", "Keep fewer")
