"""The service under simulated operators at the paper's rates, with senders and clients beside it.

load     many operators: lost samples and latencies, alone and beside a retraining job (5 min)
single   1 operator: CPU beside MNE-LSL and NeuroKit2; state route beside an empty one (needs wrk)
history  opening a session for a person with 100 earlier ones, beside a new person
shift    memory and threads over a replayed 8-hour shift
"""

import argparse
import asyncio
import http.client
import itertools
import json
import multiprocessing
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import pylsl
import senders
from tables import study_table
from websockets.asyncio.client import connect

from physiotrust.analysis.extraction import Source, extract_table
from physiotrust.analysis.training import TrainOptions, train_table
from physiotrust.features.sensors.registry import module
from physiotrust.streams.io.xdf import write_xdf
from physiotrust.streams.live.loopback import confine
from physiotrust.streams.simulator import Design, simulate_session, simulate_study, study_for
from physiotrust.tabular import csv_text

SPAWN = multiprocessing.get_context("spawn")
TYPES = {
    "ecg": "ECG",
    "eda": "EDA",
    "rsp": "Respiration",
    "eeg": "EEG",
    "fnirs": "NIRS",
    "eye": "Gaze",
}
COHORT = Design(participants=10, sessions=1, trials=4, epochs=6, effect=5.0)


def train(folder):
    files = simulate_study(COHORT, folder / "cohort")
    table = extract_table([Source(file, study_for(COHORT)) for file in files]).table
    train_table(table, TrainOptions(repeats=3, splits=2, jobs=1)).model.save(folder / "model.json")


