"""The one rule for which addresses are reached through a proxy."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """HTTPS_PROXY for an https address that NO_PROXY does not cover, by name or by CIDR.

    Plain HTTP is never proxied, since the proxy would see its credentials. aiohttp's `trust_env`
    would also send the passwords in ~/.netrc, and knows no CIDRs.
    """
    parts, proxies = urlsplit(url), getproxies()
    if parts.scheme != "https" or "https" not in proxies or proxy_bypass(parts.netloc):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):  # either is a name
            if ip_address(parts.hostname or "") in ip_network(entry.strip(), strict=False):
                return None
    return proxies["https"] if "://" in proxies["https"] else f"http://{proxies['https']}"
