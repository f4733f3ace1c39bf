"""How soon `physiotrust demo` gives estimates, how it keeps up, and the simulated cohort's size.

python benchmarks/demo.py [cold] [crowd] [cohort] [--operators 32]

cold: one operator, with an empty Numba cache as after an install.
crowd: many operators, with the cache that a first start leaves.
cohort: the default cohort's size, scaled up from four of its sessions unless --whole is given.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import psutil

from physiotrust.streams.simulator import Design

COMMAND = [sys.executable, "-m", "physiotrust"]
PARTS = ["cold", "crowd", "cohort"]
PATIENCE_S = 90


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--operators", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20, help="how long to watch the crowd")
    parser.add_argument("--whole", action="store_true", help="simulate all 48 sessions")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()!r}. Choose from {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PHYSIOTRUST_HOME"] = folder
        if "cold" in options.parts:
            os.environ["NUMBA_CACHE_DIR"] = folder
            with demo(1):
                pass
        if "crowd" in options.parts:
            with demo(options.operators) as running:
                watch(*running, options.seconds)
        if "cohort" in options.parts:
            cohort_size(f"{folder}/cohort", options.whole)


@contextmanager
def demo(operators: int) -> Iterator[tuple[httpx.Client, list[str], psutil.Process]]:
    """A demo in which every operator has had an estimate."""
    arguments = f"demo --no-browser --port 0 --json --operators {operators}".split()
    start_s = time.monotonic()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        try:
            facts = json.loads(process.stdout.readline())
            serving_s, times_s = time.monotonic() - start_s, []
            url = f"{facts['url']}/v1/sessions/"
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                for session in facts["sessions"]:
                    while client.get(f"{session}/state").json()["status"] not in ("ok", "held"):
                        if time.monotonic() > start_s + PATIENCE_S:
                            sys.exit(f"Only {len(times_s)} had an estimate after {PATIENCE_S} s.")
                        time.sleep(0.1)
                    times_s.append(time.monotonic() - start_s)
                print(
                    f"{operators} operator(s): serving after {serving_s:.1f} s, the first estimate "
                    f"after {times_s[0]:.1f} s, and all by {times_s[-1]:.1f} s",
                    flush=True,
                )
                yield client, facts["sessions"], psutil.Process(process.pid)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()


def watch(client: httpx.Client, sessions: list[str], demo: psutil.Process, seconds: float) -> None:
    processes = [demo, *demo.children()]
    before_s = np.array([sum(process.cpu_times()[:2]) for process in processes])
    delays_ms, states, start_s = [], [], time.monotonic()
    while time.monotonic() < start_s + seconds:
        asked_s = time.perf_counter()
        reply = client.get(f"{sessions[len(states) % len(sessions)]}/state")
        delays_ms.append(1000 * (time.perf_counter() - asked_s))
        states.append(reply.json())
        time.sleep(0.02)
    cores = (np.array([sum(process.cpu_times()[:2]) for process in processes]) - before_s) / seconds
    ages_s = [state["age_s"] for state in states if state["status"] == "ok"]
    stale = np.mean([state["status"] == "stale" for state in states])
    median_ms, p99_ms = np.percentile(delays_ms, [50, 99])
    print(f"REST median {median_ms:.1f} ms, p99 {p99_ms:.1f} ms, over {len(states)} requests")
    print(
        f"Oldest of {len(ages_s)} ok states {max(ages_s, default=np.nan):.1f} s; {stale:.1%} stale"
    )
    print(f"Cores: the service {cores[0]:.2f}, its workers and the devices {cores[1:].sum():.2f}")
    print(f"Memory: {sum(p.memory_info().rss for p in processes) / 1e9:.1f} GB", flush=True)


def cohort_size(folder: str, whole: bool) -> None:
    part = [] if whole else ["--participants", "4", "--sessions", "1"]
    done = subprocess.run(
        [*COMMAND, "simulate", folder, "--json", *part], capture_output=True, check=True
    )
    facts, sessions = json.loads(done.stdout), Design().participants * Design().sessions
    size_gb = facts["bytes"] / len(facts["files"]) * sessions / 1e9
    print(
        f"Default cohort: {size_gb:.3f} GB, from {len(facts['files'])} of its {sessions} sessions"
    )


if __name__ == "__main__":
    main()
