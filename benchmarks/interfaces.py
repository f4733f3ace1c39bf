"""Wall time of the commands and routes, on simulated input of the usual size and of ten times that.

The usual session has the trust paper's six trials and six sensors; the usual table, its shape.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import live
from tables import study_table

from physiotrust.streams.live.loopback import confine

READS = ("state", "stage", "sensors", "features", "epochs", "history", "reliability", "export")


def run(*args):
    command = [sys.executable, "-m", "physiotrust", *map(str, args), "--json"]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, json.loads(done.stdout)


def file_commands(folder, size, plan):
    one = ("--participants", 1, "--sessions", 1, "--trials", 6 * size)
    yield "`simulate`, one session", run("simulate", folder / "one", *one)[0]
    for name in ("`extract`", "`extract`, cached"):
        yield name, run("extract", folder / "one", "-o", folder / "one.csv")[0]
    yield "`inspect`", run("inspect", folder / "one", "-o", folder / "one.html")[0]
    yield "`init`", run("init", folder / "one", "-o", folder / "draft.toml")[0]
    yield "`streams FILE`", run("streams", next((folder / "one").glob("*.xdf")))[0]
    study_table(12 * size).to_csv(table := folder / "table.csv", index=False)
    quick = ("--features", "*", "--scheme", "session", "--splits", 1, "--repeats", 1)
    yield "`train`, one split and repeat", run("train", table, "-o", folder / "m.json", *quick)[0]
    yield "`predict`", run("predict", folder / "m.json", table, "-o", folder / "p.csv")[0]
    if plan:
        yield "`plan`", run("plan", table, "--features", "*")[0]
    yield "`takeover risk`", run("takeover", "risk", "--tlc", 2)[0]


def timed(client, method, url, repeats=5, **options):
    replies = [client.request(method, url, **options) for _ in range(repeats)]
    return statistics.median(r.raise_for_status().elapsed.total_seconds() for r in replies)


def routes(client, folder):
    session = client.post("/v1/sessions", json={"participant": "p"}).json()["id"]
    run("replay", next((folder / "one").glob("*.xdf")), "--speed", 150, "--participant", "p")
    url = f"/v1/sessions/{session}"
    for name in READS:
        yield f"`GET {name}`", timed(client, "GET", f"{url}/{name}", 1 if name == "export" else 5)
    yield "`GET takeover`", timed(client, "GET", f"{url}/takeover?tlc_s=2")
    yield (
        "`POST events`",
        timed(client, "POST", f"{url}/events", json={"type": "outcome", "correct": True}),
    )
    yield "`POST ratings`", timed(client, "POST", f"{url}/ratings", json={"value": 0.5})
    outcomes = {"outcomes": [True] * 10}
    yield (
        "`POST reliability/what-if`",
        timed(client, "POST", f"{url}/reliability/what-if", json=outcomes),
    )
    yield "`GET /v1/retraining`", timed(client, "GET", "/v1/retraining")
    for path in ("/v1/sessions", "/v1/models", "/metrics"):
        yield f"`GET {path}`", timed(client, "GET", path)
    again = timed(client, "POST", "/v1/sessions", 1, json={"participant": "p"})
    yield "`POST /v1/sessions`, the person's next", again
    following = client.get("/v1/sessions?running=true").json()[0]["id"]
    yield "`POST end`", timed(client, "POST", f"/v1/sessions/{following}/end", 1)
    yield "`sessions`", run("sessions")[0]
    yield "`export`", run("export", session, "-o", folder / "session.zip")[0]
    yield "`retrain`", run("retrain", "--simulated", "--repeats", 2, "--splits", 2)[0]
    yield "`erase`", run("erase", "p", "--yes")[0]


def day_one(client, size):
    """Routes of a session with no model, after the usual 48 outcomes and ratings, or ten times."""
    url = f"/v1/sessions/{client.post('/v1/sessions', json={'participant': 'q'}).json()['id']}"
    for _ in range(48 * size):
        client.post(f"{url}/events", json={"type": "outcome", "correct": True})
        client.post(f"{url}/ratings", json={"value": 0.7})
    for name, route, body in (
        (
            "An outcome, until the estimate has moved",
            "events",
            {"type": "outcome", "correct": False},
        ),
        ("A rating of the first epoch", "ratings", {"value": 0.5, "trial": 1, "epoch": 1}),
        ("`POST what-if`, 10 outcomes or 100", "what-if", {"outcomes": [True] * 10 * size}),
    ):
        yield name, timed(client, "POST", f"{url}/{route}", json=body)
    yield "`GET chance-below`", timed(client, "GET", f"{url}/chance-below?threshold=0.5")


def timings(root, folder, size, plan):
    os.environ["PHYSIOTRUST_HOME"] = str(folder / "empty")
    with live.service(None) as (client, _):
        yield from day_one(client, size)
    os.environ["PHYSIOTRUST_HOME"] = str(folder / "home")
    yield from file_commands(folder, size, plan)
    with live.service(root) as (client, _):
        yield from routes(client, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--plan", action="store_true", help="also time it, which takes minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        confine(root, session_id=f"benchmark{os.getpid()}")
        os.environ["PHYSIOTRUST_HOME"] = str(root / "home")
        live.train(root)
        print("| | Size | Time |\n|---|---|---|")
        for size in options.sizes:
            (folder := root / str(size)).mkdir()
            for what, took_s in timings(root, folder, size, options.plan):
                took = f"{took_s * 1000:.1f} ms" if took_s < 1 else f"{took_s:.1f} s"
                print(f"| {what} | {size} | {took} |", flush=True)


if __name__ == "__main__":
    main()
