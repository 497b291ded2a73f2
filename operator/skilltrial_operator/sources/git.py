"""Fetches one commit of a repository."""

import asyncio
import base64
import contextlib
import os
import re
import signal
from pathlib import Path

from skilltrial.errors import InputError, Unavailable
from skilltrial.model.specs import GitSource

SECONDS = 600
MAX_ENTRIES, MAX_BYTES = 1_000_000, 4 * 2**30
BLOCK = 512  # ulimit counts in blocks of so many bytes.
INHERITED = re.compile(r"PATH|(HTTPS?|NO)_PROXY|GIT_SSL_CAINFO|SSL_CERT_(FILE|DIR)", re.IGNORECASE)
TRANSIENT = re.compile(
    r"error: (5\d\d|429)|resolve (host|proxy)|Failed to connect|timed out|early EOF|reset by peer"
    r"|Empty reply|non-properly terminated|too slow|recv error|unexpected disconnect"
)


async def check_out(source: GitSource, credentials: Path | None, scratch: Path, files: Path) -> str:
    """Put the source's commit in `files`, and return its id. Redirects and submodules are not followed."""
    settings = {"http.followRedirects": "false", "http.lowSpeedLimit": "1000", "http.lowSpeedTime": "60"}
    # What is fetched stays in one file, whose size ulimit can bound. Large files are streamed, to spare memory.
    settings |= {"fetch.unpackLimit": "1", "core.bigFileThreshold": "16m"}
    if credentials:
        login = b":".join((credentials / name).read_bytes().strip() for name in ("username", "password"))
        settings["http.extraHeader"] = f"Authorization: Basic {base64.b64encode(login).decode()}"
    environment = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)} | {
        "GIT_DIR": str(scratch),
        "GIT_WORK_TREE": str(files),
        "GIT_ALLOW_PROTOCOL": "http:https",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_COUNT": str(len(settings)),
    }
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}

    async def git(*arguments: str, into: str = "") -> str:
        line = ("sh", "-c", f'ulimit -c 0; ulimit -f {MAX_BYTES // BLOCK}; git "$@" {into}', "sh", *arguments)
        return await _run(line, environment, f"{source.url} at {source.ref}")

    await git("init", "--quiet")
    try:
        await git("fetch", "--quiet", "--depth=1", "--", source.url, source.ref)
        revision = "FETCH_HEAD"
    except InputError:
        if not re.fullmatch(r"[0-9a-fA-F]{7,40}", source.ref):
            raise
        # A server is asked for a commit by its full id, if at all; a shortened one is found in the history.
        await git("fetch", "--quiet", "--tags", "--", source.url, "+refs/heads/*:refs/remotes/origin/*")
        revision = source.ref
    commit = await git("rev-parse", "--verify", f"{revision}^{{commit}}")
    # A few objects can name each other so often that they would fill any disk.
    listing = await git("ls-tree", "-rt", "--format=%(objectsize)", commit, into=f"| head -n {MAX_ENTRIES + 1}")
    if listing.count("\n") >= MAX_ENTRIES or sum(map(int, listing.replace("-", "").split())) > MAX_BYTES:
        raise InputError(f"{source.url} at {source.ref}: {_too_large()}")
    await git("checkout", "--quiet", "--detach", commit)
    return commit


def _too_large() -> str:
    return f"holds more than the limit of {MAX_ENTRIES:,} files and folders or {MAX_BYTES:,} bytes"


async def _run(line: tuple[str, ...], environment: dict[str, str], what: str) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *line, env=environment, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), SECONDS)
    except TimeoutError as error:
        raise InputError(f"{what}: git took more than {SECONDS} s") from error
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        cause = " ".join(errors.decode(errors="replace").split())[-500:]
        if "could not read Username" in cause:
            cause = "the repository does not exist, or is private and this source has no valid credentials"
        elif any(
            pack.stat().st_size > MAX_BYTES - BLOCK for pack in Path(environment["GIT_DIR"]).glob("objects/pack/*")
        ):
            cause = _too_large()
        raise (Unavailable if TRANSIENT.search(cause) else InputError)(f"{what}: {cause}")
    return output.decode().strip()
