"""The addresses at which a dashboard server can be reached."""

import socket
from urllib.parse import urlsplit

import psutil

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
WILDCARD_HOSTS = ("0.0.0.0", "::")
_UNROUTABLE_PREFIXES = ("127.", "169.254.")
"""Loopback, and the link-local range that an interface uses when it has no network."""


def list_external_hosts(bind_address: str) -> list[str]:
    """Return the hosts at which other machines reach a server bound to `bind_address`."""
    if bind_address not in WILDCARD_HOSTS:
        return [] if bind_address in LOOPBACK_HOSTS else [bind_address]
    active_interfaces = {interface for interface, stats in psutil.net_if_stats().items() if stats.isup}
    return [
        entry.address
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if interface in active_interfaces
        and entry.family == socket.AF_INET
        and not entry.address.startswith(_UNROUTABLE_PREFIXES)
    ]


def build_external_url(url: str, bind_address: str) -> str | None:
    """Return `url` as other machines can open it, without its query, or None if they cannot."""
    parts = urlsplit(url)._replace(query="", fragment="")
    if parts.hostname not in LOOPBACK_HOSTS + WILDCARD_HOSTS:
        return parts.geturl()
    hosts = list_external_hosts(bind_address)
    return format_server_url(hosts[0], parts.port or 80) + parts.path if hosts else None


def format_server_url(host: str, port: int) -> str:
    """Return the HTTP URL of `host` and `port`, with an IPv6 host in brackets."""
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
