"""What `--json` prints. It is apart from `terminal`, so that `--help` does not wait for pydantic."""

import json

from pydantic_core import to_jsonable_python


def print_json(document: object) -> None:
    """Models may stand anywhere in the document. The text is ASCII, so no terminal's encoding can spoil it."""
    print(json.dumps(document, indent=2, default=to_jsonable_python))
