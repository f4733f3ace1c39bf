import psutil
from serving import serve

from physiotrust.parallel import cores


def test_the_demo_plays_new_operators(home):
    # Four, so that a worker process is started, and must end with the demo.
    with serve("--no-browser", "--operators", 4, command="demo") as service:
        sessions = [info["id"] for info in service.call("GET", "")]
        assert sessions == service.facts["sessions"]
        states = [service.wait(session, "ok") for session in sessions]
        assert service.get("/").status_code == 200
        children = psutil.Process(service.process.pid).children()
        spawned = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
    assert len(spawned) == 1 + (cores() > 1)
    assert not any(child.is_running() for child in spawned)
    for state in states:
        assert state["simulated"]
        assert 0 <= state["trust"]["low"] <= state["trust"]["value"] <= state["trust"]["high"] <= 1
        assert all(sensor["samples"] for sensor in state["sensors"].values())
    assert states[0]["trust"] != states[1]["trust"]
    assert not (home / "sessions.sqlite").exists()
