"""The aggregated API. The API server authenticates a user, and hands their request on to here."""

import asyncio
import gzip
import logging
import re
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.store import layout
from skilltrial.store.cluster import protocol
from skilltrial.store.cluster.address import ALL_NAMESPACES, NAMESPACE_NAME, RESOURCE_NAME
from skilltrial.store.cluster.protocol import Answer, Query
from skilltrial_records.permitted import RecordsByRights
from skilltrial_records.rights import Authorizer, Rights, User, refusal

USER = web.RequestKey("user", User)
MAX_QUERIES = 1000
MAX_LINE_BYTES = 2**16
QUERIES_AT_ONCE = 16
ENOUGH_BYTES = 4 * 2**20  # A response ends once it holds so much. The client asks for the rest again.
log = logging.getLogger(__name__)


class RecordsApi:
    def __init__(
        self,
        group: str,
        records: RecordsByRights,
        authorizer: Authorizer,
        authenticate: Callable[[web.Request], User | None],
    ) -> None:
        self._group, self._records, self._authorizer, self._authenticate = group, records, authorizer, authenticate

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard], handler_args={"max_line_size": MAX_LINE_BYTES})
        application.router.add_get(f"/apis/{self._group}/{protocol.API_VERSION}", self._discovery)
        for namespace in (ALL_NAMESPACES, f"{{namespace:{NAMESPACE_NAME}}}"):
            path = protocol.resource_path(self._group, namespace)
            application.router.add_get(f"{path}/{protocol.ACCESS}", self._access)
            application.router.add_get(f"{path}/{protocol.OBJECTS}", self._objects)
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (user := self._authenticate(request)) is None:
            return _failure(HTTPStatus.UNAUTHORIZED, "only the API server may call this service")
        request[USER] = user
        try:
            return await handler(request)
        except web.HTTPException as error:
            return _failure(HTTPStatus(error.status), error.text or error.reason)
        except InputError as error:
            return _failure(HTTPStatus.BAD_REQUEST, str(error))
        except (Blocked, Unavailable) as error:
            log.warning("cannot answer %s: %s", user.name, error)
            is_passing = isinstance(error, Unavailable)
            return _failure(HTTPStatus(503 if is_passing else 500), str(error))

    async def _discovery(self, _: web.Request) -> web.Response:
        """It needs neither the store nor the API server, since the whole cluster waits for it."""
        resource = {"name": protocol.RESOURCE, "singularName": "", "namespaced": True, "kind": "SkillRecord"}
        listing = {"kind": "APIResourceList", "apiVersion": "v1", "resources": [resource | {"verbs": ["get"]}]}
        return web.json_response(listing | {"groupVersion": f"{self._group}/{protocol.API_VERSION}"})

    async def _access(self, request: web.Request) -> web.Response:
        return web.json_response({"isWholeNamespace": (await self._rights(request)).is_whole_namespace})

    async def _objects(self, request: web.Request) -> web.Response:
        records = self._records.of(rights := await self._rights(request))
        queries = list(map(Query.parse, request.query.getall(protocol.QUERY_PARAMETER, ())))
        if not 0 < len(queries) <= MAX_QUERIES:
            raise InputError(f"{protocol.QUERY_PARAMETER}: give from 1 to {MAX_QUERIES} queries")
        if not rights.is_whole_namespace and any(query.key == layout.LEDGER for query in queries):
            # An empty listing would pass for a bill of nothing.
            raise web.HTTPForbidden(text="a namespace's spend takes the right to read all its evaluations and sweeps")
        answers: list[Answer] = []
        while len(answers) < len(queries) and sum(len(answer or b"") for answer in answers) < ENOUGH_BYTES:
            answers += await asyncio.gather(*map(records.answer, queries[len(answers) :][:QUERIES_AT_ONCE]))
        body = protocol.pack_answers(answers)
        headers = {"Content-Type": "application/octet-stream", "Cache-Control": "no-store"}
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            body = await asyncio.to_thread(gzip.compress, body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        return web.Response(body=body, headers=headers)

    async def _rights(self, request: web.Request) -> Rights:
        namespace = request.match_info.get("namespace", ALL_NAMESPACES)
        names = set(request.query.getall(protocol.NAME_PARAMETER, ()))
        if len(names) > protocol.MAX_NAMES:
            raise InputError(f"{protocol.NAME_PARAMETER}: give at most {protocol.MAX_NAMES}")
        if not self._records.serves(namespace):
            raise web.HTTPNotFound(text=f"this release does not serve the namespace {namespace}")
        possible = [name for name in names if re.fullmatch(RESOURCE_NAME, name)]
        rights = await self._authorizer.rights_of(request[USER], namespace, possible)
        if rights.is_empty:
            raise web.HTTPForbidden(text=refusal(request[USER], namespace))
        return rights


def _failure(status: HTTPStatus, message: str) -> web.Response:
    document = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": message, "code": status.value}
    return web.json_response(document | {"reason": status.phrase.replace(" ", "")}, status=status.value)
