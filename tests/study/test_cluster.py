"""Against a real scheduler and two worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from pandas.testing import assert_frame_equal

import hyperstrip as hs
from hyperstrip.study.execution import cluster, local
from hyperstrip.study.storage.folder import Folder

pytestmark = pytest.mark.slow

NET = """
from torch import nn
import blocks

def build(activation, width):
    from sizes import DROPOUT
    return nn.Sequential(blocks.Block(activation, width), nn.Dropout(DROPOUT), nn.Linear(width, 2))
"""
BLOCKS = """
from torch import nn

class Block(nn.Sequential):
    def __init__(self, activation, width):
        super().__init__(nn.Linear(3, width), nn.BatchNorm1d(width), activation())
"""


def scheduler(n_workers=0, **options):
    return LocalCluster(
        n_workers=n_workers,
        **options,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The workers have a folder of their own, and so cannot see the user's files."""
    with scheduler() as running, Client(running, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", running.scheduler_address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        command += ["--no-nanny", "--nthreads=1"]
        folder = tmp_path_factory.mktemp("workers")
        workers = [subprocess.Popen(command, cwd=folder) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture
def saved(monkeypatch):
    """Every snapshot that reaches the client. Each task trains a single epoch."""
    snapshots, save = [], Folder.save
    monkeypatch.setattr(local, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(cluster, "FIRST_TASK_SECONDS", 0)
    monkeypatch.setattr(Folder, "save", lambda f, s: (snapshots.append(s), save(f, s)))
    return snapshots


def same_stacks_locally(run, saved, monkeypatch, **changes):
    stacks = [snapshot.keys for snapshot in saved if not snapshot.state]
    with monkeypatch.context() as patch:
        patch.setattr(local.Local, "plan", lambda *_: (stacks, []))
        return run(out="local", **changes)


def test_workers_share_the_stacks_and_match_a_local_run(dask, run, saved, monkeypatch, watch):
    client, _ = dask
    with get_task_stream(client) as tasks:
        study = run(cluster=client.scheduler.address, seeds=4)
    assert len({task["worker"] for task in tasks.data if task["key"].startswith("_train")}) == 2
    assert not watch.stacks
    assert sorted(snapshot.epoch for snapshot in saved) == [1, 1, 2, 2, 3, 3]
    assert_frame_equal(
        study.curves, same_stacks_locally(run, saved, monkeypatch, seeds=4).curves, rtol=0, atol=0
    )


def test_the_users_files_reach_the_workers_and_so_do_edits(dask, run, write_module):
    client, _ = dask
    write_module("net", NET)
    write_module("blocks", BLOCKS)
    changes = {"model": "net:build", "activations": {"own": lambda z: z.sin()}, "seeds": 1}
    losses = []
    for dropout in (0.1, 0.5):
        write_module("sizes", f"DROPOUT = {dropout}")
        losses.append(run(cluster=client, out=f"remote{dropout}", **changes).curves.train_loss)
        here = run(out=f"local{dropout}", **changes).curves.train_loss
        np.testing.assert_allclose(losses[-1], here, rtol=1e-5)
    assert not np.allclose(*losses, rtol=1e-3)


def test_a_fault_on_a_worker_is_one_line(dask, run, write_module):
    write_module("net", "def build(activation, width):\n    raise KeyError(width)")
    with pytest.raises(hs.InputError, match=r"failed at net\.py:2: KeyError: 4"):
        run(cluster=dask[0], model="net:build")
    assert not Path("study").exists()


def test_the_device_is_the_workers(dask, run, monkeypatch):
    monkeypatch.setattr(
        "hyperstrip.training.engine.choose_hardware", lambda *_: ("tpu", "fp32", "")
    )
    assert run(cluster=dask[0], device=None).settings["device"] in ("cpu", "cuda")


def test_a_worker_killed_midway_changes_nothing(dask, run, saved, monkeypatch):
    client, workers = dask
    save, pids = Folder.save, client.run(os.getpid)

    def kill_the_holder_of_the_data(folder, snapshot):
        save(folder, snapshot)
        if len(saved) == 3:
            first = min(client.who_has().items(), key=lambda kv: not kv[0].startswith("hold"))
            next(worker for worker in workers if worker.pid == pids[first[1][0]]).kill()

    monkeypatch.setattr(Folder, "save", kill_the_holder_of_the_data)
    study = run(cluster=client.scheduler.address, epochs=6)
    assert len(client.nthreads()) == 1
    assert_frame_equal(
        study.curves, same_stacks_locally(run, saved, monkeypatch, epochs=6).curves, rtol=0, atol=0
    )


def test_an_unreachable_scheduler_is_one_line(run, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        with pytest.raises(hs.InputError, match="Cannot reach a Dask scheduler"):
            run(cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    assert not Path("study").exists()


def test_a_scheduler_without_workers_is_one_line(run, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with scheduler() as empty, pytest.raises(hs.InputError, match="no workers"):
        run(cluster=empty.scheduler_address)


def test_a_scheduler_lost_midway_is_one_line_and_the_study_goes_on_locally(run, saved, monkeypatch):
    save = Folder.save
    in_process = {"n_workers": 1, "processes": False, "protocol": "tcp", "threads_per_worker": 1}
    with scheduler(**in_process) as doomed, monkeypatch.context() as patch:
        patch.setattr(cluster, "CONNECT_SECONDS", 1)
        patch.setattr(Folder, "save", lambda f, s: (save(f, s), doomed.close()))
        with pytest.raises(hs.InputError, match="The cluster failed"):
            run(cluster=doomed.scheduler_address)
    run()
    assert [snapshot.epoch for snapshot in saved] == [1, 2, 3]
