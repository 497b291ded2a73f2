"""Imports litellm so that it downloads nothing and says nothing, and gives it the pass-through's network."""

import logging
import os
import urllib.request
import warnings
from urllib.parse import urlsplit

from skilltrial_gateway.network import ca_bundle, impatient_socket

# Left alone, litellm downloads its tables at import and reads any .env file that it finds.
os.environ["LITELLM_MODE"] = "PRODUCTION"
for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
    os.environ[f"LITELLM_LOCAL_{table}"] = "True"

import litellm  # noqa: E402
from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER  # noqa: E402
from litellm.llms.custom_httpx import http_handler  # noqa: E402

__all__ = ["close_clients", "litellm", "share_network"]

warnings.filterwarnings("ignore", module=r"(litellm|pydantic)\.")  # They are about litellm's own types.
litellm.suppress_debug_info = True
litellm.telemetry = False
http_handler.build_aiohttp_keepalive_socket_factory = lambda: impatient_socket  # It has no setting for this.
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # Every failure is reported as a fault already.


def share_network(provider: str, address: str | None) -> None:
    """litellm and its providers' sign-ins take their proxy and their authorities only from global settings."""
    litellm.ssl_verify = ca_bundle()
    if provider.startswith(("vertex_ai", "azure")):
        os.environ.setdefault("REQUESTS_CA_BUNDLE", ca_bundle())
    proxies, url = urllib.request.getproxies_environment(), urlsplit(address or "")
    is_local = url.scheme == "http" and not urllib.request.proxy_bypass(url.hostname or "")
    if is_local and proxies.keys() & {"http", "all"}:
        os.environ["no_proxy"] = ",".join(filter(None, (proxies.get("no"), url.hostname)))


async def close_clients() -> None:
    GLOBAL_LOGGING_WORKER.start()  # This moves it to the running loop, if an earlier evaluation had another.
    await GLOBAL_LOGGING_WORKER.stop(discard_pending=True)  # Its tasks would outlive their event loop.
    await litellm.close_litellm_async_clients()
