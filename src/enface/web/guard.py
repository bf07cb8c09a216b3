"""What every request must pass before the application sees it."""

import asyncio
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_UPLOAD_SECONDS = 120
_RESPONSE_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Policy:
    token: str | None = None
    host_names: frozenset[str] = frozenset()
    """Besides localhost and bare addresses, which no other site's name can be made to stand for."""
    max_bytes: int = 32 * 2**20
    max_waiting: int = 32


def is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


class Guard:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self.app, self.policy, self._waiting = app, policy, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RESPONSE_HEADERS]
            await send(message)

        is_api = scope["path"].startswith("/api/")
        if refusal := self._refusal(Headers(scope=scope), is_api):
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, send_with_headers)
        self._waiting += is_api
        try:
            await self.app(scope, self._capped(receive), send_with_headers)
        finally:
            self._waiting -= is_api

    def _refusal(self, headers: Headers, is_api: bool) -> HTTPException | None:
        policy, host = self.policy, headers.get("host", "").lower()
        if not self._knows(host):
            return HTTPException(403, "this server does not answer to that host name; see --allow-host")
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return HTTPException(403, "requests from other sites are refused")
        if not is_api:
            return None
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return HTTPException(403, "requests from other sites are refused")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if policy.token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), policy.token.encode())
        ):
            return HTTPException(
                401, "this server needs its token; open the address that it printed", {"www-authenticate": "Bearer"}
            )
        if int(headers.get("content-length", 0)) > policy.max_bytes:
            return self._too_large()
        if self._waiting >= policy.max_waiting:
            return HTTPException(429, "the server is busy; try again in a moment", {"retry-after": "1"})
        return None

    def _knows(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        if self.policy.token and _address(name):
            return True
        return is_loopback(name) or name in self.policy.host_names

    def _capped(self, receive: Receive) -> Receive:
        """A body need not state its length, and a stalled one would hold its place for ever."""
        received, deadline = 0, asyncio.get_running_loop().time() + _UPLOAD_SECONDS

        async def capped() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError as error:
                raise HTTPException(408, f"the upload took more than {_UPLOAD_SECONDS} seconds") from error
            received += len(message.get("body", b""))
            if received > self.policy.max_bytes:
                raise self._too_large()
            return message

        return capped

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the upload is larger than the limit of {self.policy.max_bytes / 2**20:g} MB")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
