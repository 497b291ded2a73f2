"""Spans of days, in UTC."""

import calendar
import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from skilltrial.ports import PERIOD_NAMES, Period

ONE_DAY = timedelta(days=1)
PERIOD_NAME = re.compile(r"([0-9]{4})(?:-W([0-9]{2})|-([0-9]{2})(?:-([0-9]{2}))?)?")


class Days(NamedTuple):
    """Both ends are included."""

    first: date = date.min
    last: date = date.max

    def includes(self, day: date) -> bool:
        return self.first <= day <= self.last

    def widened(self) -> "Days":
        """With one more day at each end."""
        return Days(max(self.first, date.min + ONE_DAY) - ONE_DAY, min(self.last, date.max - ONE_DAY) + ONE_DAY)


def now() -> datetime:
    return datetime.now(UTC)


def current(period: Period) -> Days:
    return named(f"{now():{PERIOD_NAMES[period]}}")


def named(name: str) -> Days:
    """The days of 2027, 2027-01, 2027-W03 or 2027-01-18. Raises ValueError for any other name."""
    match = PERIOD_NAME.fullmatch(name)
    if match is None:
        raise ValueError("expected a year, month, week or day, such as 2027, 2027-01, 2027-W03 or 2027-01-18")
    year, week, month, day = (None if part is None else int(part) for part in match.groups())
    assert year is not None
    if week is not None:
        return Days(date.fromisocalendar(year, week, 1), date.fromisocalendar(year, week, 7))
    if month is None:
        return Days(date(year, 1, 1), date(year, 12, 31))
    if day is None:
        return Days(date(year, month, 1), date(year, month, calendar.monthrange(year, month)[1]))
    return Days(date(year, month, day), date(year, month, day))
