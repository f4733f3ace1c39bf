"""Commands on small simulated inputs, start-up included, each in turn with its floor.

`train` and `predict` stand beside importing pandas, and `extract` beside pyxdf's load of its file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import study_table

COMMAND = ("-m", "physiotrust")


def wall_s(*args):
    began = time.perf_counter()
    subprocess.run([sys.executable, *map(str, args)], capture_output=True, check=True)
    return time.perf_counter() - began


def cases(folder, seed):
    pandas, model = ("-c", "import pandas"), folder / "model.json"
    pilot = study_table(10, 2, 3, 2, seed=seed)
    pilot = pilot[[*pilot.columns[:5], *pilot.columns[5::34]]]
    pilot.to_csv(whole := folder / "pilot.csv", index=False)
    pilot.drop(columns=["session", "trial", "epoch"]).to_csv(folder / "flat.csv", index=False)
    train = ("-o", model, "--features", "*")
    yield "`train`, people alone", (*COMMAND, "train", folder / "flat.csv", *train), pandas
    yield "`train`, with sessions and trials", (*COMMAND, "train", whole, *train), pandas
    yield "`predict`", (*COMMAND, "predict", model, whole, "-o", folder / "out.csv"), pandas
    for name, *options in (("compact",), ("higher rates", "--no-compact")):
        one = ("--participants", 1, "--sessions", 1, "--seed", seed, *options)
        wall_s(*COMMAND, "simulate", folder / name, *one)
        file = next((folder / name).glob("*.xdf"))
        extract = (*COMMAND, "extract", file, "-o", folder / "table.csv", "--no-cache")
        yield f"`extract`, {name}", extract, ("-c", f"import pyxdf; pyxdf.load_xdf({str(file)!r})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PHYSIOTRUST_HOME"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode
        print("| Median seconds | physiotrust | Its floor | Ratio |\n|---|---|---|---|")
        for name, ours, floor in cases(Path(folder), options.seed):
            wall_s(*ours)  # compiles what is not yet cached
            runs = [(wall_s(*ours), wall_s(*floor)) for _ in range(options.runs)]
            own_s, floor_s = np.median(runs, axis=0)
            print(f"| {name} | {own_s:.1f} | {floor_s:.2f} | {own_s / floor_s:.1f} |", flush=True)


if __name__ == "__main__":
    main()
