"""`enface serve` on a free loopback port, and uploads to it."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit


@contextmanager
def serving(*options):
    """Yields the server's process, and its host and port."""
    command = [sys.executable, "-m", "enface", "serve", "--port", "0", *options]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
    ):
        try:
            yield server, urlsplit(server.stdout.readline()).netloc
        finally:
            server.terminate()


def post(connection, route, photo):
    """The status and the body of the answer to one photo's bytes."""
    body = b'--edge\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n%s\r\n--edge--\r\n' % photo
    connection.request("POST", f"/api/{route}", body, {"Content-Type": "multipart/form-data; boundary=edge"})
    with connection.getresponse() as response:
        return response.status, response.read()
