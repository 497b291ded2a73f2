"""Separates an answer from the reasoning that some models and servers leave in its text."""

import re

from skilltrial.model.cases import Case

# These are tokens of a model's own. They mark reasoning wherever they begin a line.
TOKENS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|channel>thought": "<channel|>",
}
# An answer may well hold these, as in a prompt that it was asked to write. They mark reasoning only at its start.
TAGS = {f"<{name}>": f"</{name}>" for name in ("thinking", "thought", "reasoning", "scratchpad")}
FINAL_CHANNEL = re.compile(r"\A(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>")
ANY_MARKER = re.compile("|".join(map(re.escape, [*TOKENS, *TOKENS.values(), *TAGS])))
FENCE = "```"


def without_reasoning(answer: str, case: Case) -> str:
    """A marker that the case itself names belongs to the format that it asks for, and stays."""
    asked = "\n".join(
        [*case.written_messages, case.reference or "", *(f"{c.text} {c.value}" for c in case.checks if not c.negated)]
    )
    return without_marked_reasoning(answer, asked)


def without_marked_reasoning(answer: str, asked: str = "") -> str:
    if not ANY_MARKER.search(answer):  # Most answers have none, and are spared the walk through their lines.
        return answer
    markers = {opening: closing for opening, closing in (TOKENS | TAGS).items() if opening not in asked}
    stripped = _without_blocks(_without_unopened_block(answer, markers), markers)
    return answer if stripped == answer else FINAL_CHANNEL.sub("", stripped.strip())


def _without_unopened_block(answer: str, markers: dict[str, str]) -> str:
    """Many chat templates open the block themselves, so that a reply holds only its end."""
    for opening in ("<think>", "<seed:think>"):
        before, closing, after = answer.partition(TOKENS[opening])
        is_quoted = before.count(FENCE) % 2 == 1 or before.endswith(("`", '"', "'"))
        if opening in markers and closing and opening not in before and not is_quoted:
            return after
    return answer


def _without_blocks(answer: str, markers: dict[str, str]) -> str:
    opening = re.compile(rf"[ \t]*+({'|'.join(map(re.escape, [FENCE, *markers]))})")
    kept, position, has_begun, is_fenced = [], 0, False, False
    while position < len(answer):
        found = opening.match(answer, position)
        marker = found[1] if found else None
        if marker in markers and not is_fenced and (marker in TOKENS or not has_begun):
            end = answer.find(markers[marker], position)
            if end < 0:  # The reply ended while the model was still reasoning.
                break
            position = end + len(markers[marker])
            continue
        is_fenced ^= marker == FENCE
        end = answer.find("\n", position) + 1 or len(answer)
        kept.append(answer[position:end])
        has_begun, position = has_begun or bool(kept[-1].strip()), end
    return "".join(kept)
