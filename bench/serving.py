"""`fastmf serve` under load: `python -m bench.serving [SECONDS [REQUESTS_A_SECOND [MODEL]]]`.

It serves Gowalla's `Recommender` on 127.0.0.1, and replaces the file halfway. Requests leave on a fixed
schedule, and a latency counts from the scheduled time, so a stall is charged to every request that it delays.
"""

import asyncio
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fastmf
from bench.ranking import gowalla

CONNECTIONS = 64


async def get(connection, path):
    reader, writer = connection
    writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
    return int(head.split()[1]), body


async def load(port, users, rate, replace_model):
    """Each request's latency, the number of errors, and whether the server reloaded."""
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(CONNECTIONS)]
    before = json.loads((await get(connections[0], "/health"))[1])
    latencies, errors = np.empty(len(users)), 0
    start = time.perf_counter() + 0.1

    async def client(first):
        nonlocal errors
        for number in range(first, len(users), CONNECTIONS):
            due = start + number / rate
            await asyncio.sleep(due - time.perf_counter())
            if number == len(users) // 2:
                replace_model()
            status, body = await get(connections[first], f"/recommend?user={users[number]}&n=10")
            latencies[number] = time.perf_counter() - due
            errors += status != 200 or body.count(b'"score"') != 10

    async with asyncio.timeout(3 * len(users) / rate + 10):
        await asyncio.gather(*map(client, range(CONNECTIONS)))
    after = json.loads((await get(connections[0], "/health"))[1])
    return latencies, errors, after["loaded_at"] != before["loaded_at"] and after["problem"] is None


def main(seconds=60, rate=1000, model_file=None):
    seconds, rate = int(seconds), int(rate)
    model = fastmf.load(model_file) if model_file else fastmf.Recommender().fit(gowalla()[0])
    users = np.random.default_rng(0).choice(model.user_ids_, seconds * rate).tolist()
    with tempfile.TemporaryDirectory() as folder:
        served, newer = Path(folder, "model"), Path(folder, "newer")
        model.save(served)
        shutil.copy(served, newer)
        command = [sys.executable, "-m", "fastmf", "serve", served, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.search(r":(\d+)/", server.stderr.readline())[1])
                latencies, errors, reloaded = asyncio.run(
                    load(port, users, rate, lambda: os.replace(newer, served))
                )
            finally:
                server.terminate()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    p50, p99, worst = 1000 * np.quantile(latencies, [0.5, 0.99, 1])
    print(f"{len(users):,} requests at {rate:,} a second: {errors} errors, reloaded: {reloaded}")
    print(f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, worst {worst:.1f} ms")
    print(f"the server took {usage.ru_utime + usage.ru_stime:.1f} CPU seconds, its start included")


if __name__ == "__main__":
    main(*sys.argv[1:])
