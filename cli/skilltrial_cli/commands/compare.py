"""The `compare` command."""

import asyncio
from typing import Any

from skilltrial_cli.exit_codes import EXIT_BLOCKED
from skilltrial_cli.output.comparisons import show_comparison
from skilltrial_cli.output.json_output import print_json
from skilltrial_local.comparing import compare
from skilltrial_local.options import ReadOptions


def compare_command(as_json: bool, **given: Any) -> int:
    compared = asyncio.run(compare(ReadOptions.of(**given)))
    if as_json:
        print_json(compared)
    else:
        show_comparison(compared)
    return EXIT_BLOCKED if compared.obstacles else 0
