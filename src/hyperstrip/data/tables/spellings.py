"""The ways in which people write numbers, dates and missing values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV"]
MISSING = ["", "?", "NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", "\\N"]
MISSING += SHEET_ERRORS
MISSING_CELLS = pa.array(MISSING)
# Among text these can be real labels.
NO_VALUE = r"(?i)^(none|nil|null|missing|unknown|nan|n\.?a\.?|n/a|[-–—.]+|[-+]?(inf|infinity|∞))$"

BOUND = r"^(?:[<>]=?|[≤≥]) ?"
NUMBER = (
    rf"(?:{BOUND}|^)"
    r"(?P<before>[-+(]? ?(?:(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY) ?)?[-+(]?)"
    r"(?P<digits>\d(?:[\d.,' ]*\d)?\.?|[.,]\d+)(?P<exponent>(?:[eE][-+]?\d+)?)(?P<minus>-?)"
    r" ?\)? ?(?P<unit>(?:[%°\pL\p{Sc}][\pL\p{Sc}/°.]*[23]?)?)\)?$"
)
DIGITS = {
    ".": r"^(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?$",
    ",": r"^(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?$",
}
CLOCK = r"^(?P<h>\d{1,3}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[AaPp])[Mm])?$"
DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)\b"
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = rf"({'|'.join(MONTHS)})[a-z]*"
DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d-\d\d$|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)\b"
    rf"|([a-z]+,? )?(\d\d?[-. ]+{MONTH}[-., ]+\d{{2,4}}|{MONTH}\.? (\d\d?[a-z]*,? )?\d{{4}}))"
)
SHEET_EPOCH = np.datetime64("1899-12-30")  # so a date equals its serial number in a spreadsheet


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(texts, pattern).fill_null(False))


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def as_strings(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Arrow cannot spell lists, records or raw bytes
        texts = [None if cell is None else str(cell) for cell in cells.to_pylist()]
        return pa.chunked_array([texts], pa.string())


def looks_like_value(text: str) -> bool:
    """A number or a date, as opposed to a name."""
    return bool(re.match(r"[<>≤≥]?=? ?[-+(−]?[$€£¥]? ?[-+]?[.,]?\d", text) or re.match(DATE, text))


def plain_numbers(cells: pa.ChunkedArray, mark: str) -> np.ndarray | None:
    """The quick way, for a column that holds nothing but bare numbers and missing cells."""
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    missing = pc.is_in(cells, MISSING_CELLS)
    if pc.any(missing).as_py():
        cells = pc.if_else(missing, None, cells)
    try:
        cells[:100].cast(pa.float64())  # a cast that fails is slow, so fail on a few
        return to_numpy(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


class Numerals:
    """Texts taken apart into sign, digits and unit."""

    def __init__(self, texts: pa.Array) -> None:
        texts = pc.replace_substring(pc.replace_substring(texts, "−", "-"), "\u2019", "'")
        self._parts = pc.extract_regex(texts, NUMBER)
        digits = pc.struct_field(self._parts, "digits")
        self.fits = {mark: matches(digits, pattern) for mark, pattern in DIGITS.items()}
        self.is_number = self.fits["."] | self.fits[","]
        self.ambiguous = matches(digits, r"^[1-9]\d{0,2}[.,]\d{3}$") & self._lacks("exponent")

    def only(self, mark: str) -> np.ndarray:
        """Which texts are numbers with this decimal mark and not with the other."""
        return self.fits[mark] & ~self.fits["," if mark == "." else "."]

    def units(self) -> np.ndarray:
        """A currency before or after the digits counts too, and "years" is "year"."""
        currency = pc.utf8_trim(self._part("before"), "-+( ")
        unit = pc.replace_substring_regex(self._part("unit"), r"(\pL\pL)s$", r"\1")
        return to_numpy(pc.binary_join_element_wise(currency, unit, ""))

    def values(self, mark: str) -> np.ndarray:
        """NaN for what is no number. `mark` settles the texts that fit both marks."""
        digits = self._part("digits")
        has_comma = self.fits[","] & ~self._lacks("exponent") & matches(digits, ",")
        with_comma = has_comma | (
            self.only(",") if mark == "." else self.fits[","] & self._lacks("exponent")
        )
        plain = pc.if_else(
            with_comma,
            pc.replace_substring(pc.replace_substring_regex(digits, "[.' ]", ""), ",", "."),
            pc.replace_substring_regex(digits, "[,' ]", ""),
        )
        plain = pc.binary_join_element_wise(plain, self._part("exponent"), "")
        values = to_numpy(pc.if_else(self.is_number, plain, None).cast(pa.float64()))
        negative = matches(self._part("before"), r"[-(]") | ~self._lacks("minus")
        percent = to_numpy(pc.equal(self._part("unit"), "%"))
        return np.where(negative, -values, values) / np.where(percent, 100, 1)

    def _part(self, name: str) -> pa.Array:
        return pc.struct_field(self._parts, name).fill_null("")

    def _lacks(self, name: str) -> np.ndarray:
        return to_numpy(pc.equal(self._part(name), ""))


def clock_seconds(texts: pa.Array) -> np.ndarray:
    """Times of day and durations such as 9:30 pm and 01:02:03; NaN for anything else."""
    parts = pc.extract_regex(texts, CLOCK)
    hours, minutes, seconds = (captured(parts, name) for name in "hms")
    half = pc.struct_field(parts, "half")
    hours = np.where(matches(half, "."), hours % 12 + 12 * matches(half, "[Pp]"), hours)
    return hours * 3600 + minutes * 60 + np.nan_to_num(seconds)


def captured(parts: pa.Array, name: str) -> np.ndarray:
    digits = pc.struct_field(parts, name)
    return to_numpy(pc.if_else(pc.equal(digits, ""), None, digits).cast(pa.float64()))


def date_days(texts: pa.Array, day_first: bool) -> np.ndarray:
    """Dates as days, in UTC where they name a zone; NaN for anything else."""
    import pandas as pd

    day, month = (r"\1", r"\2") if day_first else (r"\2", r"\1")
    texts = pc.if_else(matches(texts, DATE), texts, None)
    for year, order in ((r"\d{4}", rf"\3-{month}-{day}"), (r"\d\d", rf"{month}/{day}/\3")):
        texts = pc.replace_substring_regex(texts, rf"^(\d\d?)[-/.](\d\d?)[-/.]({year})\b", order)
    spelled = to_numpy(texts)
    days = np.full(len(texts), np.nan)
    for style in ("ISO8601", "mixed"):  # the first is a hundred times as fast
        left = np.isnan(days)
        dates = pd.to_datetime(spelled[left], format=style, errors="coerce", utc=True)
        days[left] = as_days(dates.tz_localize(None).to_numpy())
    return days


def as_days(moments: np.ndarray) -> np.ndarray:
    return (moments.astype("datetime64[us]") - SHEET_EPOCH) / np.timedelta64(1, "D")
