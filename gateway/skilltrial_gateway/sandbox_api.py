"""The routes that a sandbox, or a judge, may call with its token."""

import asyncio
import functools
from collections.abc import Callable, Collection, Coroutine

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError
from pydantic_core import from_json

from skilltrial.errors import Blocked, Unavailable
from skilltrial.model.limits import MAX_CHANGE_PARTS
from skilltrial.model.records import AgentOutput
from skilltrial.ports import Job
from skilltrial.util.schema import explain
from skilltrial_gateway import metering
from skilltrial_gateway.bodies import read_body, require_few_values
from skilltrial_gateway.protocols import DIALECTS, Dialect
from skilltrial_gateway.proxy import Proxy
from skilltrial_gateway.service import GatewayService
from skilltrial_gateway.session import Remedy, Session
from skilltrial_gateway.upstream import ModelResponse

# The reasons for which a runner may say that it cannot start.
SETUP_FAULT_REMEDIES: dict[str, Remedy] = {"NotIsolated": "fix", "AgentMissing": "fix", "SetupFailed": "retry"}


def bearer_token(request: web.Request) -> str:
    return request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")


@web.middleware
async def errors_as_statuses(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Unavailable as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from error
    except Blocked as error:
        raise web.HTTPFailedDependency(text=str(error)) from error


async def _once(session: Session, key: str, call: Callable[[], Coroutine[None, None, ModelResponse]]) -> ModelResponse:
    """A judge asks again after its own or the operator's restart, and gets the answer that has been paid for."""
    if key not in session.replies:
        session.replies[key] = asyncio.create_task(call())
    reply = session.replies[key]
    try:
        return await asyncio.shield(reply)
    finally:
        if reply.done() and (reply.exception() or reply.result().status != 200):
            session.replies.pop(key, None)


class SandboxApi:
    def __init__(self, service: GatewayService, closed_ports: Collection[int] = ()) -> None:
        """No granted host is reached on one of the `closed_ports`."""
        self._service, self._proxy = service, Proxy(service, closed_ports)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._proxy.intercept, errors_as_statuses])
        application.add_routes(
            [
                web.get("/healthz", self.health),
                web.get("/trial/job", self.job),
                web.get("/trial/archives/{digest}", self.archive),
                web.post("/trial/cannot-start/{reason}", self.cannot_start),
                web.post("/trial/start", self.start),
                web.get("/trial/credit", self.credit),
                web.post(r"/trial/paused/{seconds:[0-9]{1,9}}", self.paused),
                web.post(r"/trial/turns/{number:[0-9]{1,9}}", self.turn),
                web.put("/trial/report", self.report),
                web.put("/trial/workspace", self.workspace),
                web.put(r"/trial/changes/{part:[0-9]{1,9}}", self.changes),
            ]
        )
        for dialect in DIALECTS.values():
            application.router.add_post(f"/v1{dialect.path}", functools.partial(self.complete, dialect))
        application.router.add_route("*", "/v1/{path:.*}", self.not_served)
        return application

    async def health(self, _: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def job(self, request: web.Request) -> web.Response:
        session, job = self._trial(request, started=False)
        session.begin_set_up(job.lifetime_seconds)
        model = session.upstream.name if session.upstream else None
        return web.json_response(text=job.with_changes(model=model).model_dump_json())

    async def archive(self, request: web.Request) -> web.Response:
        session, job = self._trial(request, started=False)
        digest = request.match_info["digest"]
        if digest not in {archive.digest for archive in job.given_archives}.union(job.changes):
            raise web.HTTPNotFound
        try:
            return web.Response(body=await self._service.archive(digest))
        except Blocked as error:
            session.fail("ArchiveUnreadable", str(error), "fix")
            session.ended.set()
            raise

    async def cannot_start(self, request: web.Request) -> web.Response:
        session, _ = self._trial(request, started=False)
        reason = request.match_info["reason"]
        if reason not in SETUP_FAULT_REMEDIES:
            raise web.HTTPNotFound
        body = await request.read()
        session.fail(reason, body[:2000].decode(errors="replace"), SETUP_FAULT_REMEDIES[reason])
        session.ended.set()
        return web.Response(status=204)

    async def start(self, request: web.Request) -> web.Response:
        session, _ = self._trial(request)
        self._service.start(session)
        return web.Response(status=204)

    async def credit(self, request: web.Request) -> web.Response:
        session, _ = self._trial(request, started=True)
        return web.json_response(session.seconds_credited)

    async def paused(self, request: web.Request) -> web.Response:
        session, _ = self._trial(request, started=True)
        session.seconds_sandbox_paused = int(request.match_info["seconds"])
        return web.Response(status=204)

    async def turn(self, request: web.Request) -> web.Response:
        """The body is the agent's reply. The response is the user's next message, or null."""
        session, _ = self._trial(request, started=True)
        if session.user_turns is None:
            raise web.HTTPNotFound
        async with session.call_slots, read_body(request, session) as reply:
            # A turn that has begun is paid for, so it goes on if the runner's connection breaks.
            turn = session.user_turns.after(int(request.match_info["number"]), reply.decode(errors="replace"))
            return web.json_response(await asyncio.shield(turn))

    async def not_served(self, request: web.Request) -> web.Response:
        """Agents try some such routes and do without them. One that fails instead is not to blame."""
        if session := self._service.session(bearer_token(request)):
            session.refusal = f"the gateway does not serve {request.method} {request.path[:100]}"
        raise web.HTTPNotFound

    async def workspace(self, request: web.Request) -> web.Response:
        session, job = self._trial(request, started=True)
        if job.keeps_workspace and not session.workspace:
            async with read_body(request, session) as archive:
                session.workspace = await self._service.keep_archive(session, archive)
        return web.Response(status=204)

    async def changes(self, request: web.Request) -> web.Response:
        """A part that is sent again is not kept again."""
        session, job = self._trial(request, started=True)
        part = int(request.match_info["part"])
        if not (job.keeps_workspace and job.as_root) or part >= MAX_CHANGE_PARTS:
            raise web.HTTPForbidden(text="the trial may send no such part")
        if part not in session.changes:
            async with read_body(request, session) as data:
                session.changes[part] = await self._service.keep_archive(session, data)
        return web.Response(status=204)

    async def report(self, request: web.Request) -> web.Response:
        session, _ = self._trial(request, started=True)
        if session.concluding.locked():  # the runner is asking again, while the store is away
            await session.ended.wait()
            return web.Response(status=204)
        try:
            async with read_body(request, session) as body:
                require_few_values(body)
                report = AgentOutput.model_validate_json(body)
        except ValidationError as error:
            report = AgentOutput(status="crashed", error=f"its report is not valid: {explain(error)[:1000]}")
        except web.HTTPRequestEntityTooLarge as error:
            report = AgentOutput(status="crashed", error=f"its report is refused: {error.text}")
        await self._service.conclude(session, report)
        return web.Response(status=204)

    async def complete(self, dialect: Dialect, request: web.Request) -> web.StreamResponse:
        session = self._session(request)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})

        async def forward(chunk: bytes) -> None:
            try:
                if not stream.prepared:
                    await stream.prepare(request)
                await stream.write(chunk)
            except ConnectionError:
                pass  # the call is billed, so it is read to its end regardless

        async with session.call_slots, read_body(request, session) as data:
            require_few_values(data)
            try:
                body = from_json(data, allow_inf_nan=False)
            except ValueError as error:
                if session.runs_cli:
                    session.refuse(f"it is not JSON: {error}")
                raise web.HTTPBadRequest(text=f"the request is not JSON: {error}") from error
            call = functools.partial(metering.complete, session, dialect, body, request.headers, forward)
            key = request.headers.get("Idempotency-Key") if session.job is None else None
            response = await (_once(session, key, call) if key else call())
        if stream.prepared:
            return stream
        # The gateway has retried already, and this header tells clients not to retry again.
        headers = {} if response.status == 200 else {"x-should-retry": "false"}
        return web.Response(
            status=response.status, body=response.body, content_type="application/json", headers=headers
        )

    def _session(self, request: web.Request) -> Session:
        session = self._service.session(bearer_token(request))
        if session is None:
            raise web.HTTPUnauthorized(text="this token is not valid")
        return session

    def _trial(self, request: web.Request, started: bool | None = None) -> tuple[Session, Job]:
        """Set-up routes close when the agent starts: it must not pass off its own failure as the platform's."""
        session = self._session(request)
        has_started = session.started_at is not None
        if session.job is None or (started is not None and started != has_started):
            raise web.HTTPForbidden(text="not at this point of the trial")
        return session, session.job
