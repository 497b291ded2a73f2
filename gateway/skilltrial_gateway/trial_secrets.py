"""Keeps secrets out of the store, without changing an answer that merely has the same text as one."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping

from pydantic_core import to_json

from skilltrial.checks.redaction import M, redacted
from skilltrial.model.agents import kind_name
from skilltrial.model.models import Model
from skilltrial.model.records import AgentOutput, Fault
from skilltrial.ports import Job
from skilltrial_gateway.price_list import provider_and_name
from skilltrial_gateway.provider_addresses import key_from_environment
from skilltrial_gateway.session import Session
from skilltrial_gateway.upstream import secrets_among

MAX_INLINE_SCAN_BYTES = 8192  # Scanning this much costs less than a change of threads.


class TrialSecrets:
    def __init__(self, read_archive: Callable[[str], Awaitable[bytes]]) -> None:
        self._read_archive = read_archive
        self._exported = secrets_among(os.environ)
        self._passed: set[str] = set()
        self._keys: dict[str, set[str]] = {}  # every value that each variable has had
        self._is_mounted: Callable[[str], bool] = lambda _: False

    def pass_to_sandboxes(self, variables: Mapping[str, str]) -> None:
        self._passed.update(secrets_among(variables))

    def note_keys(self, variables: Mapping[str, str]) -> None:
        """These are not in the process's environment. A key that has been replaced may still be valid."""
        for variable, key in variables.items():
            self._keys.setdefault(variable, set()).add(key)

    def show_to_sandboxes(self, is_mounted: Callable[[str], bool]) -> None:
        """`is_mounted` tells whether the files that the user shows to sandboxes hold a text. It may be slow."""
        self._is_mounted = functools.cache(is_mounted)

    async def clean_fault(self, session: Session, fault: Fault) -> Fault:
        """A fault is never scored and may quote a library's error, so every secret of the process is taken out."""
        keys = (key for values in self._keys.values() for key in values)
        return await _redacted(fault, [session.token, *self._passed, *self._exported, *keys])

    async def clean_output(self, session: Session, output: AgentOutput) -> AgentOutput:
        """A secret is taken out only if it could have reached the trial, since any change may change a score.

        Text that the task or the skill holds stays: a check may ask for it, and the store has it.
        """
        text = to_json(output)
        exported = [secret for secret in self._exported if to_json(secret)[1:-1] in text]
        mounted = [secret for secret in exported if await asyncio.to_thread(self._is_mounted, secret)]
        model_keys = self._keys_of(session.upstream.model) if session.upstream else []
        known = [session.token, *self._passed, *model_keys, *mounted]
        clean = await _redacted(output, known)
        if clean is output or session.job is None:
            return clean
        given = [*await self._given(session.job), to_json(session.token_request.conversation)]

        def is_given(secret: str) -> bool:
            return any(secret.encode(errors="replace") in data for data in given)

        # A grader is given the agent's working folder, where the agent may have written a secret.
        if kind_name(session.job.agent) != "grader":
            known = [secret for secret in known if not is_given(secret)]
        return await asyncio.to_thread(redacted, output, known, is_given, guesses=False)

    def _keys_of(self, model: Model) -> list[str]:
        """The keys that have been sent to the model's server, which could send them back."""
        if model.api_key_env:
            return [os.environ.get(model.api_key_env, "").strip(), *self._keys.get(model.api_key_env, ())]
        if model.base_url:
            return []
        return [(key_from_environment(provider_and_name(model)[0]) or "").strip()]

    async def _given(self, job: Job) -> list[bytes]:
        archives = [await self._read_archive(archive.digest) for archive in job.given_archives]
        return [job.prompt.encode(), *archives]


async def _redacted(document: M, known: Iterable[str]) -> M:
    redact = functools.partial(redacted, document, known, guesses=False)  # A wrong guess would change a score.
    is_small = len(to_json(document)) < MAX_INLINE_SCAN_BYTES
    return redact() if is_small else await asyncio.to_thread(redact)
