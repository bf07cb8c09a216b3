"""`enface serve`."""

import re
import secrets
import socket
from pathlib import Path
from typing import Annotated

from typer import Option

from enface.api import load
from enface.cli import options
from enface.cli.printing import complain, say
from enface.errors import ConfigError, explain
from enface.extras import needs_extra


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    gallery: Annotated[Path, Option(metavar="FILE", help="Made at the first enrolment.")] = Path("enface-gallery.db"),
    token: Annotated[str | None, Option(envvar="ENFACE_TOKEN", help="Default off loopback: a random one.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="Also answer to this host name.")] = None,
    max_megabytes: Annotated[int, Option(min=1, help="The largest request.")] = 32,
    max_waiting: Annotated[int, Option(min=1, help="Requests in progress before others get 429.")] = 32,
    pack: options.PackPath = None,
    recognizer: options.RecognizerName = None,
    mode: options.Mode = options.ModeName.raw,
    device: options.Device = options.DeviceName.cpu,
) -> None:
    """Serve a page to try enface in, and its HTTP API."""
    with needs_extra("web"):
        import python_multipart  # noqa: F401 (FastAPI would report it with a wrong command)
        import uvicorn

        from enface.web.app import create_app
        from enface.web.guard import Policy, is_loopback
    if token is not None and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
        raise ConfigError("--token needs 16 or more letters, digits or any of - . _ ~")
    # Another host name means that a proxy brings in requests from elsewhere.
    if token is None and (allow_host or not is_loopback(host)):
        token = secrets.token_urlsafe(24)
    names = frozenset(name.lower() for name in [host, *(allow_host or [])])
    policy = Policy(token, names, max_megabytes * 2**20, max_waiting)
    app = create_app(load(pack, recognizer=recognizer, mode=mode.value, device=device.value), gallery, policy)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"{host} port {port}: {explain(error)}; choose another --port or --host") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    say(f"http://{shown}:{listener.getsockname()[1]}/" + (f"#token={token}" if token else ""))
    complain(f"open that address in a browser. People are kept in {gallery}. Ctrl-C stops.")
    # No access log: it would record people's names.
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, ws="none")).run([listener])
