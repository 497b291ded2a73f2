"""Tables and notes in the terminal. Text from skills and agents is shown as text, never as markup or escapes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from skilltrial.util.wording import counted, first_of
from skilltrial_cli.output.terminal import indented, one_line

VERDICT_STYLES = {"helps": "bold green", "harms": "bold red", "inconclusive": "yellow"}
VERDICT_STYLES |= {"sound": "bold green", "unsound": "bold red", "undecided": "yellow"}
AGENT_CHARACTERS = 24
MAX_REPEATS = 3  # A note that more skills have is shown once.
MAX_NAMED, NAMED_OF_MANY = 12, 3


class Section(NamedTuple):
    """What is said of one result below its table."""

    name: str
    heading: str
    details: Sequence[str]
    notes: Sequence[str]  # Those that many names have are given once for all.


def table_of(names: Iterable[str], numbers: Iterable[str]) -> Table:
    columns = [Column(name, no_wrap=True) for name in names]
    columns += [Column(name, justify="right", no_wrap=True) for name in numbers]
    return Table(*columns)


def show(table: Table, lines: Iterable[str]) -> None:
    # A narrow terminal may wrap a row, but never cuts a figure.
    Console(highlight=False).print(Text("\n").join(_rows(table)), soft_wrap=True)
    click.echo("".join(f"\n{one_line(line)}" for line in lines))


def _rows(table: Table) -> Iterator[Text]:
    """Rich's own layout takes a millisecond for each row, which is seconds for a catalog."""
    header, *rows = (Text("  ").join(cells) for cells in zip(*map(_aligned, table.columns), strict=True))
    header.stylize("bold")
    header.rstrip()
    yield from (header, Text("─" * header.cell_len))
    for row, text in zip(table.rows, rows, strict=True):
        text.rstrip()  # Spaces at its end could make it wrap.
        yield text
        if row.end_section:
            yield Text()


def _aligned(column: Column) -> list[Text]:
    cells = [cell.copy() if isinstance(cell, Text) else Text(str(cell)) for cell in (column.header, *column.cells)]
    width = max(cell.cell_len for cell in cells)
    for cell in cells:
        (cell.pad_left if column.justify == "right" else cell.pad_right)(width - cell.cell_len)
    return cells


def short(agent: str) -> str:
    return agent if len(agent) <= AGENT_CHARACTERS else f"{agent[: AGENT_CHARACTERS - 3]}..."


def plain(text: str) -> Text:
    return Text(one_line(text))


def common_notes(notes: Iterable[tuple[str, Sequence[str]]]) -> dict[str, list[str]]:
    """Of the notes of each name, those that many have, each with its names. The commonest comes first."""
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    for name, own in notes:
        for note in own:
            owners[note][name] = None
    by_count = sorted(owners.items(), key=lambda entry: -len(entry[1]))
    return {note: list(names) for note, names in by_count if len(names) > MAX_REPEATS}


def section_lines(sections: Sequence[Section], noun: str) -> Iterator[str]:
    common = common_notes((section.name, section.notes) for section in sections)
    yield from common_lines(common, noun)
    for section in sections:
        if own := [*section.details, *(note for note in section.notes if note not in common)]:
            yield from ("", f"{section.heading}:", *(line for note in own for line in indented(note)))


def common_lines(common: dict[str, list[str]], noun: str) -> Iterator[str]:
    for note, names in common.items():
        named = first_of(names, MAX_NAMED if len(names) <= MAX_NAMED else NAMED_OF_MANY)
        yield from ("", f"{counted(len(names), noun)} ({named}):", *indented(note))
