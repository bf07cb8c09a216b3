"""The server under 16 clients, against the library: python benchmarks/http_load.py PHOTOS [ROUTE] [SECONDS]

Linux only: the server's processor time and memory are read from /proc.
"""

import http.client
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loopback import post, serving

import enface

CLIENTS = 16


def usage(process):
    """Processor seconds so far, and resident megabytes."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf(
        "SC_PAGESIZE"
    ) / 1e6


def library_rate(photos, route):
    model = enface.load()
    list(model.scan(photos[:16], route))
    started = time.process_time()
    return sum(len(scan.sightings) for scan in model.scan(photos, route)) / (time.process_time() - started)


def client(address, route, photos, until):
    connection, statuses = http.client.HTTPConnection(address), Counter()
    while time.monotonic() < until:
        statuses[post(connection, route, photos[statuses.total() % len(photos)])[0]] += 1
    return statuses


def main(folder, route="normalize", seconds="60"):
    photos, seconds = [path.read_bytes() for path in sorted(Path(folder).rglob("*.jpg"))[:320]], float(seconds)
    before = library_rate(photos, route)
    with serving() as (server, address):
        started, until, memory = usage(server)[0], time.monotonic() + seconds, []
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, address, route, photos[n::CLIENTS], until) for n in range(CLIENTS)]
            for _ in range(6):
                time.sleep(seconds / 6)
                memory.append(round(usage(server)[1]))
        statuses = sum((one.result() for one in clients), Counter())
        served = statuses[200] / (usage(server)[0] - started)
    library = (before + library_rate(photos, route)) / 2
    print(f"{route}: statuses {dict(statuses)}, memory in MB {memory}")
    print(f"faces a processor second: server {served:.1f}, library {library:.1f}, {served / library:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
