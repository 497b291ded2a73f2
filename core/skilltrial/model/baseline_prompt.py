"""What the baseline is asked, when a case tells the agent to use the skill.

An agent that is told to use what it lacks looks for it, or gives up, and a skill that says nothing would then help.
So the direction is taken out where that leaves the task whole. Otherwise a last sentence sets it aside.

The result is part of the baseline's trial ids, so a change here runs the trials that it concerns again.
"""

import re

from skilltrial.model.cases import Case, PinnedSkill

WITHOUT_IT = "If this request refers to a skill, that one is not installed. Do the task as well as you can without it."
FLAGS = re.IGNORECASE | re.MULTILINE
MARK = "\ue000"  # It stands for the skill's name, so that the patterns are the same for every skill.
NAME = rf"""[`'"“„«「*]*+[/$@]?{MARK}[`'"”“»」*]*+"""
SKILL_WORD = r"(?:(?:agent )?skill(?![a-z])|habilidad(?:e)?|compétence|fähigkeit|abilità|навык\w*|技能|スキル|스킬)"
ARTICLE = r"(?:the|your|my|our|an?|la|el|le|il|o|den|die|das)"
VERB = (
    r"(?:us(?:e|ing|a|ando)|invoke|load|apply|follow(?:ing)?|activate|consult|run|utili[sz]\w+|(?:be)?nutze|verwende"
    r"|используй(?:те)?|используя)"
)
NAMED_SKILL = rf"(?:{NAME}[ -]?{SKILL_WORD}|{SKILL_WORD}:? ?(?:named |called )?{NAME})"
COMMAND = rf"`?(?<![\w/.])[/$]{MARK}`?(?![/\w]|\.\w)"
THE_SKILL = rf"(?:(?:{ARTICLE} )?{NAMED_SKILL}|{COMMAND})"
SENTENCE_START = r"(?:^|(?<=[.!?:] )|(?<=[。\uff01\uff1f]))"
POLITELY = r"(?:please,? |por favor,? |bitte |(?:can|could) you |I (?:want|need|would like)(?: you)? to )?"
TO_HELP = r"(?: (?:to help(?: me)?|to answer(?: this)?|for this(?: task)?)(?=[.:]))?"
THEN = r"(?:[.:,!](?:\s+|\Z)|\s*\n|\Z| (?:to|and|para|pour) )"
DIRECTIONS = (
    rf"{SENTENCE_START}{POLITELY}(?:{VERB}|with) {THE_SKILL}{TO_HELP}{THEN}",
    rf"{SENTENCE_START}请?(?:使用|调用|用) ?{NAMED_SKILL}[来\uff0c,。\uff1a: ]*",
    rf"{SENTENCE_START}{NAMED_SKILL} ?(?:を(?:使って|使用して)(?!くだ)|을 사용(?:해서|하여))[、, ]*",
    rf",? (?:(?:by )?using|with|via) {THE_SKILL}(?=[.?!](?:\s|\Z)|\Z)",
    rf"\A\s*{COMMAND}:?\s+",
)
USE_OF_NAME = rf"\b{VERB} {NAME}"
MENTIONS = (
    rf"{NAMED_SKILL}|{COMMAND}|skills?/{MARK}|{MARK}.{{0,12}}{SKILL_WORD}|{SKILL_WORD}.{{0,12}}{MARK}"
    rf"|\b(?:{VERB}|read(?:ing)?)(?: only)? (?:the|this|that|your) skills?\b(?! (?:level|set|gap|matrix|name))"
)


def baseline_prompt(case: Case, skill: PinnedSkill, installed: PinnedSkill | None) -> str | None:
    """The prompt for the arm that has `installed` instead of the skill, if it differs from the case's own."""
    prompt = _message_without(skill, case.prompt, installed, is_explicit=case.bucket == "explicit")
    return None if prompt == case.prompt else prompt


def baseline_turns(case: Case, skill: PinnedSkill, installed: PinnedSkill | None) -> list[str] | None:
    """The same for the case's follow-up turns."""
    turns = [_message_without(skill, turn, installed, is_explicit=False) for turn in case.turns]
    return None if turns == case.turns else turns


def _message_without(skill: PinnedSkill, message: str, installed: PinnedSkill | None, is_explicit: bool) -> str:
    for name in skill.names:
        if not message.endswith(WITHOUT_IT):
            message = _prompt_without(name, message, installed, is_explicit)
    return message


def _prompt_without(name: str, prompt: str, installed: PinnedSkill | None, is_explicit: bool) -> str:
    if installed and name in installed.names:
        return prompt
    text = prompt.lower()
    may_be_named = all(word in text for word in _words(name.lower()))
    if "skill" not in text and not may_be_named:
        return prompt
    marked = _MarkedPrompt(prompt, name if may_be_named else MARK)  # Each new name costs a compilation.
    if installed is None:
        return _without_directions(marked, name, is_explicit)
    marked.replace(f"{NAMED_SKILL}|{COMMAND}", installed.name)  # The older version had another name.
    return str(marked)


def _without_directions(marked: "_MarkedPrompt", name: str, is_explicit: bool) -> str:
    written = str(marked)
    for direction in DIRECTIONS:
        marked.remove(direction)
    if not re.search(r"\w", prompt := str(marked)):  # The direction was the whole task.
        return f"{written.strip().removeprefix('/')}\n\n{WITHOUT_IT}"
    if prompt != written and not marked.spellings:  # The name may be all that says what to make, as xlsx does.
        prompt += f"\n\n(Topic: {' '.join(_words(name))})"
    # A bare name may be an ordinary word, as pdf is, or a product's, as react-native is.
    is_foreign = bool(re.search(r"[^\W\x00-\x7f]", prompt))  # Its words for "use" and "skill" may be unknown.
    is_direction = marked.has(MARK) and (is_explicit or ("-" in name and (is_foreign or marked.has(USE_OF_NAME))))
    return f"{prompt}\n\n{WITHOUT_IT}" if is_direction or marked.has(MENTIONS) else prompt


def _words(name: str) -> list[str]:
    return re.split("[-_ ]", name)


class _MarkedPrompt:
    """A prompt with a mark for each occurrence of the skill's name, however that is spelled."""

    def __init__(self, prompt: str, name: str) -> None:
        words = "[-_ ]".join(map(re.escape, _words(name)))
        # Character classes take long to compile if they must ignore case.
        occurrence = re.compile(rf"{MARK}|(?<![a-zA-Z0-9_-])(?i:{words})(?![a-zA-Z0-9_]|-(?!(?i:skill)))")
        self.spellings: list[str] = occurrence.findall(prompt)
        self._text = occurrence.sub(MARK, prompt)

    def __str__(self) -> str:
        spellings = iter(self.spellings)
        return re.sub(MARK, lambda _: next(spellings), self._text)

    def has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._text, FLAGS))

    def replace(self, pattern: str, name: str) -> None:
        """Respell the name in each match."""
        for found in re.finditer(pattern, self._text, FLAGS):
            self.spellings[self._text.count(MARK, 0, found.start())] = name

    def remove(self, pattern: str) -> None:
        """Each match holds the name once."""
        for found in reversed(list(re.finditer(pattern, self._text, FLAGS))):
            del self.spellings[self._text.count(MARK, 0, found.start())]
            self._text = self._text[: found.start()] + self._text[found.end() :]
