"""Times as cameras, programs and spreadsheets write them, to Unix seconds."""

import re
import warnings
from datetime import UTC, datetime

from geo.imagery.delimited import Table, parse_decimal

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?\d\d")
_DIGITS = re.compile(r"((?:19|20)\d\d)(\d\d)?(\d\d)?(?:_?(\d\d)(\d\d)?(\d\d)?)?")
_SPREADSHEET_DAYS = (32_874, 55_000)  # 1990 to 2050


def parse_timestamp(text: str) -> float | None:
    """Read ISO 8601, EXIF's `2024:05:01 08:00:00`, or `20240501_080000` cut short at will.

    A time with no zone counts as UTC, so results do not depend on the machine.
    """
    try:
        if digits := _DIGITS.fullmatch(text):
            year, month, day, hour, minute, second = (int(part) for part in digits.groups("0"))
            return _seconds(datetime(year, month or 1, day or 1, hour, minute, second))
        return _seconds(datetime.fromisoformat(text.replace(":", "-", 2 * (text[4:5] == ":"))))
    except ValueError:
        return None


def read_times(table: Table, column: str) -> list[float | None]:
    """One column's times. Whether the day or the month comes first is settled by all its rows."""
    dates = [date for row in table.rows if (date := _DAY_AND_MONTH.match(row.text(column)))]
    day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month_first = any(int(date[3]) > 12 for date in dates)
    numbers = [parse_decimal(row.text(column)) for row in table.rows]
    low, high = _SPREADSHEET_DAYS
    maybe_days = all(low < number < high for number in numbers if number is not None)
    times: list[float | None] = []
    for row, number in zip(table.rows, numbers, strict=True):
        text = row.text(column)
        if row.is_blank(column):
            times.append(None)
            continue
        if number is None:
            date = _DAY_AND_MONTH.match(text)
            if date and day_first == month_first and int(date[1]) != int(date[3]):
                raise row.error(column, "may put the day or the month first; write 2024-05-31")
            time = None if date else parse_timestamp(text)
            if time is None:
                time = _parse_free(text, day_first and bool(date))
        elif maybe_days:
            raise row.error(column, "may count days or seconds; format the column as dates")
        else:
            time = _parse_number(text, number)
        if time is None or not -6e9 < time < 1e10:
            raise row.error(column, "is not a time; write it like 2024-05-31 08:00:00")
        times.append(time)
    return times


def _parse_number(text: str, number: float) -> float:
    if len(text) in (8, 14) and text.isdigit() and (time := parse_timestamp(text)) is not None:
        return time
    while number > 1e11:  # Milliseconds, microseconds or nanoseconds.
        number /= 1000
    return number


def _parse_free(text: str, day_first: bool) -> float | None:
    from dateutil import parser

    try:
        with warnings.catch_warnings(action="ignore"):  # Of zone names, which name no offset.
            moment = parser.parse(text[:100], default=datetime(1970, 1, 1), dayfirst=day_first)
            return _seconds(moment)
    except ValueError, ArithmeticError:
        return None


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
