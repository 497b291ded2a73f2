"""The `spend` command."""

import asyncio
import sys
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any, cast, get_args

from pydantic.alias_generators import to_snake

from skilltrial.errors import InputError
from skilltrial.reports.tables import csv_of
from skilltrial.store import layout, open_store
from skilltrial.store.cluster.address import ALL_NAMESPACES
from skilltrial.store.ledger import periods
from skilltrial.store.ledger.bills import Bill, Dimension, read_bill, sum_of, tenants_of
from skilltrial.store.ledger.pages import SECONDS_IN_AN_HOUR, Amounts
from skilltrial.store.ledger.periods import Days
from skilltrial.util.wording import counted
from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.output.json_output import print_json
from skilltrial_cli.output.layout import plain, show, table_of
from skilltrial_local.cluster_places import store_location
from skilltrial_local.options import ClusterOptions

HEADINGS = {
    "calls": ("Calls", "{:,}"),
    "inputTokens": ("Tokens in", "{:,}"),
    "outputTokens": ("Tokens out", "{:,}"),
    "spentUsd": ("Spent", "${:,.4f}"),
    "unknownUsd": ("Unknown", "${:,.4f}"),
    "podHours": ("Pod hours", "{:,.2f}"),
    "gpuHours": ("GPU hours", "{:,.2f}"),
}
ONLY_IF_ANY = ("unknownUsd", "podHours", "gpuHours")


def spend_command(
    period: str | None,
    since: datetime | None,
    until: datetime | None,
    by: str,
    namespace: str | None,
    as_csv: bool,
    as_json: bool,
    **given: Any,
) -> int:
    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    days, dimensions = _days(period, since, until), _dimensions(by)
    options = ClusterOptions.of(**given)
    bill = asyncio.run(_read(store_location(options, options.store, namespace), namespace, days))
    if as_json:
        print_json(_document(bill, dimensions, days))
    elif as_csv:
        sys.stdout.write(_csv(bill, dimensions, days))
    else:
        _show(bill, dimensions, days)
    return EXIT_BLOCKED if bill.damaged else 0


def _days(period: str | None, since: datetime | None, until: datetime | None) -> Days:
    if since or until:
        if period:
            raise InputError("give --period, or --since and --until, not both")
        days = Days(since.date() if since else date.min, until.date() if until else date.max)
        if days.last < days.first:
            raise InputError(f"--until: {days.last} is before {days.first}")
        return days
    if period is None:
        return periods.current("month")
    try:
        return Days() if period == "all" else periods.named(period)
    except ValueError as error:
        raise InputError(f"--period: {period}: {error}") from error


def _dimensions(by: str) -> list[Dimension]:
    names = list(dict.fromkeys(name.strip() for name in by.split(",")))
    if unknown := [name for name in names if name not in get_args(Dimension)]:
        raise InputError(f"--by: {unknown[0]!r} is none of {', '.join(get_args(Dimension))}")
    return cast(list[Dimension], names)


async def _read(location: str, namespace: str | None, days: Days) -> Bill:
    if "://" not in location and not Path(location).expanduser().is_dir():
        raise InputError(f"--store: there is no store at {location}")
    store = await open_store(location, only_reads=True)
    tenants = await tenants_of(store)
    return await read_bill(store, [tenant for tenant in tenants if namespace in (None, ALL_NAMESPACES, tenant)], days)


def _figures(amounts: Amounts) -> dict[str, float]:
    figures = amounts.model_dump(exclude={"pod_seconds", "gpu_seconds"})
    figures["podHours"] = amounts.pod_seconds / SECONDS_IN_AN_HOUR
    figures["gpuHours"] = amounts.gpu_seconds / SECONDS_IN_AN_HOUR
    return {name: round(amount, 10) for name, amount in figures.items()}


def _ends(days: Days) -> dict[str, str | None]:
    ends = {"since": days.first, "until": days.last}
    return {name: None if day in (date.min, date.max) else day.isoformat() for name, day in ends.items()}


def _document(bill: Bill, by: list[Dimension], days: Days) -> dict[str, object]:
    rows = [{**dict(zip(by, labels, strict=True)), **_figures(sums)} for labels, sums in bill.sums(by).items()]
    total, reserved = _figures(sum_of(bill.lines)), round(sum(bill.reserved_usd.values()), 10)
    return {**_ends(days), "rows": rows, "total": total, "reservedUsd": reserved, "damaged": bill.damaged}


def _csv(bill: Bill, by: list[Dimension], days: Days) -> str:
    ends = _ends(days)
    figures = map(to_snake, _figures(Amounts()))
    rows = ((*ends.values(), *labels, *_figures(sums).values()) for labels, sums in bill.sums(by).items())
    return csv_of(",".join([*ends, *by, *figures]), rows)


def _show(bill: Bill, by: list[Dimension], days: Days) -> None:
    if len(by) > 1 and {line.namespace for line in bill.lines} <= {layout.LOCAL_TENANT}:
        by = [dimension for dimension in by if dimension != "namespace"]
    total = sum_of(bill.lines)
    shown = [name for name in HEADINGS if name not in ONLY_IF_ANY or _figures(total)[name]]
    table = table_of((dimension.capitalize() for dimension in by), (HEADINGS[name][0] for name in shown))
    for labels, sums in [*bill.sums(by).items(), (("Total", *[" "] * (len(by) - 1)), total)]:
        figures = _figures(sums)
        cells = (HEADINGS[name][1].format(figures[name]) for name in shown)
        table.add_row(*(plain(label or "-") for label in labels), *cells)
    show(table, _notes(bill, total, days))


def _notes(bill: Bill, total: Amounts, days: Days) -> Iterator[str]:
    since, until = _ends(days).values()
    yield f"From {since or 'the start'} to {until or 'now'}, in UTC."
    if reserved := sum(bill.reserved_usd.values()):
        yield f"${reserved:,.4f} more is reserved for calls under way."
    if total.unknown_usd:
        yield "Unknown is the most that may also have been billed, for calls whose end nobody saw."
    if total.unpriced_calls:
        yield f"{total.unpriced_calls:,} of the calls went to models without a price."
    if bill.damaged:
        yield f"The charges on {counted(len(bill.damaged), 'damaged page')} are missing: restore them from a backup."
