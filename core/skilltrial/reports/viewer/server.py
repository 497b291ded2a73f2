"""The viewer as a web application. Whoever serves it decides who may read what: it authenticates nobody."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from urllib.parse import quote

from aiohttp import hdrs, web

from skilltrial.errors import Blocked, InputError, Unavailable
from skilltrial.reports.page.shell import served_page
from skilltrial.reports.viewer.library import Document, Library

LibraryFor = Callable[[web.Request], Awaitable[Library]]
POLICY = "Content-Security-Policy"
# Only the page itself replaces this policy. Anything else, if a browser ever rendered it, could run and load nothing.
HEADERS = {
    POLICY: "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def viewer_application(library_for: LibraryFor, prefix: str = "") -> web.Application:
    """`library_for` may refuse a request by raising an HTTP error. `prefix` may hold aiohttp's variables."""
    text, policy = served_page()

    async def page(request: web.Request) -> web.Response:
        await library_for(request)
        return web.Response(text=text, content_type="text/html", headers={POLICY: f"{policy}; frame-ancestors 'none'"})

    async def data(request: web.Request) -> web.Response:
        # A link on another site may open the page, but only the page, or the user's own typing, may ask for data.
        # A browser adds Origin to a GET only if another origin asks.
        site = request.headers.get("Sec-Fetch-Site", "none")
        if site not in ("same-origin", "none") or hdrs.ORIGIN in request.headers:
            return _error(403, "another site may not read the viewer")
        try:
            document = await (await library_for(request)).document(request.match_info["document"])
        except (Blocked, InputError, Unavailable) as error:
            return _error(503, str(error))
        return _response(request, document) if document else _error(404, "the store has no such document")

    application = web.Application()
    application.router.add_get(f"{prefix}/", page)
    application.router.add_get(f"{prefix}/data/{{document:.+}}", data)
    application.on_response_prepare.append(_add_headers)
    return application


def _response(request: web.Request, document: Document) -> web.Response:
    if document.file_name is not None:
        name = quote(PurePosixPath(document.file_name).name or "file", safe="", errors="replace")
        disposition = {hdrs.CONTENT_DISPOSITION: f"attachment; filename*=UTF-8''{name}"}
        return web.Response(body=document.content, content_type="application/octet-stream", headers=disposition)
    tag = hashlib.sha256(document.content).hexdigest()[:32]
    if any(known.value == tag for known in request.if_none_match or ()):  # A proxy that compresses makes it weak.
        response = web.Response(status=304)
    else:
        response = web.Response(body=document.content, content_type="application/json")
    response.etag = tag
    return response


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
