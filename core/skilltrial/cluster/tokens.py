"""On a cluster a token ends with the address of the gateway's replica that issued it, and is good only there."""

import ipaddress
import re

from skilltrial.cluster.installation import SANDBOX_PORT
from skilltrial.cluster.replicas import TLS_PORT

ADDRESS = re.compile(r"(?P<tls>\.tls)?\.(?P<address>[0-9a-f]{8}|[0-9a-f]{32})$")


def token_suffix(address: str, has_tls: bool = False) -> str:
    """It is in hexadecimal, because a token is also the password in a proxy's URL."""
    return f"{'.tls' if has_tls else ''}.{ipaddress.ip_address(address).packed.hex()}"


def gateway_host_of(token: str) -> str | None:
    """As it is written in a URL. The tokens of the first release, and those of one machine, name none."""
    found = ADDRESS.search(token)
    return url_host(bytes.fromhex(found["address"])) if found else None


def gateway_url_of(token: str) -> str | None:
    """Where a service makes model calls with it. Replicas with and without TLS run side by side in an upgrade."""
    if not (found := ADDRESS.search(token)):
        return None
    host = gateway_host_of(token)
    return f"https://{host}:{TLS_PORT}" if found["tls"] else f"http://{host}:{SANDBOX_PORT}"


def url_host(address: str | bytes) -> str:
    parsed = ipaddress.ip_address(address)
    return f"[{parsed}]" if parsed.version == 6 else str(parsed)
