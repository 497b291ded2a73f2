"""On a cluster a token ends with the address of the gateway's replica that issued it, and is good only there."""

import ipaddress
import re

ADDRESS = re.compile(r"\.([0-9a-f]{8}|[0-9a-f]{32})$")


def token_suffix(address: str) -> str:
    """It is in hexadecimal, because a token is also the password in a proxy's URL."""
    return f".{ipaddress.ip_address(address).packed.hex()}"


def gateway_host_of(token: str) -> str | None:
    """As it is written in a URL. The tokens of the first release, and those of one machine, name none."""
    found = ADDRESS.search(token)
    return url_host(bytes.fromhex(found[1])) if found else None


def url_host(address: str | bytes) -> str:
    parsed = ipaddress.ip_address(address)
    return f"[{parsed}]" if parsed.version == 6 else str(parsed)
