"""Studies that once gave a wrong result or a traceback."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import hyperstrip as hs
from hyperstrip.study.execution.user_code import is_own_file


def test_a_replaced_backbone_file_is_another_study(run):
    def build(activation, width):
        backbone = nn.Linear(3, 3)
        backbone.load_state_dict(torch.load("backbone.pt"))
        return nn.Sequential(backbone, nn.Linear(3, width), activation(), nn.Linear(width, 2))

    torch.save(nn.Linear(3, 3).state_dict(), "backbone.pt")
    run(model=build, seeds=1)
    assert len(run(model=build, seeds=1, widths=[4, 8]).trials) == 4
    torch.save(nn.Linear(3, 3).state_dict(), "backbone.pt")
    with pytest.raises(hs.InputError, match="started from other weights"):
        run(model=build, widths=[16])


def test_names_are_kept_and_torchs_classes_are_recognized(run):
    study = run(activations={"mine": "cone", "cone": hs.Cone})
    scores = study.trials.set_index("activation")["test_accuracy"]
    assert scores["mine"].tolist() == scores["cone"].tolist()
    with pytest.raises(hs.InputError, match="'mine' as it was"):
        run(activations={"mine": "gelu"})
    study = run(activations=[nn.ReLU, nn.Identity(), nn.LeakyReLU(0.3)], control=True, out="other")
    assert study.settings["activations"] == ["relu", "identity", "LeakyReLU"]


def test_a_library_outside_site_packages_is_not_the_users_code(tmp_path):
    (tmp_path / "lib-1.0.dist-info").mkdir()
    (tmp_path / "lib-1.0.dist-info" / "RECORD").write_text("lib/a.py,,\n")
    assert not is_own_file(str(tmp_path / "lib" / "a.py"))
    assert is_own_file(str(tmp_path / "mynet.py"))


def test_running_out_of_memory_on_the_cpu_is_one_line(run, watch):
    watch.before_advance = lambda _: torch.empty(2**58)
    with pytest.raises(hs.InputError, match=r"Out of memory on cpu.* batch_size="):
        run()


def test_a_stack_with_an_unknown_compression_is_named(run):
    (stack,) = (run().folder / "stacks").iterdir()
    content = bytearray(stack.read_bytes())
    content[content.index(b"PK\x01\x02") + 10] = 99
    stack.write_bytes(content)
    with pytest.raises(hs.InputError, match="is damaged"):
        hs.load("study")


def test_a_study_in_format_1_is_never_extended(run):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "study-1", "study")
    with pytest.raises(hs.InputError, match="an earlier release's splits"):
        run()
    assert len(hs.load("study").trials) == 4


def test_small_steps_take_one_thread_and_leave_the_count_as_it_was(run):
    seen, before = set(), torch.get_num_threads()

    def noting(z):
        if z.requires_grad:
            seen.add(torch.get_num_threads())
        return z

    run(activations=[noting])
    assert (seen, torch.get_num_threads()) == ({1}, before)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_truncated_cache_file_is_compiled_anew(tmp_path, monkeypatch, ending):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = (
        "import numpy, torch, hyperstrip.training.randomness as r, hyperstrip as hs;"
        "print(r.epoch_order(numpy.arange(9), 0, 0), hs.Cone()(torch.ones(2**17)).sum())"
    )
    first = subprocess.check_output([sys.executable, "-c", script])
    files = list(tmp_path.rglob(f"*.{ending}"))
    assert len(files) > 1
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert subprocess.check_output([sys.executable, "-c", script]) == first


def test_errors_name_pythons_keywords_and_leave_the_users_text_alone():
    with pytest.raises(hs.InputError, match="Give drop= a position") as raised:
        hs.compare((np.array([["a"]] * 9), np.arange(9)), drop="x --y")
    assert "'x --y'" in str(raised.value)
