import errno
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from torch import nn

import hyperstrip as hs
from hyperstrip.study.execution import local, trainer
from hyperstrip.study.output import rebuild
from hyperstrip.study.storage.folder import locked


def contents(folder="study"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def net(activation, width):
    layers = nn.Linear(3, width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(width, 2))


def interrupt(run, watch, times=1, **changes):
    """Press Ctrl-C during the second epoch of the first stack."""

    def press(stack):
        for _ in range(times * (stack.epoch == 1)):
            signal.raise_signal(signal.SIGINT)

    watch.before_advance = press
    with pytest.raises(KeyboardInterrupt):
        run(**changes)
    watch.__init__()


def test_a_long_first_epoch_is_saved_midway(run, watch, monkeypatch):
    slow = {"model": net, "batch_size": 4, "epochs": 1, "seeds": 1}
    monkeypatch.setattr("hyperstrip.study.execution.trainer.PAUSE_SECONDS", 0)
    monkeypatch.setattr("hyperstrip.study.execution.trainer.Trainer._rehearse", lambda *_: None)
    watch.before_advance = lambda _: signal.raise_signal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run(**slow)
    places = []
    watch.before_advance = lambda stack: places.append(stack.state()["place"].tolist())
    resumed = run(**slow)
    assert places[0] == [0, 8]
    assert_frame_equal(resumed.curves, run(**slow, out="unbroken").curves)


def test_only_what_is_missing_is_trained(run, watch):
    first = run()
    watch.stacks.clear()
    assert_frame_equal(run().curves, first.curves)
    assert not watch.stacks
    grown = run(seeds=3, widths=[4, 8], activations=["relu", "cone", "tanh"])
    assert len(watch.trials) == 18 - 4
    assert len(grown.trials.merge(first.trials)) == 4


def test_asking_for_less_loses_nothing(run):
    whole = run(seeds=3, widths=[2, 4])
    before = Path("study/trials.csv").read_bytes()
    assert len(run(seeds=1).trials) == 2
    assert Path("study/trials.csv").read_bytes() == before
    assert_frame_equal(hs.load("study").verdicts, whole.verdicts)


def test_grids_that_do_not_join_up_keep_all_their_trials(run, watch):
    run()
    run(activations=["relu", "tanh"], widths=[8])
    assert set(hs.load("study").trials.width) == {8}
    assert len(pd.read_csv("study/trials.csv")) == len(pd.read_csv("study/curves.csv")) / 3 == 8
    run()
    assert len(watch.trials) == 8


def test_a_new_baseline_or_margin_needs_no_training(run, watch):
    run()
    run(baseline="cone", margin=0.2)
    design = hs.load("study").design
    assert (design.baseline, design.margin, len(watch.trials)) == ("cone", 0.2, 4)


@pytest.mark.parametrize("changes", [{}, {"dropout": 0.3}, {"model": net}], ids=",".join)
def test_ctrl_c_saves_the_stack_and_the_same_call_ends_as_if_never_stopped(run, watch, changes):
    interrupt(run, watch, epochs=4, **changes)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(hs.InputError, match="lacks 4 of its 4 trials"):
        hs.load("study")
    began_at = []
    watch.before_advance = lambda stack: began_at.append(stack.epoch)
    resumed = run(epochs=4, **changes)
    assert next(epoch for epoch in began_at if epoch) == 2
    assert_frame_equal(resumed.curves, run(epochs=4, out="whole", **changes).curves, rtol=0, atol=0)
    assert not Path("study/checkpoints").exists()


def test_a_second_ctrl_c_stops_at_once_and_the_last_checkpoint_stands(run, watch, monkeypatch):
    monkeypatch.setattr(local, "CHECKPOINT_SECONDS", 0)
    interrupt(run, watch, times=2)
    run()
    assert watch.epochs == 4 * 2


def test_a_checkpoint_survives_another_plan(run, watch, monkeypatch):
    interrupt(run, watch)
    monkeypatch.setattr(
        trainer.engine, "plan_stacks", lambda _, trials, __, *notes: [[t] for t in trials]
    )
    assert len(run(seeds=3).trials) == 6
    assert watch.epochs == 4 * 1 + 2 * 3


def test_a_damaged_checkpoint_is_trained_again(run, watch):
    interrupt(run, watch)
    next(Path("study/checkpoints").iterdir()).write_bytes(b"PK")
    run()
    assert watch.epochs == 4 * 3


def test_a_finished_study_still_opens_after_its_extension_is_stopped(run, watch):
    first = run()
    interrupt(run, watch, seeds=4)
    assert_frame_equal(hs.load("study").trials, first.trials)


@pytest.mark.parametrize("writes", range(7))
def test_a_disk_that_fills_at_any_write_loses_nothing_saved(run, watch, monkeypatch, writes):
    left = iter(range(writes))

    def fill(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fill)
        with pytest.raises(hs.InputError, match=r"Cannot write .*No space left"):
            run()
    assert not list(Path().rglob("*.partial"))
    watch.stacks.clear()
    assert len(run().trials) == 4
    assert len(watch.trials) == (4 if writes < 2 else 0)  # the record, then the stack


def test_other_settings_or_data_are_never_mixed_in(run, strip):
    run()
    before = contents()
    for changes, message in [
        ({"epochs": 4}, "epochs 3, not 4"),
        ({"batch_size": 7}, "batch size"),
        ({"metric": "auc"}, "metric"),
        ({"dropout": 0.1}, "dropout"),
        ({"precision": "bf16"}, "precision"),
        ({"validation": False}, "validation"),
        ({"model": net}, "another model"),
        ({"data": replace(strip, y=1 - strip.y)}, "other data"),
    ]:
        with pytest.raises(hs.InputError, match=message):
            run(**changes)
    assert contents() == before


def test_an_edited_activation_is_refused_even_after_a_run_without_it(run, write_module):
    write_module("acts", "def f(z): return z.sin()")
    run(activations="acts:f", widths=2)
    run()
    write_module("acts", "def f(z): return z.cos()")
    with pytest.raises(hs.InputError, match="'acts:f' as it was before an edit"):
        run(activations="acts:f")
    assert run(activations="acts:f", out=None).trials.status.eq("ok").all()


def test_an_activation_that_failed_before_any_trial_may_be_corrected(run, write_module):
    write_module("acts", "def f(z): return z.sin() if z.numel() < 40 else 1 / 0")
    with pytest.raises(hs.InputError, match="ZeroDivisionError"):
        run(activations="acts:f")
    assert list(Path("study/stacks").iterdir())
    write_module("acts", "def f(z): return z.sin()")
    assert len(run(activations="acts:f").trials) == 4


@pytest.mark.parametrize("name", ["notes.txt", "trials.csv", "study.json"])
def test_a_folder_of_other_files_is_left_alone(run, name):
    Path("study").mkdir()
    Path("study", name).write_text('{"mine": 1}')
    for attempt in (run, lambda: rebuild(Path("study"))):
        with pytest.raises(hs.InputError):
            attempt()
    assert contents() == {Path("study", name): b'{"mine": 1}'}


def test_two_runs_cannot_write_to_one_folder(run):
    run()
    with locked(Path("study")):
        for attempt in (run, lambda: rebuild(Path("study"))):
            with pytest.raises(hs.InputError, match="Another run"):
                attempt()
        assert len(hs.load("study").trials) == 4


def test_default_folders_resume_the_same_study_and_part_others(run, strip):
    first = run(out=None, data=replace(strip, name="../a b"))
    assert first.folder.parent == Path.cwd() / "studies"
    assert run(out=None, data=replace(strip, name="../a b"), seeds=3).folder == first.folder
    assert run(out=None, data=replace(strip, name="../a b"), epochs=2).folder != first.folder
    steep, flat = ({"leaky": nn.LeakyReLU(slope)} for slope in (0.5, 0.1))
    folders = [run(out=None, activations=own).folder for own in (steep, flat, flat, steep)]
    assert folders[0] == folders[3] != folders[1] == folders[2]


def test_results_passed_on_without_their_store_are_not_overwritten(run):
    run()
    shutil.rmtree("study/stacks")
    with pytest.raises(hs.InputError, match="epochs 3, not 4"):
        run(epochs=4)
