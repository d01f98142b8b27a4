"""Whether an address is this machine's own."""

import ipaddress
from urllib.parse import urlsplit

from localjudge.errors import InputError


def is_loopback(address: str) -> bool:
    """From its spelling alone: looking a name up would already be using the network."""
    try:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_loopback(address: str) -> None:
    if not is_loopback(address):
        raise InputError(
            "--offline allows a server or a cluster only on loopback, as at 127.0.0.1."
        )
