"""A checkpoint of a person's earlier sessions is only a shortcut through them."""

import numpy as np
import pytest
from scripted import Script, scripted_hub, settled
from serving import model_of, until

from physiotrust.service.live import recall as recalling

STUDY = {"features": {"epoch_s": 20}}
MODELS = {"none": lambda: None, "belt": lambda: model_of("rsp.rate_bpm", span=(10, 20))}


def attend(hub, script, rng):
    session = hub.open("p")

    def step(kind, wait_s=0.0, /, **fields):
        script.wait(wait_s, belt=True)
        settled(session)
        session.submit(kind, fields)

    step("baseline_start", kind="session")
    step("baseline_end", 21)
    for _ in range(2):
        step("epoch_start")
        step("outcome", correct=bool(rng.integers(2)))
        step("epoch_end", 20)
        step("rating", value=rng.uniform())
    step("rating", value=rng.uniform(), target="reliability")
    return hub.end(session.info.id)


def known(hub, info, model):
    operator = recalling.recall(hub.store, info, model)
    estimate = operator.filter.person.estimate({"rsp.rate_bpm": 15.0}, observed=True)["trust"]
    return estimate, operator.saved()


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_gives_what_the_sessions_give(tmp_path, monkeypatch, name):
    script, rng, model = Script(), np.random.default_rng(0), MODELS[name]()
    replayed, items = [], recalling.stored_items

    def recalled(with_model):
        """What is known, and how many sessions were gone through for it. None may be skipped."""
        replayed.clear()
        quick, count = known(hub, following, with_model), len(replayed)
        with monkeypatch.context() as patch:
            patch.setattr(hub.store, "checkpoint", lambda _: None)
            assert quick == known(hub, following, with_model)
        return quick[0], count

    with scripted_hub(tmp_path, script, STUDY, model) as hub:
        ended = [attend(hub, script, rng) for _ in range(4)]
        until(lambda: (ended[-1].id,) in hub.store.read("SELECT session FROM checkpoints"))
    with scripted_hub(tmp_path, script, STUDY) as hub:
        following = hub.store.open_session("P", None, hub.study, None)
        monkeypatch.setattr(recalling, "stored_items", lambda *a: replayed.append(a) or items(*a))
        before, count = recalled(model)
        assert count == 0 and before.basis != "prior"
        for session, expected in ((ended[-1], 1), (ended[0], 4)):
            hub.submit(session.id, "rating", {"value": 0.0, "trial": 1, "epoch": 2})
            after, count = recalled(model)
            assert count == expected and after.value < before.value
            before = after
        assert recalled(model_of("accuracy"))[1] == 4
        assert len(hub.store.read("SELECT * FROM checkpoints")) == 2
