import os
import threading

import pytest
import torch

from hyperstrip.kernels import threads


@pytest.fixture(params=["openmp", "pool"], autouse=True)
def _two_threads(request, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(threads, "openmp_parallel", None)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("count", [0, 1, 100])
def test_each_task_runs_once(count):
    done = []
    threads.for_each(done.append, count)
    assert sorted(done) == list(range(count))


def test_as_many_threads_run_at_once_as_torch_has():
    meeting, seen = threading.Barrier(2, timeout=30), set()
    threads.for_each(lambda _: (seen.add(threading.get_ident()), meeting.wait()), 6)
    assert len(seen) == torch.get_num_threads() == 2


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.for_each(lambda index: 1 / (index - 3), 8)


def test_threads_are_kept_between_calls():
    seen = set()
    for _ in range(3 * os.cpu_count() + 3):
        meeting = threading.Barrier(2, timeout=30)
        threads.for_each(lambda _, m=meeting: (seen.add(threading.get_native_id()), m.wait()), 2)
    assert len(seen) <= os.cpu_count() + 1


def test_a_task_may_itself_run_tasks():
    done = []
    threads.for_each(lambda _: threads.for_each(done.append, 2), 3)
    assert sorted(done) == [0, 0, 0, 1, 1, 1]
