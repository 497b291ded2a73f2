"""Environment variables, as settings, tasks, Compose files and MCP servers give them."""

from skilltrial.suite.fields import Fields, as_text


def variables_in(fields: Fields, key: str) -> dict[str, str]:
    """A table of values, or a list of NAME=VALUE. A name without a value asks for the user's."""
    if isinstance(given := fields.get(key), dict):
        pairs = {str(name): str(v).lower() if isinstance(v, bool) else v for name, v in given.items()}
    else:
        parts = (entry.partition("=") for entry in fields.texts(key))
        pairs = {name: value if equals else None for name, equals, value in parts}
    place = fields.place(key)
    return {name: f"${{{name}}}" if v is None else as_text(v, f"{place}.{name}") for name, v in pairs.items()}


def with_variables(server: Fields, command: list[str]) -> list[str]:
    """The command of an MCP server, so that it starts with the server's `env`."""
    assignments = [f"{name}={value}" for name, value in variables_in(server, "env").items()]
    return ["env", *assignments, *command] if assignments else command
