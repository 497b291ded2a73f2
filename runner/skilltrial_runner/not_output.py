"""What is written during a trial without being the agent's output: caches, packages and an agent CLI's own state."""

import re
from collections.abc import Iterable
from pathlib import Path

# These paths are relative to the home folder. A CLI keeps its state beside the settings that a task may ask for.
HOME_STATE = re.compile(
    r"""
    \.(cache|npm|bun|cargo/registry|rustup|m2/repository|pki|dbus|matplotlib|python_history|bash_history|wget-hsts)
    | go/pkg | \.local/(lib|state|share/(opencode|claude|uv|pnpm)) | \.config/(libreoffice|matplotlib|chromium|go)
    | \.claude\.json.*
    | \.claude/(?!(settings.*\.json|CLAUDE\.md|agents|commands|hooks|rules|skills|output-styles)$)[^/]+
    | \.codex/(?!(AGENTS.*\.md|prompts|rules|skills)$)[^/]+ | \.codex/skills/\.system
    | \.config/opencode/(\.gitignore|package.*\.json|bun\.lock)
    """,
    re.VERBOSE,
)
TEMPORARY_STATE = re.compile(
    r"/tmp/(\.|claude-|cc-socks|codex-|opencode|node-compile-cache|pytest-of-|pip-|hsperfdata_|lu\w+\.tmp)[^/]*"
)
# Of a repository's own folder, only these are written by hand.
GIT_STATE = re.compile(r".*/\.git/(?!(config|hooks|hooks/.*(?<!\.sample))$).*")
# No test needs these folders. A CLI's own records would also tell the tests the arm, and may quote a secret.
NOT_CARRIED_IN_HOME = re.compile(
    r"""
    \.cache/(pip|opencode|claude-cli-nodejs) | \.npm/(_cacache|_logs) | \.local/(state|share)/(opencode|claude)
    | \.claude/(projects|debug|session[\w-]*|shell-snapshots|file-history|backups)
    | \.codex/(sessions|log|shell_snapshots|\.?tmp)
    """,
    re.VERBOSE,
)
CACHE_NAMES = frozenset({".venv", "__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
_own_files: list[re.Pattern[str]] = []  # A runner runs one trial, and these are its agent's.


def leave_out(own_files: Iterable[str], home: Path) -> None:
    """Each is a pattern for the whole path of a file or a folder. It may begin with ~ for the home folder."""
    _own_files[:] = [re.compile(re.escape(str(home)) + p[1:] if p.startswith("~") else p) for p in own_files]


def is_agents_own(path: str) -> bool:
    """Whether the trial's CLI keeps it for itself. It is then no output, and the tests go without it."""
    return any(pattern.fullmatch(path) for pattern in _own_files)


def is_not_output(path: Path, home: Path) -> bool:
    """For a folder, the answer holds for all that is in it."""
    if path.name in CACHE_NAMES or path.name == "site-packages":
        return True
    name = path.as_posix()
    is_state_in_home = name.startswith(f"{home}/") and HOME_STATE.fullmatch(name.removeprefix(f"{home}/"))
    return bool(is_state_in_home or TEMPORARY_STATE.fullmatch(name) or GIT_STATE.fullmatch(name) or is_agents_own(name))


def is_not_carried(folder: str, home: str) -> bool:
    """Whether the tests go without this folder of an agent that ran as root."""
    is_state_in_home = folder.startswith(f"{home}/.") and NOT_CARRIED_IN_HOME.fullmatch(folder, len(home) + 1)
    return bool(is_state_in_home) or folder == "/var/cache/apt" or folder.startswith("/tmp/claude-")
