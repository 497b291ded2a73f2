"""Reads what a case says after its first prompt: follow-up turns, and a simulated user."""

import json
from typing import NamedTuple

from skilltrial.errors import InputError
from skilltrial.model.cases import DEFAULT_USER_TURNS, SimulatedUser
from skilltrial.suite.fields import Fields, as_text, is_blank

MAX_TURNS = 50
MAX_USER_CHARACTERS = 50_000
FOLLOW_UP_KEYS = ("follow_ups", "follow_up_prompts")
USER_KEYS = ("user", "simulated_user", "user_simulator", "responder")
MESSAGE_KEYS = ("content", "prompt", "user", "message", "text", "input", "query")


class Conversation(NamedTuple):
    prompt: str | None  # It is None if the case has neither a prompt nor turns.
    turns: list[str]
    user: SimulatedUser | None


def read_conversation(fields: Fields, prompt: str | None, unread: list[str]) -> Conversation:
    """`prompt` is the case's own, if it has one. Otherwise the first of its `turns` opens the conversation.

    Fields of a turn or of the user that have no effect are added to `unread`.
    """
    turns = [] if _is_count(fields, "turns") else [_message(*item, unread) for item in fields.items("turns")]
    if turns and (prompt is None or prompt.strip() == turns[0].strip()):
        prompt, *turns = turns
    turns += [_message(*item, unread) for item in fields.items(*FOLLOW_UP_KEYS)]
    if len(turns) > MAX_TURNS:
        raise InputError(f"{fields.place('turns')}: has {len(turns):,} follow-up turns; the limit is {MAX_TURNS}")
    key = next((key for key in fields.present(*USER_KEYS) if _describes_user(fields, key)), None)
    return Conversation(prompt, turns, _user(fields, key, unread) if key else None)


def _is_count(fields: Fields, key: str) -> bool:
    value = fields.peek(key)
    return isinstance(value, int | float) or (isinstance(value, str) and value.strip().isdecimal())


def _describes_user(fields: Fields, key: str) -> bool:
    """Text under `user` is a message or a name in other tools' files, so only an object counts there."""
    value = fields.peek(key)
    return bool(value) and (isinstance(value, dict) or (key != "user" and isinstance(value, str)))


def _message(item: object, where: str, unread: list[str]) -> str:
    if not isinstance(item, dict):
        return as_text(item, where)
    turn = Fields(item, where)
    if (role := (turn.text("role") or "user").strip().lower()) not in ("user", "human"):
        raise InputError(f"{turn.place('role')}: is {role!r}, but only the user's turns can be written out")
    message = turn.required_text(*MESSAGE_KEYS)
    unread += [f"turns.{key}" for key in turn.unread("id", "name", "turn")]
    return message


def _user(fields: Fields, key: str, unread: list[str]) -> SimulatedUser:
    if isinstance(described := fields.get(key), str):
        described = {"persona": described}
    person = Fields(described, fields.place(key))
    limits = [person.whole_number(name, 1, MAX_TURNS) for name in ("max_turns", "max_followups")]
    user = SimulatedUser(
        goal=person.text("goal", "objective"),
        facts=_facts(person),
        persona=person.text("persona", "instructions", "instruction", "scenario"),
        max_turns=next(filter(None, limits), DEFAULT_USER_TURNS),
    )
    if not (user.goal or user.facts or user.persona):
        raise InputError(f"{person.where}: needs facts, a goal or a persona")
    if (size := len(user.model_dump_json())) > MAX_USER_CHARACTERS:
        raise InputError(f"{person.where}: has {size:,} characters; the limit is {MAX_USER_CHARACTERS:,}")
    unread += [f"{key}.{name}" for name in person.unread()]
    return user


def _facts(person: Fields) -> list[str]:
    """Facts are sentences, or names with their values. YAML reads a sentence with a colon as the latter."""
    facts: list[str] = []
    for item, where in person.items("facts"):
        if isinstance(item, dict):
            facts += [f"{name}: {_value(value)}" for name, value in item.items() if not is_blank(value)]
        else:
            facts.append(as_text(item, where))
    return facts


def _value(value: object) -> str:
    is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False, default=str)
