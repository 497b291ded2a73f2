"""Has images built by Jobs, a few at a time. The Jobs are the only state, so a new operator goes on with them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from skilltrial.cluster.installation import BuildSettings, Registry
from skilltrial.cluster.kubernetes_api import Json, condition_of
from skilltrial.errors import Blocked
from skilltrial.model.containers import Build
from skilltrial.util.retry import retry
from skilltrial_operator.builds.contexts import ContextServer
from skilltrial_operator.builds.spec import SELECTOR, build_job
from skilltrial_operator.kube.api import Kube

POLL_SECONDS = 1.0
SLOW_START_SECONDS = 10
LOG_CHARACTERS = 700  # With the rest of its message, this fits into a condition.
Waiting = Callable[[str | None], None]  # It is told why an image is not there yet.


class BuildJobs:
    def __init__(self, kube: Kube, settings: BuildSettings, contexts: ContextServer) -> None:
        self._kube, self._settings, self._contexts = kube, settings, contexts
        self._namespace = settings.namespace
        # A namespace has one build in the common queue at a time, so that namespaces take turns.
        self._queue = asyncio.Lock()
        self._own_queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._listing = asyncio.Lock()
        self._listed: dict[str, Json] = {}
        self._listed_at = 0.0

    async def run(
        self,
        build: Build,
        namespace: str,
        registry: Registry,
        is_pushed: Callable[[], Awaitable[bool]],
        waiting: Waiting,
    ) -> None:
        """Returns once the image has been pushed. Raises Blocked. If it is cancelled, a Job that has begun goes on."""
        wanted = build_job(build, self._contexts.url_of(build.context), namespace, registry, self._settings)
        name = wanted["metadata"]["name"]
        job = (await self._jobs()).get(name)
        if job is None or _ending(job):  # One that had ended before it was asked for gives no answer for today.
            waiting(f"its image waits for its turn: {self._settings.concurrency} are built at a time")
            outdated = job["metadata"]["uid"] if job else None
            async with self._own_queues[namespace], self._queue:
                if await self._has_turn(name, outdated):
                    if await is_pushed():  # It may have waited for hours.
                        return
                    await retry(lambda: self._kube.delete_job(self._namespace, name))
                    await retry(lambda: self._kube.create_job(self._namespace, wanted))
        await self._follow(name, waiting)

    async def _follow(self, name: str, waiting: Waiting) -> None:
        place = f"-n {self._namespace} job/{name}"
        next_look, cause = time.monotonic() + SLOW_START_SECONDS, None
        while (job := (await self._jobs()).get(name)) and not _ending(job):
            if time.monotonic() > next_look:
                next_look, cause = time.monotonic() + SLOW_START_SECONDS, await retry(lambda: self._obstacle(name))
            waiting(f"the build of its image does not start: {cause}" if cause else f"building its image ({place})")
            await asyncio.sleep(POLL_SECONDS)
        if job is None or (ending := _ending(job)) is None:
            raise Blocked(f"the Job that built its image was deleted ({place})")
        if ending["type"] == "Failed":
            log = _failure_in(await retry(lambda: self._pods_of(job))) or cause or ending.get("message")
            raise Blocked(f"its image cannot be built (kubectl logs --all-containers {place}): {log}")

    async def _has_turn(self, name: str, outdated: str | None) -> bool:
        """Waits until another Job may start. False if someone else has started this one meanwhile."""
        while True:
            jobs = await self._jobs()
            if name in jobs and jobs[name]["metadata"]["uid"] != outdated:
                return False
            if sum(not _ending(job) for job in jobs.values()) < self._settings.concurrency:
                return True
            await asyncio.sleep(POLL_SECONDS)

    async def _jobs(self) -> dict[str, Json]:
        """By name, from a list that began after this call. All who wait meanwhile share the next one."""
        asked_at = time.monotonic()
        async with self._listing:
            if self._listed_at <= asked_at:
                began = time.monotonic()
                jobs = await retry(lambda: self._kube.list_jobs(self._namespace, SELECTOR))
                self._listed, self._listed_at = {job["metadata"]["name"]: job for job in jobs}, began
            return self._listed

    async def _pods_of(self, job: Json) -> list[Json]:
        selector = f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"
        pods = (await self._kube.list_pods(self._namespace, selector))["items"]
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    async def _obstacle(self, name: str) -> str | None:
        """Why no container of the Job has started, such as a quota, a full node or a missing Secret."""
        pods = await self._pods_of(job) if (job := self._listed.get(name)) else []
        if any("waiting" not in status["state"] for pod in pods[-1:] for status in _statuses(pod)):
            return None
        events = await self._kube.list_warnings(self._namespace)
        return next(
            (e["message"][:500] for e in reversed(events) if e["involvedObject"]["name"].startswith(name)), None
        )


def _ending(job: Json) -> Json | None:
    return condition_of(job, "Failed") or condition_of(job, "Complete")


def _statuses(pod: Json) -> list[Json]:
    return [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]


def _failure_in(pods: list[Json]) -> str | None:
    """The end of the failed step's log, which the kubelet has put into the status of the newest pod."""
    for pod in pods[-1:]:
        if pod["status"].get("reason"):  # It was evicted, as for its use of the disk.
            return str(pod["status"].get("message"))
        for status in _statuses(pod):
            if (ended := status["state"].get("terminated", {})).get("exitCode"):
                cause = " ran out of memory" if ended.get("reason") == "OOMKilled" else " failed"
                return f"the step {status['name']}{cause}:\n{ended.get('message', '').strip()[-LOG_CHARACTERS:]}"
    return None
