import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def require():
    """Skips a test that lacks something from outside the project. CI must have it all."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def real_tables(require):
    require(REAL_DATA.is_dir(), "the real data sets")
    return REAL_DATA / "tables"


@pytest.fixture(scope="session")
def real_images(require, tmp_path_factory):
    """Holds cifar-10-batches-bin, cifar-10-batches-py and a sample of imagenette2-160."""
    require(REAL_DATA.is_dir(), "the real data sets")
    folder = tmp_path_factory.mktemp("images")
    subprocess.run([sys.executable, REAL_DATA / "unpack", folder], check=True)
    return folder
