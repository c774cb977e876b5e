import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import hyperstrip as hs
from hyperstrip.cli import main

SMALL = "--activations cone --no-control --widths 4 --lr 1e-2 --seeds 2 --device cpu"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        return stopped.value.code, *capsys.readouterr()

    return call


def test_digits_at_width_16_passes_94_percent(cli):
    status, out, _ = cli("compare --activations relu,cone --widths 16 --seeds 10 --out digits")
    assert status == 0
    assert "1,797 rows" in out
    scores = hs.load("digits").findings.scores.set_index("activation")["mean"]
    assert scores[["relu", "cone"]].min() > 0.94
    assert f"{100 * scores['cone']:.1f} ±" in out


def test_the_recorded_command_repeats_the_study(cli, real_tables):
    Path("my birds.csv").write_bytes((real_tables / "penguins.csv").read_bytes())
    reading = "'my birds.csv' --target species --drop island --drop year --metric log-loss"
    assert cli(f"compare {reading} {SMALL} --epochs 2 --out first")[0] == 0
    first = hs.load("first")
    assert cli(first.command.removeprefix("hyperstrip") + " --device cpu --out second")[0] == 0
    assert hs.load("second").settings == first.settings
    assert_frame_equal(hs.load("second").trials, first.trials)


def test_report_rebuilds_the_files_and_prints_tables(cli):
    cli(f"compare {SMALL} --epochs 2 --out study")
    made = {path: path.read_bytes() for path in Path("study").glob("*.[ch]*")}
    assert len(made) == 4
    for path in made:
        path.unlink()
    assert cli("report study")[0] == 0
    assert {path: path.read_bytes() for path in made} == made
    assert "| cone" in cli("report study --format markdown")[1]
    assert r"\begin{tabular}" in cli("report study --format latex")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare --activations relu,coen", "Did you mean 'cone'"),
        ("compare --widths 0", "such as 4,8,16"),
        ("compare --seeds many", "--seeds"),
        ("compare --wdths 4", "--widths"),
        ("compare missing/folder", "missing/folder"),
        ("compare --model absent:build", "Cannot load"),
        ("compare --out file", "is a file"),
        (f"compare {SMALL} --out file/study", "Cannot write"),
        ("report missing", "no study at missing"),
        ("report file --format latex", "no study at file"),
        ("report", "Missing argument"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, line, words):
    Path("file").touch()
    status, out, error = cli(line)
    assert status != 0
    assert words in error
    assert (out, error.count("\n")) == ("", 1)
    assert list(Path().iterdir()) == [Path("file")]


@pytest.mark.parametrize(
    "line", ["", "compare --help", "compare --widths 0", "compare --activations x", "compare nil"]
)
def test_help_and_mistakes_do_not_wait_for_torch(line, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "hyperstrip", *line.split()]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.split()
    assert "hyperstrip.cli" in imports
    assert "torch" not in imports


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_the_same_command_goes_on_after_a_signal(cli, stop, status):
    line = f"compare {SMALL} --epochs 20 --out"
    # Checkpoints after every epoch, and then lingers, so that the signal comes mid-stack.
    script = (
        "import signal, time; from hyperstrip.study.execution import local, trainer;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "local.CHECKPOINT_SECONDS = trainer.CALL_SECONDS = 0;"
        "local.Progress.advance = lambda *_: time.sleep(0.3);"
        "from hyperstrip.cli import main; main()"
    )
    command = [sys.executable, "-c", script, *line.split(), "study"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(Path().glob("study/checkpoints/*.npz")):
            time.sleep(0.02)
        assert "Another run is writing" in cli("report study")[2]
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert "resuming" in cli(f"{line} study")[1]
    cli(f"{line} whole")
    assert_frame_equal(hs.load("study").curves, hs.load("whole").curves, rtol=0, atol=0)


def test_one_epoch_on_an_image_folder(cli, real_images):
    folder = shlex.quote(str(real_images / "imagenette2-160"))
    assert cli(f"compare {folder} {SMALL} --seeds 1 --epochs 1 --image-size 16 --out study")[0] == 0
    study = hs.load("study")
    assert study.trials.status.tolist() == ["ok", "ok"]
    assert not study.design.resplit
