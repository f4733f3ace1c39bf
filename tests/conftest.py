import gc
import os
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from physiotrust.streams.live.loopback import confine

# Before any test imports pylsl. The id keeps parallel workers from seeing each other's streams.
_LSL_FOLDER = tempfile.TemporaryDirectory(prefix="physiotrust-lsl-")
confine(Path(_LSL_FOLDER.name), session_id=uuid.uuid4().hex, ports=128)
for _threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_threads, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("PHYSIOTRUST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would search all the libraries that were imported


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings (signals/) and study tables (studies/)."""
    if not DATA.is_dir():
        pytest.skip("the public data is absent; set PHYSIOTRUST_DATA to its folder")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    os.environ["PHYSIOTRUST_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PHYSIOTRUST_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def cli():
    """Run the command in a process of its own, and check its exit code."""

    def run(*args, code=0):
        command = [sys.executable, "-m", "physiotrust", *map(str, args)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        assert done.returncode == code, done.stderr
        assert not re.search(r"Traceback|\.py:\d+: \w*Warning", done.stderr), done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder of simulated recordings with study.toml and model.json, made once per run."""
    from serving import sensor_model

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cohort"
    with FileLock(f"{folder}.lock"):
        if not (folder / "model.json").exists():
            sensor_model(folder)
    return folder
