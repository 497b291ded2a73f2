"""A trial's work as a judge, or a person who rates it, is shown it: without the arm, and with every cut announced."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from skilltrial.documents.content import MAX_PICTURES, Content, Picture
from skilltrial.documents.conversion import Converter
from skilltrial.grading.actions import ANY_SKILLS_FOLDER
from skilltrial.grading.dialogue import Message, messages_before_answer
from skilltrial.grading.given import Given
from skilltrial.grading.products import ReadFile, is_asked_for, means_among, read_files
from skilltrial.grading.reasoning import without_reasoning
from skilltrial.grading.skill_reading import work_steps
from skilltrial.model.cases import Case
from skilltrial.model.records import AgentOutput

ANSWER_CHARACTERS = 60_000
FILES_CHARACTERS = 80_000
SECTION_CHARACTERS = 40_000  # The inputs have so many, and so have the actions and the conversation.
MIN_SECTION_CHARACTERS = 4_000
MAX_OUTLINE_CHARACTERS, SAMPLE_CHARACTERS = 40_000, 16_000
MAX_ITEMS = 200
CUT = re.compile(r"\[\d+ (?:characters|more) left out\]")
HELD_BACK = "[A program or scratch file that the agent wrote on the way to its other files. It is among the actions.]"


class BlindWork(NamedTuple):
    inputs: list[str]
    answer: str
    files: list[str]
    actions: list[str] | None  # It is None while they are held back.
    pictures: list[Picture]
    words: str = ""  # These are the documents' words without their formatting, which a quote may leave out.
    lacks_something: bool = False
    conversation: Sequence[Message] = ()  # These messages led up to the answer.

    @property
    def has_gaps(self) -> bool:
        """Whether a judge could be right that a check rests on something that is not shown."""
        actions = self.actions or []
        said = [message.text for message in self.conversation]
        is_cut = any(map(CUT.search, [*self.inputs, *said, self.answer, *self.files, *actions]))
        runs_unseen_script = any(map(ANY_SKILLS_FOLDER.search, actions))
        return self.lacks_something or bool(self.pictures) or is_cut or runs_unseen_script

    def without_pictures(self) -> "BlindWork":
        return self._replace(pictures=[], lacks_something=True)

    def halved(self) -> "BlindWork":
        """For a judge whose context is too small for all of it."""

        def half_of(items: list[str]) -> list[str]:
            return _fit(items, max(sum(map(len, items)) // 2, MIN_SECTION_CHARACTERS))

        (answer,), actions = half_of([self.answer]), self.actions and half_of(self.actions)
        said = _with_texts(self.conversation, half_of([message.text for message in self.conversation]))
        inputs, files = half_of(self.inputs), half_of(self.files)
        return self._replace(inputs=inputs, answer=answer, files=files, actions=actions, conversation=said)

    def holds(self, quote: str) -> bool:
        """Whether the quote is in the work. Case, spacing and punctuation may differ, and an ellipsis may skip.

        Some of its parts may come from the inputs or the user, but not all: what an agent was given is not its work.
        """
        replies = [text for speaker, text in self.conversation if speaker == "agent"]
        told = [text for speaker, text in self.conversation if speaker == "user"]
        text = "\n".join([*replies, self.answer, *(self.actions or ()), *self.files, self.words])
        if quote in text:
            return True
        parts = [letters for part in re.split(r"\.\.\.|…|\n", quote) if (letters := _letters(part))]
        work, inputs = _letters(text), _letters("\n".join([*self.inputs, *told]))
        return any(part in work for part in parts) and all(part in work or part in inputs for part in parts)


async def blind_work(converter: Converter, case: Case, report: AgentOutput, given: Given) -> BlindWork:
    """Raises ConverterFailed."""
    means = means_among(report, case)
    asked_first = sorted(report.files, key=lambda file: not is_asked_for(file, case))
    inputs = await read_files(converter, given.inputs)
    products = await read_files(converter, [file for file in asked_first if file.path not in means])
    pictures = _pictures_of([*products, *inputs])
    actions = [
        f"{step.call.function_name}: {json.dumps(step.call.arguments, ensure_ascii=False)}\n{step.output}"
        for step in work_steps(report, given.skill_lines)
    ]
    actions += [f"wrote {file.path}:\n{file.text or ''}" for file in report.files if file.path in means]
    # Scratch files must not crowd out those that the case names.
    asked = [_described(read, pictures) for read in products if is_asked_for(read.file, case)]
    others = [_described(read, pictures) for read in products[len(asked) :]]
    others += [f"{path}\n{HELD_BACK}" for path in sorted(means)]
    asked = _fit(asked, FILES_CHARACTERS - min(sum(map(len, others)), FILES_CHARACTERS // 4))
    contents = [read.content for read in (*inputs, *products)]
    messages = messages_before_answer(case, report)[-MAX_ITEMS:]
    return BlindWork(
        inputs=_fit([_described(read, pictures) for read in inputs], SECTION_CHARACTERS),
        answer=shorten(without_reasoning(report.answer, case), ANSWER_CHARACTERS),
        files=asked + _fit(others, max(FILES_CHARACTERS - sum(map(len, asked)), FILES_CHARACTERS // 8)),
        actions=_fit(actions, SECTION_CHARACTERS),
        pictures=pictures,
        words="\n".join(shorten(read.content.text, FILES_CHARACTERS) for read in products if read.content.is_laid_out),
        lacks_something=any(content.unread or content.unshown for content in contents),
        conversation=_with_texts(messages, _fit([message.text for message in messages], SECTION_CHARACTERS)),
    )


def _with_texts(messages: Sequence[Message], texts: list[str]) -> list[Message]:
    return [Message(message.speaker, text) for message, text in zip(messages, texts, strict=True)]


def _pictures_of(files: list[ReadFile]) -> list[Picture]:
    """The files take turns, so that a long document does not hide a chart."""
    each = [
        [Picture(_label(read, picture), picture.jpeg_base64) for picture in read.content.pictures] for read in files
    ]
    return list(filter(None, itertools.chain(*itertools.zip_longest(*each))))[:MAX_PICTURES]


def _label(read: ReadFile, picture: Picture) -> str:
    return f"{read.file.path}, {picture.label}"


def _described(read: ReadFile, shown: list[Picture]) -> str:
    content, labels = read.content, {picture.label for picture in shown}
    lines = [f"{read.file.path} ({read.file.size} bytes)"]
    for label in (_label(read, picture) for picture in content.pictures):
        lines.append(f"[Picture: {label}]" if label in labels else f"[Not shown: {label}]")
    notes = {"Damaged": content.damage, "Not read in full": content.unread, "Not shown": content.unshown}
    return "\n".join([*lines, *(f"[{kind}: {note}]" for kind, note in notes.items() if note), _outline(content)])


def _outline(content: Content) -> str:
    """Formatting can be many times as long as the words, and must not crowd them out of a well-made document."""
    outline = "\n".join(content.outline)
    if len(outline) <= max(MAX_OUTLINE_CHARACTERS, len(content.text) + SAMPLE_CHARACTERS):
        return outline
    return f"{shorten(outline, SAMPLE_CHARACTERS)}\n[All its words, without formatting]\n{content.text}"


def _letters(text: str) -> str:
    return re.sub(r"\\[nt]|[\W_]", "", text.casefold())


def _fit(items: list[str], room: int) -> list[str]:
    """Share a section's room among its items: short ones stay whole."""
    if len(items) > MAX_ITEMS:
        items = [*items[: MAX_ITEMS // 2], f"[{len(items) - MAX_ITEMS} more left out]", *items[-MAX_ITEMS // 2 :]]
    share = room
    for done, length in enumerate(sorted(map(len, items))):
        share = room // (len(items) - done)
        if length > share:
            break
        room -= length
    return [shorten(item, share) for item in items]


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"
