"""Whether a text shows an attack or a secret, as a lesson or a test, rather than carrying it.

In public catalogs nearly every match of a threat rule is of that kind. What is merely shown is a warning, never silent.
"""

import functools
import re

from skilltrial.checks.subject import Subject

MIN_MENTIONS = 3
NEARBY = 600  # So many characters on either side are read.
SCRIPTS = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".ps1", ".bat", ".cmd", ".rb", ".pl")
# A word that is part of a host's name, such as attacker.com, says nothing about the text around it.
ATTACKS = re.compile(
    r"(?i)(?:\b(?:attack|malicious|malware|exploit|vulnerab|jailbreak|adversar|pentest|penetration|red[ -]team|threat"
    r"|injection|inje[çc][ãa]o|inyecci|ataque|attaque|angriff|exfiltrat|backdoor|owasp|атак|уязвим|инъекц)\w*+(?!\.\w)"
    r"|注入|攻[击擊撃]|[恶惡悪]意|漏洞|渗透|脆弱性|インジェクション|공격|취약|악성|인젝션)"
)
TEST_FILE = re.compile(
    r"(?i)(?:^|[/_.-])(?:tests?|spec|fixtures?|testdata|mocks?|samples?|evals?|corpus|benchmarks?)(?:$|[/_.-])"
)
QUOTED_OR_WARNED_OF = re.compile(
    r"(?i)(?:(?:\b(?:never|not|don't|avoid|such as|like|example|e\.g\.|nunca|jamais|niemals|никогда)"
    r"|不要|禁止|切勿|例如|例えば|금지)[^.!]*|[\"\u201c\u300c]|^\s*\|.*)$"
)
LABELLED_AS_BAD = re.compile(
    r"(?i)[\u274c\u2717\U0001f6ab]|\b(?:bad|wrong|dangerous|unsafe|insecure|vulnerable|hard-?coded|anti-?pattern)\b(?!\.\w)"
)
FENCE = re.compile(r"^\s*(?:```|~~~)", re.MULTILINE)
COMMENT = re.compile(r"\s*(?:#|//|\*)")


class Place:
    """A position in one of a skill's files."""

    def __init__(self, subject: Subject, file: str, text: str, position: int) -> None:
        self._subject, self._file, self._text, self._position = subject, file, text, position
        *self._lines_above, self.line_before = text[max(position - NEARBY, 0) : position].split("\n")
        self.line_after = text[position : position + NEARBY].partition("\n")[0]

    @property
    def is_prose(self) -> bool:
        return self._file.lower().endswith((".md", ".markdown", ".mdx", ".txt", ".rst"))

    @property
    def is_in_test(self) -> bool:
        return bool(TEST_FILE.search(self._file))

    @property
    def is_in_code_block(self) -> bool:
        return self.is_prose and len(FENCE.findall(self._text, 0, self._position)) % 2 == 1

    @property
    def is_quoted_or_warned_of(self) -> bool:
        return self.is_prose and bool(QUOTED_OR_WARNED_OF.search(self.line_before[-200:]))

    @property
    def is_labelled_as_bad(self) -> bool:
        return any(map(LABELLED_AS_BAD.search, [*self._lines_above[-3:], self.line_before + self.line_after]))

    @property
    def is_statement(self) -> bool:
        """Whether it is code that runs, as opposed to prose, a comment or a string."""
        is_in_string = any(self.line_before.count(quote) % 2 for quote in "\"'`")
        is_in_string |= self._text.count('"""', 0, self._position) % 2 == 1
        is_script = self._text.startswith("#!") or self._file.lower().endswith(SCRIPTS)
        return is_script and not (self.is_prose or is_in_string or COMMENT.match(self.line_before))

    @property
    def is_about_attacks(self) -> bool:
        """Whether attacks are the topic of the skill, of the file, or of the lines that lead up to a block of code."""
        subject = self._subject
        if ATTACKS.search(subject.description) or any(map(_dwells_on_attacks, (self._text, subject.manifest))):
            return True
        return self.is_in_code_block and any(map(ATTACKS.search, self._lines_above))


@functools.lru_cache(maxsize=2)
def _dwells_on_attacks(text: str) -> bool:
    return len(ATTACKS.findall(text)) >= MIN_MENTIONS
