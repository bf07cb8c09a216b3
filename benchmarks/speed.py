"""enface beside its peers, from a file on disk to embeddings: python benchmarks/speed.py TEST_DATA PUBLISHED_PACK

PUBLISHED_PACK comes from `enface pack import`. face_recognition joins in if it is installed. The contenders take
turns, so that each meets the same noise, and the figures are medians. Linux only; keep the machine idle.
"""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from loopback import post, serving
from peers import yunet_edgeface
from workloads import folder_of, make_workloads

import enface

PEERS = Path(__file__).parent / "peers"
CLIENTS = 16
# A child starts with its parent's peak memory, so a small process starts the one that is measured.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def timed(function):
    started = time.perf_counter()
    count = len(function())
    return time.perf_counter() - started, f"{count} found"


def whole_process(output, *arguments):
    output.unlink(missing_ok=True)
    measured = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, sys.executable, *map(str, arguments)])
    if not output.exists():
        raise SystemExit(f"{arguments} wrote no {output}")
    seconds, megabytes = map(float, measured.split())
    return seconds, f"{megabytes:.0f} MB"


def race(title, contenders, rounds):
    """Print each contender's median time, and how many times the first one's that is."""
    results = [[contender() for contender in contenders.values()] for _ in range(rounds)]
    times = [median(seconds for seconds, _ in column) for column in zip(*results, strict=True)]
    for name, seconds, (_, note) in zip(contenders, times, results[-1], strict=True):
        print(f"{title:32}{name:28}{1000 * seconds:10.1f} ms{seconds / times[0]:8.2f}x  {note}", flush=True)


def library(model, work):
    scans = model.scan(work.path, "embed", face=None if work.every_face else 1)
    return [sighting.signature for scan in scans for sighting in scan.sightings]


def over_http(address, work):
    def client(paths):
        connection, route = http.client.HTTPConnection(address), "identify" if work.every_face else "embed"
        answers = [post(connection, route, path.read_bytes()) for path in paths]
        return [face for status, body in answers if status == 200 for face in json.loads(body).get("faces", [body])]

    if work.path.is_file():
        return client([work.path])
    paths = sorted(work.path.iterdir())
    with ThreadPoolExecutor(CLIENTS) as pool:
        return [face for faces in pool.map(client, [paths[n::CLIENTS] for n in range(CLIENTS)]) for face in faces]


def race_warm(work, model, address, published):
    peer, is_photo = yunet_edgeface.Peer(published, work.path), work.path.suffix == ".jpg"
    contenders = {
        "enface": partial(library, model, work),
        "YuNet + EdgeFace": partial(peer, work.path, work.every_face),
    }
    if work.path.suffix != ".mp4":  # The server takes no video.
        contenders["enface over HTTP"] = partial(over_http, address, work)
    race(
        f"{work.name}, loaded", {name: partial(timed, call) for name, call in contenders.items()}, 41 if is_photo else 3
    )
    if is_photo and find_spec("face_recognition"):
        from peers.plain_face_recognition import embed

        slow = {"enface": contenders["enface"], "face_recognition": partial(embed, work.path, work.every_face)}
        race(f"{work.name}, loaded", {name: partial(timed, call) for name, call in slow.items()}, 3)


def race_commands(work, pack, published, scratch):
    which, ours, theirs = "all" if work.every_face else "main", scratch / "out.npz", scratch / "out.npy"
    command = ["embed", work.path, "-o", ours]
    if work.every_face and work.path.suffix == ".jpg":  # `embed` takes one face a photo.
        ours = scratch / "out.csv"
        command = ["identify", work.path, "--gallery", scratch / "gallery.db", "--csv", ours]
    contenders = {
        "enface": partial(whole_process, ours, "-m", "enface", *command, *pack),
        "YuNet + EdgeFace": partial(
            whole_process, theirs, PEERS / "yunet_edgeface.py", published, which, work.path, theirs
        ),
    }
    if work.path.suffix == ".jpg" and find_spec("face_recognition"):
        script = PEERS / "plain_face_recognition.py"
        contenders["face_recognition"] = partial(whole_process, theirs, script, which, work.path, theirs)
    race(f"{work.name}, command", contenders, 3)


def main(data, published, pack, only):
    model, chosen = enface.load(pack), ["--pack", str(pack.absolute())] if pack else []
    with tempfile.TemporaryDirectory() as folder, serving(*chosen) as (_, address):
        workloads = make_workloads(data, scratch := Path(folder))
        crop, many = workloads[0].path, sorted(workloads[3].path.iterdir())
        with enface.Gallery(scratch / "gallery.db", model) as gallery:
            gallery.add("someone", crop)
        for work in (work for work in workloads if only in work.name):
            race_warm(work, model, address, published)
            race_commands(work, chosen, published, scratch)
        if only in "cold start":
            portrait, marker = scratch / f"{crop.stem}.png", scratch / "imported"
            imports = partial(whole_process, marker, "-c", f"import onnxruntime, cv2; open({str(marker)!r}, 'w')")
            normalize = partial(whole_process, portrait, "-m", "enface", "normalize", crop, "-o", scratch, *chosen)
            race("cold start", {"import onnxruntime, cv2": imports, "enface normalize": normalize}, 15)
        if only in "memory":
            folders = {"2,000": workloads[3].path, "20,000": folder_of(many, 20_000, scratch / "20000")}
            embed = partial(
                whole_process, scratch / "out.npz", "-m", "enface", "embed", "-o", scratch / "out.npz", *chosen
            )
            race("memory", {f"enface embed, {count}": partial(embed, path) for count, path in folders.items()}, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("--pack", type=Path, help="default: the bundled pack")
    parser.add_argument("--only", default="", help="a part of one workload's name, such as folder or cold")
    main(**vars(parser.parse_args()))
