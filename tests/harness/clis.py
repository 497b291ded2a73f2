"""Which agent CLIs a test runs. A new CLI is in all of them under `--long`, and costs every other run little."""

import pytest

from skilltrial.model.agents import CLI_PACKAGES

# There is one for each protocol.
MAIN_CLIS = ("claude-code", "codex", "opencode")
EACH_CLI = [pytest.param(agent, marks=() if agent in MAIN_CLIS else pytest.mark.long) for agent in CLI_PACKAGES]