@contextmanager
def command(*args):
    process = subprocess.Popen([sys.executable, *map(str, args)], stdout=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def service(folder):
    options = ("--model", folder / "model.json") if folder else ("--no-lsl",)
    with command("-m", "physiotrust", "serve", *options, "--port", 0, "--json") as process:
        url = json.loads(process.stdout.readline())["url"]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            while client.get("/readyz").is_error:
                time.sleep(0.2)
            yield client, psutil.Process(process.pid)


@contextmanager
def operators(client, count):
    """Open sessions and send to them, out of step, as operators are. Then count lost samples."""
    names = [f"operator{index}" for index in range(count)]
    ids = [client.post("/v1/sessions", json={"participant": name}).json()["id"] for name in names]
    started, stop, counts = SPAWN.Event(), SPAWN.Event(), SPAWN.Queue()
    sender = SPAWN.Process(
        target=senders.send, args=(names, 0.813, started, stop, counts), daemon=True
    )
    sender.start()
    if not started.wait(120):
        raise SystemExit("The service did not connect to every stream.")
    try:
        yield ids
    finally:
        stop.set()
    sent = counts.get()
    time.sleep(3.5)
    total = lost = 0
    for name, session in zip(names, ids, strict=True):
        for sensor, state in client.get(f"/v1/sessions/{session}/state").json()["sensors"].items():
            total += sent[name, TYPES[sensor]]
            lost += sent[name, TYPES[sensor]] - state["samples"]
    print(f"\nSamples lost: {lost} of {total:,}")
    sender.join()


def await_estimates(client, ids):
    for session in ids:
        while client.get(f"/v1/sessions/{session}/state").json()["trust"] is None:
            time.sleep(0.5)


def poll(port, ids, seconds, results):
    """200 requests a second. Each is timed from when it was due, so a stall counts in full."""
    connection, latencies_s = http.client.HTTPConnection("127.0.0.1", port), []
    results.put("started")
    zero_s, stale = time.perf_counter(), 0
    for index in range(int(seconds * 200)):
        due_s = zero_s + index / 200
        if (early_s := due_s - time.perf_counter()) > 0:
            time.sleep(early_s)
            due_s = time.perf_counter()
        connection.request("GET", f"/v1/sessions/{ids[index % len(ids)]}/state")
        stale += bool(re.search(rb'"trust": ?null', connection.getresponse().read()))
        latencies_s.append(time.perf_counter() - due_s)
    results.put((latencies_s, stale / len(latencies_s)))


async def listen(port, ids, seconds):
    """From the end of each new window to its arrival: for epochs, and for sliding windows."""
    latencies_s = {"epoch": [], "sliding": []}

    async def one(session):
        async with connect(f"ws://127.0.0.1:{port}/v1/sessions/{session}/stream") as stream:
            last_s = json.loads(await stream.recv())["window_end_s"]
            async for message in stream:
                now_s, state = pylsl.local_clock(), json.loads(message)
                if state["window_end_s"] != last_s:
                    last_s = state["window_end_s"]
                    paused_s = state["time_s"] - state["stage"]["elapsed_s"]
                    kind = "epoch" if abs(paused_s - last_s) < 1e-4 else "sliding"
                    latencies_s[kind].append(now_s - last_s)

    tasks = [asyncio.create_task(one(session)) for session in ids]
    await asyncio.sleep(seconds)
    for task in tasks:
        task.cancel()
    return latencies_s


def cpu_share(process, work):
    """In cores, with the process's feature workers but not its retraining."""
    workers = [child for child in process.children() if "--multiprocessing-fork" in child.cmdline()]

    def spent_s():
        return sum(sum(each.cpu_times()[:2]) for each in (process, *workers))

    before_s, started_s = spent_s(), time.perf_counter()
    result = work()
    return result, (spent_s() - before_s) / (time.perf_counter() - started_s)


def spread_ms(seconds):
    p50, p99, top = np.percentile(seconds, (50, 99, 100)) * 1000
    return f"{p50:.1f} / {p99:.1f} / {top:.0f} (n = {len(seconds)})"


def load(folder, seconds, count):
    with service(folder) as (client, process), operators(client, count) as ids:
        port = client.base_url.port
        await_estimates(client, ids)
        columns = "Epoch to WebSocket | Sliding window | REST state | No estimate | CPU"
        print(f"| p50 / p99 / worst, ms | {columns} |\n" + "| --- " * 6 + "|", flush=True)
        for name in ("Serving", "Serving and retraining"):
            if "retraining" in name:
                options = {"features": "*", "repeats": 1000, "splits": 100, "force": True}
                reply = client.post(
                    "/v1/jobs/table",
                    params=options,
                    content=csv_text(study_table()),
                    headers={"content-type": "text/csv"},
                )
                job = reply.raise_for_status().json()["id"]
            results = SPAWN.Queue()
            SPAWN.Process(target=poll, args=(port, ids, seconds, results), daemon=True).start()
            results.get()
            pushed, cores = cpu_share(process, lambda: asyncio.run(listen(port, ids, seconds)))
            polled, stale = results.get()
            cells = " | ".join(map(spread_ms, (pushed["epoch"], pushed["sliding"], polled)))
            print(f"| {name} | {cells} | {stale:.1%} | {cores:.2f} cores |", flush=True)
        if (status := client.get(f"/v1/jobs/{job}").json()["status"]) != "running":
            raise SystemExit(f"The retraining job was {status} before the measurement ended.")
        client.post(f"/v1/jobs/{job}/cancel")


def peer_loop(ready):
    """Five sensors once a second, on our windows, with ICA applied. No eye features or storage."""
    import warnings

    import epoch
    from mne_lsl.lsl import resolve_streams
    from mne_lsl.stream import StreamLSL
    from threadpoolctl import threadpool_limits

    warnings.simplefilter("ignore")
    threadpool_limits(1)  # idle BLAS threads spin, which would count against it
    length_s = {sensor: 45 + module(sensor).LOOKBACK_S for sensor in TYPES}
    cleaning = np.random.default_rng(0).normal(size=(19, 19))
    found = {info.stype: info for info in resolve_streams(3)}
    streams = {
        sensor: StreamLSL(length_s[sensor] + 1, source_id=found[kind].source_id).connect(
            acquisition_delay=None
        )
        for sensor, kind in TYPES.items()
    }
    for second in itertools.count():
        for sensor, stream in streams.items():
            stream.acquire()  # once a second, which is its cheapest setting
            if second > 62 and sensor in epoch.LEAN:
                data, _ = stream.get_data(length_s[sensor], exclude=())
                data = cleaning @ data if sensor == "eeg" else data
                epoch.LEAN[sensor](data, epoch.RATES_HZ[sensor])
                ready.set()
        time.sleep(1 - time.monotonic() % 1)


EMPTY = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/")
async def empty():
    return fastapi.Response()
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
"""


def requests_per_s(url):
    report = subprocess.check_output(["wrk", "-t1", "-c8", "-d5s", url], text=True)
    if "Non-2xx" in report:
        raise SystemExit(report)
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


def single(folder, seconds):
    with service(folder) as (client, process), operators(client, 1) as ids:
        ready = SPAWN.Event()
        peer = SPAWN.Process(target=peer_loop, args=(ready,), daemon=True)
        peer.start()
        await_estimates(client, ids)
        if not ready.wait(60):
            raise SystemExit("The peer loop did not start.")
        (_, ours), theirs = cpu_share(
            psutil.Process(peer.pid), lambda: cpu_share(process, lambda: time.sleep(seconds))
        )
        peer.kill()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with command("-c", EMPTY, port):
            time.sleep(3)
            urls = (f"{client.base_url}/v1/sessions/{ids[0]}/state", f"http://127.0.0.1:{port}/")
            state, empty = np.median([[*map(requests_per_s, urls)] for _ in range(3)], axis=0)
        print("| One operator | physiotrust | Peer | Ratio |\n| --- | --- | --- | --- |")
        print(
            f"| CPU, ms a second | {ours * 1000:.1f} | {theirs * 1000:.1f} | {ours / theirs:.2f} |"
        )
        print(f"| Requests a second | {state:,.0f} | {empty:,.0f} | {state / empty:.2f} |")


def shift(folder, seconds):
    """One recording looped for 8 hours of data time, each 2 hours of it in `seconds`."""
    write_xdf(
        folder / "one.xdf", simulate_session(replace(senders.DESIGN, trials=2, epochs=8), 50, 0)
    )
    replay = (
        "replay",
        folder / "one.xdf",
        "--loop",
        "--speed",
        7200 / seconds,
        "--participant",
        "p",
    )
    with service(folder) as (client, process), command("-m", "physiotrust", *replay):
        session = client.post("/v1/sessions", json={"participant": "p"}).json()["id"]
        await_estimates(client, [session])
        url = f"/v1/sessions/{session}"
        zero_s = client.get(f"{url}/state").json()["time_s"]
        print("| Hour | Peak memory (MB) | Threads | Ratings so far |\n| --- | --- | --- | --- |")
        for hour in range(1, 9):
            peak = 0
            while client.get(f"{url}/state").json()["time_s"] < zero_s + hour * 3600:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.5)
            ratings = sum(
                m["type"] == "rating" for m in client.get(f"{url}/history").json()["marks"]
            )
            print(
                f"| {hour} | {peak / 1e6:.0f} | {process.num_threads()} | {ratings} |", flush=True
            )


def history(folder, _):
    """Each earlier session has 48 outcomes and ratings, and there is no model."""

    def post(path, **body):
        return client.post(f"/v1/sessions{path}", json=body).raise_for_status().json()

    def begin(participant):
        began = time.perf_counter()
        session = post("", participant=participant)["id"]
        opened = time.perf_counter()
        post(f"/{session}/events", type="outcome", correct=True)
        while client.get(f"/v1/sessions/{session}/state").json()["trust"] is None:
            time.sleep(0.005)
        return session, (opened - began, time.perf_counter() - began)

    with service(None) as (client, _):
        for _ in range(100):
            session = begin("regular")[0]
            for epoch in range(48):
                post(f"/{session}/events", type="outcome", correct=epoch % 4 > 0)
                post(f"/{session}/ratings", value=0.7)
            post(f"/{session}/end")
        time.sleep(1)
    times_s = {"new": [], "regular": []}
    with service(None) as (client, _):
        for turn in range(7):
            for kind, participant in (("new", f"new{turn}"), ("regular", "regular")):
                session, took_s = begin(participant)
                times_s[kind].append(took_s)
                post(f"/{session}/end")
                time.sleep(0.5)
    print("| After a restart, median ms | Opening | To the first estimate |\n| --- | --- | --- |")
    for kind, took_s in times_s.items():
        print(f"| {kind} | {' | '.join(f'{s * 1000:.0f}' for s in np.median(took_s, axis=0))} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["load", "single", "history", "shift"])
    parser.add_argument("--operators", type=int, default=16, help="how many, for load")
    parser.add_argument("--model", type=Path, help="a model of all sensors, to skip training one")
    parser.add_argument("--seconds", type=float, help="the length of each measurement")
    args = parser.parse_args()
    work, seconds = {
        "load": (partial(load, count=args.operators), 100),
        "single": (single, 60),
        "history": (history, 0),
        "shift": (shift, 60),
    }[args.part]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ports = (
            25 * args.operators if args.part == "load" else None
        )  # liblsl's default serves 16 outlets
        confine(folder, session_id=f"benchmark{os.getpid()}", ports=ports)
        os.environ["PHYSIOTRUST_HOME"] = str(folder / "home")
        if args.model:
            shutil.copyfile(args.model, folder / "model.json")
        elif work is not history:
            train(folder)
        work(folder, args.seconds or seconds)


if __name__ == "__main__":
    main()
