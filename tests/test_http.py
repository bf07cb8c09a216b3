import base64
import io
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from conftest import ASTRONAUT, CAMERA, HOPPER, png_claiming, serving
from PIL import Image

httpx = pytest.importorskip("httpx")
pytest.importorskip("fastapi")

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), "--max-megabytes", 1) as printed:
        yield printed


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        yield client


def upload(path, field="photo"):
    return {field: (path.name, path.read_bytes())}


def test_one_photo_gives_one_answer_everywhere(client, run, model):
    assert (
        client.post("/api/detect", files=upload(HOPPER)).json()["faces"]
        == run("detect", HOPPER, "--json").rows[0]["faces"]
    )
    assert np.allclose(
        client.post("/api/embed", files=upload(HOPPER)).json()["embedding"], model.embed(HOPPER), atol=1e-6
    )
    for query in ({}, {"all_faces": True}):
        (face,) = client.post("/api/normalize", files=upload(CAMERA), params=query).json()["faces"]
        assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(face["portrait"]))), model.normalize(CAMERA))
    verdict = client.post("/api/verify", files=upload(HOPPER, "a") | upload(ASTRONAUT, "b")).json()
    assert verdict == pytest.approx(run("verify", HOPPER, ASTRONAUT, "--json").rows[0] | {"far": 1e-3}, abs=1e-5)


def test_requests_that_share_a_batch_get_their_own_answers(client, model):
    photos, answers = [HOPPER, ASTRONAUT, CAMERA, Path(__file__)] * 4, {}

    def ask(row):
        answers[row] = client.post("/api/embed", files=upload(photos[row]))

    threads = [threading.Thread(target=ask, args=[row]) for row in range(len(photos))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [answers[row].status_code for row in range(16)] == [200, 200, 200, 422] * 4
    embeddings = [answers[row].json()["embedding"] for row in range(16) if row % 4 < 3]
    assert np.allclose(embeddings, np.tile(model.embed(photos[:3]), (4, 1)), atol=1e-4)


def test_nothing_is_stored_but_what_is_enrolled(tmp_path, both):
    (folder := tmp_path / "cwd").mkdir()
    with serving(folder) as address, httpx.Client(base_url=address, trust_env=False, timeout=60) as client:

        def names():
            return {face["name"] for face in client.post("/api/identify", files=upload(both)).json()["faces"]}

        assert (names(), client.get("/api/people").json(), list(folder.iterdir())) == ({None}, [], [])
        assert (
            client.post("/api/people", data={"name": "a/b?"}, files=upload(HOPPER, "photos")).json()[0]["status"]
            == "added"
        )
        assert client.patch("/api/people", params={"name": "a/b?", "new_name": "Grace"}).status_code == 204
        assert names() == {"Grace", None}
        assert [client.delete("/api/people", params={"name": "Grace"}).status_code for _ in range(2)] == [204, 404]
        assert names() == {None}


def test_bad_photos_are_named(client, blank):
    assert client.post("/api/embed", files=upload(blank)).json() == {"detail": "blank.png: no face"}
    assert client.post("/api/verify", files=upload(blank, "a") | upload(blank, "b")).status_code == 422
    assert client.post("/api/detect", files={"photo": ("wide.png", png_claiming(9000, 9000))}).status_code == 413


def test_a_path_is_no_upload(client):
    assert client.post("/api/detect", data={"photo": str(HOPPER)}).status_code == 422


def test_bytes_are_capped_with_or_without_a_stated_length(client):
    assert client.post("/api/detect", files={"photo": bytes(2**20 + 1)}).status_code == 413
    start = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=x"}
    assert client.post("/api/detect", content=iter([start, bytes(2**20)]), headers=headers).status_code == 413


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_other_sites_are_refused(client, address, headers):
    assert client.get("/api/people", headers={"origin": address.rstrip("/")}).status_code == 200
    assert client.get("/api/people", headers=headers).status_code == 403


def test_waiting_requests_are_capped(tmp_path):
    with serving(tmp_path, "--max-waiting", 1) as address, httpx.Client(base_url=address, trust_env=False) as client:
        with socket.create_connection((client.base_url.host, client.base_url.port)) as stalled:
            head = "POST /api/detect HTTP/1.1", "Host: localhost", "Content-Length: 9", "Expect: 100-continue"
            stalled.sendall("\r\n".join([*head, "Content-Type: multipart/form-data; boundary=x", "", ""]).encode())
            assert b"100 Continue" in stalled.recv(100)
            assert (client.get("/api/people").status_code, client.get("/").status_code) == (429, 200)
        assert any(client.get("/api/people").status_code == 200 for _ in range(100))


def test_a_name_beyond_loopback_needs_the_printed_token(tmp_path):
    with serving(tmp_path, "--allow-host", "faces.example") as printed:
        address, token = printed.split("#token=")
        with httpx.Client(base_url=address, trust_env=False, headers={"host": "faces.example"}) as client:
            tries = [{}, {"authorization": f"Bearer {TOKEN}"}, {"authorization": f"Bearer {token}"}]
            assert [client.get("/api/people", headers=headers).status_code for headers in tries] == [401, 401, 200]


def test_an_address_beyond_loopback_gets_a_token(run, monkeypatch):
    # No such socket is opened: the server is given a loopback one, and never started.
    monkeypatch.setattr(socket, "create_server", lambda *_, real=socket.create_server, **__: real(("127.0.0.1", 0)))
    monkeypatch.setattr("uvicorn.Server.run", lambda _, sockets: sockets[0].close())
    assert "#token=" in run("serve", "--host", "0.0.0.0").out
    assert "#token=" not in run("serve").out


def test_generated_requests_find_no_server_error(address, tmp_path):
    pytest.importorskip("schemathesis")
    options = "--checks not_a_server_error,response_schema_conformance --seed 1 --max-examples 15"
    options += " --phases examples,coverage,fuzzing"
    command = [
        sys.executable,
        "-c",
        "from schemathesis.cli import schemathesis; schemathesis()",
        "run",
        f"{address}openapi.json",
    ]
    outcome = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout
    assert "Tested: 9" in outcome.stdout
