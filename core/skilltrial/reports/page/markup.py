"""Markdown as a tree of plain values, from which the page builds elements without ever parsing HTML."""

from collections.abc import Iterator
from typing import Any

# Each node is a text, or a list of a kind, a detail and the node's children: ["Heading", 2, "Totals"].
Markup = list[Any]

MAX_DEPTH = 24  # Deeper nodes give their children to their parent, so that no reader of the tree runs out of stack.
BREAKS = {"SoftBreak": "\n", "HardBreak": ["HardBreak", None], "Rule": ["Rule", None]}


def markdown(text: str) -> Markup:
    import pyromark  # The operator's environment lacks it, and its reports have no transcripts.

    extensions = pyromark.Options
    options = extensions.ENABLE_TABLES | extensions.ENABLE_STRIKETHROUGH | extensions.ENABLE_TASKLISTS
    root: Markup = []
    parents = [root]
    events: Iterator[Any] = pyromark.events(text, options=options)
    for event in events:
        kind, value = _named(event)
        if kind == "End":
            parents.pop()
        elif kind != "Start":
            parents[-1].append(_leaf(kind, value))
        elif len(parents) > MAX_DEPTH:
            parents.append(parents[-1])
        else:
            parents[-1].append(node := _branch(*_named(value)))
            parents.append(node)
    return root


def _named(variant: str | dict[str, Any]) -> tuple[str, Any]:
    """The parser gives a variant without data as its name, and any other as a dictionary of one entry."""
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


def _branch(kind: str, value: Any) -> Markup:
    match kind:
        case "Heading":
            return [kind, int(value["level"][1])]
        case "Link" | "Image":
            return [kind, value["dest_url"]]
        case "CodeBlock":
            return [kind, (_named(value)[1] or "").partition(" ")[0]]
        case "List" | "Table":  # The first number, or each column's alignment.
            return [kind, list(value) if isinstance(value, tuple) else value]
        case _:
            return [kind, None]


def _leaf(kind: str, value: Any) -> Any:
    """HTML within the Markdown is text like any other."""
    if kind == "Code":
        return [kind, None, value]
    if kind == "TaskListMarker":
        return "☑ " if value else "☐ "
    return BREAKS.get(kind, value)
