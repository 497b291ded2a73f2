"""The services' logs: one JSON object a line, with the evaluation and the trial that it is about."""

import logging
from contextvars import ContextVar

_subject: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("subject", default=())


def about(**ids: str) -> None:
    """Applies to the rest of this task, and to those that it starts."""
    _subject.set(tuple(ids.items()))


def log_as_json() -> None:
    from pythonjsonlogger.json import JsonFormatter

    def add_subject(record: logging.LogRecord) -> bool:
        vars(record).update(_subject.get())
        return True

    names = {"levelname": "level", "name": "logger"}
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    handler.addFilter(add_subject)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("skilltrial", "skilltrial_operator", "skilltrial_gateway", "skilltrial_records"):
        logging.getLogger(name).setLevel(logging.INFO)
