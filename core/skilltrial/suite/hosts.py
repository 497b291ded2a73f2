"""The hosts that a skill asks for. Only the user, or an administrator's profile, can grant one."""

from skilltrial.errors import InputError
from skilltrial.model.hosts import as_grant
from skilltrial.suite.fields import Fields


def read_hosts(config: Fields, key: str = "hosts") -> list[str]:
    try:
        return list(dict.fromkeys(map(as_grant, config.texts(key))))
    except ValueError as error:
        raise InputError(f"{config.place(key)}: {error}") from error
