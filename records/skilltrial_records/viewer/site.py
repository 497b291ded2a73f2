"""The viewer's addresses: /, /NAMESPACE/ and /NAMESPACE/NAME/. Every request is checked against the user's rights."""

from collections import OrderedDict
from collections.abc import Callable, Collection
from pathlib import Path

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.ports import Store
from skilltrial.reports.viewer.library import Library
from skilltrial.reports.viewer.server import POLICY, viewer_application
from skilltrial.store import layout
from skilltrial.store.cluster.address import ALL_NAMESPACES, NAMESPACE_NAME, RESOURCE_NAME, ClusterAddress
from skilltrial.store.cluster.read_only import ReadOnlyStore
from skilltrial.util.batches import in_batches
from skilltrial_records.permitted import PermittedRecords
from skilltrial_records.rights import REVIEWS_AT_ONCE, Authorizer, Rights, User, refusal
from skilltrial_records.viewer.sign_in import SignInProxy

SCOPE = f"/{{scope:{NAMESPACE_NAME}(?:/{RESOURCE_NAME})?}}"
OPEN_LIBRARIES = 24
LIST_PAGE = Path(__file__).with_name("namespaces.html")
LIST_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Site:
    def __init__(
        self,
        proxy: SignInProxy,
        authorizer: Authorizer,
        store_of: Callable[[str], Store],
        watch_namespaces: Collection[str],
    ) -> None:
        """`store_of` gives all of a namespace's records."""
        self._proxy, self._authorizer, self._store_of = proxy, authorizer, store_of
        self._watch_namespaces = watch_namespaces
        self._libraries: OrderedDict[Rights, Library] = OrderedDict()  # The least recently used comes first.
        self._list_page = jinja2.Template(LIST_PAGE.read_text(encoding="utf-8"), autoescape=True)

    def application(self) -> web.Application:
        application = viewer_application(self._library_for, SCOPE)
        application.middlewares.append(_naming_causes)
        application.router.add_get("/", self._namespaces)
        application.router.add_get(SCOPE, _add_slash)
        return application

    async def _namespaces(self, request: web.Request) -> web.Response:
        user, known = self._proxy.user_of(request), await self._known_namespaces()
        rights = await in_batches(lambda each: self._authorizer.rights_of(user, each), known, REVIEWS_AT_ONCE)
        text = self._list_page.render(user=user.name, namespaces=[r.namespace for r in rights if not r.is_empty])
        return web.Response(text=text, content_type="text/html", headers={POLICY: LIST_POLICY})

    async def _known_namespaces(self) -> list[str]:
        if self._watch_namespaces:
            return sorted(self._watch_namespaces)
        tops = [layout.RESOURCES, layout.ROUTINGS, layout.EVALUATIONS_V1]
        listings = await in_batches(self._store_of(ALL_NAMESPACES).folders, tops)
        return sorted({layout.name_of(folder) for folders in listings for folder in folders})

    async def _library_for(self, request: web.Request) -> Library:
        """Users with the same rights share one."""
        rights = await self._rights(self._proxy.user_of(request), *request.match_info["scope"].split("/"))
        if rights not in self._libraries:
            store = self._store_of(rights.namespace)
            permitted = ReadOnlyStore(PermittedRecords(store, rights, self._watch_namespaces).answer)
            self._libraries[rights] = Library(permitted, str(ClusterAddress(rights.namespace)))
        self._libraries.move_to_end(rights)
        if len(self._libraries) > OPEN_LIBRARIES:
            self._libraries.popitem(last=False)
        return self._libraries[rights]

    async def _rights(self, user: User, namespace: str, name: str | None = None) -> Rights:
        if self._watch_namespaces and namespace not in self._watch_namespaces:
            raise web.HTTPNotFound(text=f"This release does not serve the namespace {namespace}.")
        rights = await self._authorizer.rights_of(user, namespace, [name] if name else [])
        if rights.is_empty:
            raise web.HTTPForbidden(text=f"{refusal(user, namespace)}.")
        return rights.only(name) if name else rights


async def _add_slash(request: web.Request) -> web.Response:
    """The address is relative, since the proxy may put a path before it."""
    raise web.HTTPFound(f"{layout.name_of(request.match_info['scope'])}/")


@web.middleware
async def _naming_causes(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (Blocked, InputError, Unavailable) as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from error
