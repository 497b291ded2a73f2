"""The page as one HTML file that loads nothing: with its documents packed inside, or asking a server for them."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import jinja2

from skilltrial.reports.viewer.model import CATALOG, Catalog

FOLDER = Path(__file__).parent
LIBRARIES = {
    "preact": "preact-11.3.0/preact.mjs",
    "preact/hooks": "preact-11.3.0/hooks.mjs",
    "htm": "htm-3.1.1/htm.mjs",
}
# Documents compress better together, but the page must unpack a whole pack to read one of them.
PACK_BYTES = 500_000


def static_page(documents: Mapping[str, bytes]) -> str:
    catalog = Catalog.model_validate_json(documents[CATALOG])
    return _render(catalog.title, "'none'", catalog, _packs(documents))[0]


def served_page() -> tuple[str, str]:
    """The page, and its Content-Security-Policy."""
    return _render("skilltrial", "'self'", None, [])


def _render(title: str, connections: str, catalog: Catalog | None, packs: list[str]) -> tuple[str, str]:
    import_map = _import_map()
    # A nonce, unlike a hash, also admits the modules that a script imports. It need not be secret: the page parses no
    # HTML but a preview's, whose frame runs no script. It is derived, so that one store always gives one file.
    nonce = hashlib.sha256(import_map.encode()).hexdigest()[:32]
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; "
        f"connect-src {connections}; base-uri 'none'; form-action 'none'"
    )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = environment.from_string(_text_of("shell.html")).render(
        title=title,
        catalog=catalog,
        packs=packs,
        policy=policy,
        nonce=nonce,
        import_map=import_map,
        style=_text_of("styles/*.css"),
        icon=_text_of("icon.svg"),
        licences=_text_of("vendor/*/LICENSE"),
    )
    return page, policy


def _text_of(pattern: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob(pattern)))


def _import_map() -> str:
    """It holds each module as a data: URL, so the modules need no bundler. They import each other as page/PATH."""
    scripts = FOLDER / "scripts"
    paths = {f"page/{path.relative_to(scripts).as_posix()}": path for path in sorted(scripts.rglob("*.js"))}
    paths |= {name: FOLDER / "vendor" / path for name, path in LIBRARIES.items()}
    urls = {name: f"data:text/javascript;base64,{_base64(path.read_bytes())}" for name, path in paths.items()}
    return json.dumps({"imports": urls}, indent=1)


def _packs(documents: Mapping[str, bytes]) -> list[str]:
    """The first pack is an index, which gives each document's pack, start and end."""
    packs, index = [bytearray()], {}
    for name, content in documents.items():
        if len(packs[-1]) + len(content) > PACK_BYTES:
            packs.append(bytearray())
        index[name] = len(packs), len(packs[-1]), len(packs[-1]) + len(content)
        packs[-1] += content
    contents = [json.dumps(index).encode(), *map(bytes, packs)]
    return [_base64(gzip.compress(content, compresslevel=6, mtime=0)) for content in contents]


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
