"""An object of a user's file. Every complaint names its field, and what was never read can be listed."""

import functools
import math
import re
from typing import Any

from skilltrial.errors import InputError

# Spreadsheets write TRUE and FALSE in their user's language.
FLAG_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "是"), True),
    **dict.fromkeys(("false", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "否"), False),
}


class TypedNumber(float):
    """A number of a JSON file. As text it is what its author typed, such as 19.90."""

    typed: str

    @classmethod
    def parse(cls, typed: str) -> "TypedNumber":
        number = cls(typed)
        number.typed = typed
        return number

    def __str__(self) -> str:
        return self.typed


class FaultyObject(dict[str, Any]):
    """An object that cannot be used. Only whoever reads it fails, and the rest of its file is kept."""

    def __init__(self, fields: dict[str, Any], fault: str) -> None:
        super().__init__(fields)
        self.fault = fault


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def as_text(value: object, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{where}: must be text")
    return str(value)


def as_flag(value: object) -> bool | None:
    return FLAG_WORDS.get(str(value).strip().lower()) if isinstance(value, str | int) else None


@functools.lru_cache(maxsize=4096)
def plain_key(key: object) -> str:
    """The same for `expected_output`, `expectedOutput` and `Expected output`."""
    return re.sub(r"(?<=[^\W_])[-_\s]+", "", str(key).strip().lower())


@functools.lru_cache(maxsize=1024)
def _by_plain_key(keys: tuple[str, ...]) -> dict[str, str]:
    return {plain_key(key): key for key in keys}


class Fields:
    def __init__(self, value: object, where: str = "") -> None:
        if isinstance(value, FaultyObject):
            raise InputError(f"{where}: {value.fault}" if where else value.fault)
        if not isinstance(value, dict):
            raise InputError(f"{where or 'top level'}: must be an object")
        self.where, self.written = where, value
        self._unread = {plain_key(key): key for key in value}
        self._values = {plain: value[key] for plain, key in self._unread.items()}
        if len(self._values) < len(value):
            raise InputError(f"{where or 'top level'}: has a field twice, in different letter case or spelling")

    def __contains__(self, key: str) -> bool:
        return plain_key(key) in self._values

    def present(self, *keys: str) -> list[str]:
        """Those of the keys that it has, each once. Cases have few of the many spellings that are asked for."""
        wanted = _by_plain_key(keys)
        return [] if self._values.keys().isdisjoint(wanted) else [wanted[key] for key in wanted if key in self._values]

    def place(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def peek(self, key: str) -> Any:
        """The value, which still counts as unread."""
        return self._values.get(plain_key(key))

    def get(self, key: str) -> Any:
        self._unread.pop(plain_key(key), None)
        return self.peek(key)

    def rest(self) -> dict[str, Any]:
        """The fields that have not been read."""
        return {key: self._values[plain] for plain, key in self._unread.items()}

    def unread(self, *ignored: str) -> list[str]:
        known = _by_plain_key(ignored)
        filled = (key for key, value in self.rest().items() if value not in (None, "", [], {}))
        return [str(key).strip().lower() for key in filled if plain_key(key) not in known]

    def text(self, *spellings: str) -> str | None:
        """The first spelling that is filled in."""
        given = [key for key in self.present(*spellings) if not is_blank(self.peek(key))]
        for key in given:
            if self.peek(key) == self.peek(given[0]):  # A spelling that says something else stays unread.
                self.get(key)
        return as_text(self.peek(given[0]), self.place(given[0])) if given else None

    def required_text(self, *spellings: str) -> str:
        if (text := self.text(*spellings)) is None:
            raise InputError(f"{self.place(spellings[0])}: is required")
        return text

    def choice(self, key: str, *allowed: str) -> str:
        """One of `allowed`; the first if the field is absent."""
        chosen = (self.text(key) or allowed[0]).strip().lower()
        if chosen not in allowed:
            raise InputError(f"{self.place(key)}: must be one of {', '.join(allowed)}")
        return chosen

    def flag(self, key: str) -> bool | None:
        value = self.get(key)
        if (flag := as_flag(value)) is None and not is_blank(value):
            raise InputError(f"{self.place(key)}: must be true or false")
        return flag

    def number(self, key: str, minimum: float, maximum: float) -> float | None:
        if is_blank(value := self.get(key)):
            return None
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not minimum <= number <= maximum:
            raise InputError(f"{self.place(key)}: must be a number from {minimum:g} to {maximum:g}")
        return number

    def whole_number(self, key: str, minimum: int, maximum: int) -> int | None:
        number = self.number(key, minimum, maximum)
        if number is not None and not number.is_integer():
            raise InputError(f"{self.place(key)}: must be a whole number")
        return None if number is None else int(number)

    def items(self, *keys: str) -> list[tuple[object, str]]:
        """The items of these lists with their places, without blanks. A lone item is a list of one."""
        if not (present := self.present(*keys)):
            return []
        values = {key: self.get(key) for key in present}
        return [
            (item, f"{self.place(key)}[{index}]")
            for key, value in values.items()
            for index, item in enumerate(value if isinstance(value, list) else [value])
            if not is_blank(item) and item != {}
        ]

    def texts(self, *keys: str) -> list[str]:
        return [as_text(*item) for item in self.items(*keys)]

    def child(self, key: str) -> "Fields":
        value = self.get(key)
        return Fields({} if value is None else value, self.place(key))
