import os
import time
from functools import partial

import pytest

from physiotrust import parallel


def test_a_helper_shares_the_tasks_and_keeps_their_order():
    # Built-in functions, which the helper can import. Each task gives its number and its process.
    tasks = [
        f"({n}, __import__('os').getpid(), __import__('time').sleep(0.05))" for n in range(600)
    ]
    found = []
    with parallel.helper(os.getpid):
        for number, process, _ in parallel.run(eval, tasks, jobs=1):
            found.append((number, process))
            if len(found) > 10 and len({process for _, process in found}) == 2:
                break
    numbers, processes = zip(*found, strict=True)
    assert numbers == tuple(range(len(found)))
    assert len(set(processes)) == 2


def test_what_a_helper_fails_is_done_here():
    task = f"(1 / (__import__('os').getpid() == {os.getpid()}), __import__('time').sleep(0.1))"
    with parallel.helper(os.getpid):
        assert list(parallel.run(eval, [task] * 20, jobs=1)) == [(1, None)] * 20


def test_nobody_waits_for_a_helper_that_is_not_ready():
    with parallel.helper(partial(time.sleep, 3600)), pytest.raises(ValueError, match="'x'"):
        results = parallel.run(int, ["1", "2", "x"], jobs=1)
        assert [next(results), next(results)] == [1, 2]
        next(results)
