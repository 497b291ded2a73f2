"""What Word, Excel and PowerPoint files have in common: a zip file of XML parts and pictures."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

from lxml import etree

from skilltrial.documents.archives import EXPANDS_TOO_FAR, open_zip
from skilltrial.documents.content import MAX_EXPANDED_BYTES, Content, Damaged, TooLarge, annotated
from skilltrial.documents.pictures import add_embedded

PARSER = etree.XMLParser(resolve_entities=False, no_network=True)
# These only help an editor, and would make equal documents look different.
UNSEEN_PROPERTIES = frozenset({"lang", "noProof", "dirty", "err", "extLst", "bCs", "iCs", "szCs", "sectPr", "cnfStyle"})


@contextlib.contextmanager
def opened_package(data: bytes, content: Content) -> Iterator[zipfile.ZipFile]:
    """At the end, it adds the file's pictures."""
    with checked_package(data, content) as package:
        content.unshown = "how it looks when it is rendered"
        yield package
    for name in sorted(package.namelist()):
        if "/media/" in name and not name.endswith("/"):
            add_embedded(content, f"embedded {name.rpartition('/')[2]}", package.read(name))


@contextlib.contextmanager
def checked_package(data: bytes, content: Content) -> Iterator[zipfile.ZipFile]:
    """Refuses a file that expands too far, and tells a broken part from one that is too large."""
    package = open_zip(data)
    if sum(part.file_size for part in package.infolist()) > MAX_EXPANDED_BYTES:
        raise TooLarge(EXPANDS_TOO_FAR)
    if "[Content_Types].xml" not in package.namelist():
        raise Damaged("it is a zip file, but no Office document")
    content.is_laid_out = True
    try:
        yield package
    except (etree.XMLSyntaxError, ParseError, zipfile.BadZipFile, zlib.error) as error:
        if any(word in str(error).lower() for word in ("memory", "limit", "huge")):
            raise TooLarge("one of its parts is too large to be parsed") from error
        raise Damaged(f"one of its parts is broken: {error}") from error


def parts(package: zipfile.ZipFile, *prefixes: str) -> Iterator[Any]:
    """The root of each XML part whose name begins with one of the prefixes."""
    for name in sorted(package.namelist()):
        if name.startswith(prefixes) and name.endswith(".xml"):
            yield etree.fromstring(package.read(name), PARSER)


def name_of(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def properties(element: Any) -> str:
    """Formatting in the format's own terms, such as `b color=FF0000 spacing(after=120)`."""
    if element is None:
        return ""
    attributes = ((key.rpartition("}")[2], value) for key, value in element.attrib.items())
    shown = [f"{key}={value}" for key, value in attributes if key not in UNSEEN_PROPERTIES and "rsid" not in key]
    for child in element:
        if (name := name_of(child)) not in UNSEEN_PROPERTIES:
            inner = properties(child)
            is_one_value = inner.startswith("val=") and inner.count("=") == 1
            shown.append(name + inner.removeprefix("val") if is_one_value else f"{name}({inner})" if inner else name)
    return " ".join(shown)


def run_formats(runs: list[tuple[str, str]]) -> list[str]:
    """Notes on a paragraph's runs, each given as its text and its formatting."""
    runs = [(text, formatting) for text, formatting in runs if text.strip()]
    if len({formatting for _, formatting in runs}) == 1:
        return [runs[0][1]]
    return [f"{text[:40]!r}: {formatting}" for text, formatting in runs if formatting]


def add_chart(content: Content, chart: Any) -> None:
    kinds = [name_of(plot) for plot in chart.iterfind(".//{*}plotArea/*") if name_of(plot).endswith("Chart")]
    directions = [f"barDir={direction.get('val')}" for direction in chart.iter("{*}barDir")]
    legend = "legend" if chart.find(".//{*}legend") is not None else None
    content.note(annotated("[chart]", [*kinds, *directions, legend]))
    for title in chart.iter("{*}title"):
        words = "".join(text.text or "" for text in title.iter("{*}t", "{*}v"))
        content.add(words, annotated(words, [f"title of {name_of(title.getparent())}"]))
    for series in chart.iter("{*}ser"):
        for part in series.iterchildren("{*}tx", "{*}cat", "{*}val", "{*}xVal", "{*}yVal"):
            values = " | ".join(value.text or "" for value in part.iter("{*}v"))
            content.add(values, annotated(values, [f"series {name_of(part)}", part.findtext(".//{*}f")]))


def show_chart(content: Content, chart: Any) -> None:
    """A preview has a chart's figures as a table."""
    title = "".join(text.text or "" for text in chart.iterfind("{*}chart/{*}title//{*}t"))
    content.show("paragraph", f"[chart] {title}".strip())

    def values(series: Any, *names: str) -> list[str]:
        return [value.text or "" for part in series.iterchildren(*names) for value in part.iter("{*}v")]

    if series := list(chart.iter("{*}ser")):
        rows = [[" ".join(values(each, "{*}tx")), *values(each, "{*}val", "{*}yVal")] for each in series]
        content.show_table([["", *values(series[0], "{*}cat", "{*}xVal")], *rows])
