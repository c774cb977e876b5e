"""`hyperstrip reproduce` from end to end, on a few made-up images."""

import numpy as np
import pytest

import hyperstrip as hs
from hyperstrip.cli import main
from hyperstrip.data.dataset import Data

pytestmark = pytest.mark.slow


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (96, 8, 8, 3), np.uint8), np.arange(96) % 2
    images = Data(x, y, ("a", "b"), "images", test=np.arange(64, 96))
    monkeypatch.setattr("hyperstrip.data.sources.load_named", lambda *_: images)
    monkeypatch.setattr("hyperstrip.paper.reproduce._BUNDLED", ("iris",))
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        printed = capsys.readouterr()
        return stopped.value.code, printed.out + printed.err

    return run


QUICK = "--activations cone --seeds 1 --epochs 2 --device cpu --out out"


def test_a_narrowed_protocol_reports_on_every_claim(command, tmp_path, real_tables):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "seeds.csv").write_bytes((real_tables / "wheat-seeds.csv").read_bytes())
    status, printed = command(f"reproduce cifar10 --tables more {QUICK}")
    assert status == 0
    study = hs.load("out")
    assert study.trials.groupby("activation")["width"].agg(list).to_dict() == {
        "cone": [10, 32, 64],
        "relu": [10, 32, 64],
    }
    assert study.trials["lr"].eq(1e-4).all()
    assert study.trials["val_accuracy"].isna().all()
    assert study.command.startswith("hyperstrip reproduce cifar10 --tables more --activations cone")

    report = tmp_path / "out" / "report.html"
    page = report.read_text("utf-8")
    for text in ("not the full protocol", *(f"Claim {n}." for n in range(1, 5)), "of 3 tables"):
        assert text in page
        assert text in printed or "tables" in text
    assert "Tables 2 to 4" in page
    assert "Figure 6" in page
    report.unlink()
    assert command("report out")[0] == 0
    assert report.read_text("utf-8") == page


def test_the_appendix_is_wide_with_dropout_and_several_rates_get_validation(command):
    options = f"--lr 1e-4,1e-3 --baseline-widths 8 {QUICK.replace('cone', 'gelu')}"
    assert command(f"reproduce appendix {options}")[0] == 0
    study = hs.load("out")
    assert "--baseline-widths 8" in study.command
    assert (study.settings["widths"], study.settings["dropout"]) == ([512], 0.5)
    assert study.trials["val_accuracy"].notna().all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reproduce mnist", "Choose from cifar10, imagenette, appendix"),
        ("reproduce cifar10 --widths 0", "width"),
        ("reproduce cifar10 --activations coen", "Did you mean 'cone'"),
        ("reproduce cifar10 --tables nowhere", "holds no tables"),
    ],
)
def test_a_mistake_gets_one_line(command, line, message):
    status, printed = command(line)
    assert status == 1
    assert message in printed
    assert printed.count("\n") == 1
