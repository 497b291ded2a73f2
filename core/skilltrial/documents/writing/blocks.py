"""Markdown as the flat list of blocks that each kind of document lays out in its own way."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pyromark


@dataclass
class Block:
    kind: Literal["heading", "paragraph", "bullet", "number", "table", "break"]
    text: str = ""  # Emphasis and links are reduced to their words.
    level: int = 1  # This is a heading's rank, or the depth of a list's item.
    rows: list[list[str]] = field(default_factory=list)


def blocks_of(markdown: str) -> list[Block]:
    """Raises ValueError if there is none."""
    reader = _Reader()
    for event in pyromark.events(markdown, options=pyromark.Options.ENABLE_TABLES):
        reader.read(*_named(event))
    blocks = [block for block in reader.blocks if block.text.strip() or block.kind in ("table", "break")]
    if all(block.kind == "break" for block in blocks):
        raise ValueError("it is empty")
    for block in blocks:
        block.text = block.text.strip("\n")
    return blocks


class _Reader:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._are_numbered: list[bool] = []  # There is one for each list that is open.

    def read(self, event: str, value: Any) -> None:
        if event == "Start":
            self._start(*_named(value))
        elif event == "End" and _named(value)[0] == "List":
            self._are_numbered.pop()
        elif event == "Rule":
            self.blocks += [Block("break"), Block("paragraph")]
        elif event in ("SoftBreak", "HardBreak"):  # A model breaks a line where it means to, as in an address.
            self._add("\n")
        elif event in ("Text", "Code", "Html", "InlineHtml"):
            self._add(value)

    def _start(self, tag: str, value: Any) -> None:
        if tag == "Heading":
            self.blocks.append(Block("heading", level=int(value["level"][1])))
        elif tag == "List":
            self._are_numbered.append(value is not None)
        elif tag == "Item":
            self.blocks.append(Block("number" if self._are_numbered[-1] else "bullet", level=len(self._are_numbered)))
        elif tag == "Table":
            self.blocks.append(Block("table"))
        elif tag in ("TableHead", "TableRow"):
            self.blocks[-1].rows.append([])
        elif tag == "TableCell":
            self.blocks[-1].rows[-1].append("")
        elif tag in ("Paragraph", "CodeBlock", "HtmlBlock"):
            begins_item = self.blocks and self.blocks[-1].kind in ("bullet", "number") and not self.blocks[-1].text
            if not begins_item:
                self.blocks.append(Block("paragraph"))

    def _add(self, text: str) -> None:
        if (block := self.blocks[-1]).kind == "table":
            block.rows[-1][-1] += text
        else:
            block.text += text


def _named(variant: Any) -> tuple[str, Any]:
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))
