"""Everything that needs a GPU, in parts of under ten minutes each.

    python benchmarks/gpu.py [PART ...] [--out DIR]

It needs the package's core dependencies, and pytest for the part `tests`. Each part runs in a
process of its own and writes its own result file, so one that fails costs nothing else.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from timing import RESULTS

ROOT = Path(__file__).parents[1]
LAYERS, STUDIES = ["benchmarks/activations.py"], ["benchmarks/studies.py", "--rounds", "1"]
PARTS = {
    "tests": ["-m", "pytest", "-q", "-m", "gpu", "tests/kernels", "tests/training"],
    "layers": [*LAYERS, "--no-compile"],
    "compiled-layers": [*LAYERS, "--sizes", "24", "--layouts", "contiguous"],
    "cifar10": [*STUDIES, "cifar10 at full size"],
    "images": [*STUDIES, "64 px", "one channel", "100 classes", "own CNN"],
    "tables": [*STUDIES, "digits", "200,000 rows", "2,000 columns", "digits, own MLP"],
}


def run(part, options):
    command = [sys.executable, *PARTS[part]]
    if part != "tests":
        name = f"gpu-{part}" + (f"-{options.device}" if "layers" in part else "")
        command += ["--device", options.device, "--out", options.out.resolve(), "--name", name]
    if options.tiny:
        command += ["--collect-only"] if part == "tests" else ["--tiny"]
    print(f"== {part}", flush=True)
    return subprocess.run(command, cwd=ROOT).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; else all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="only to see that it runs")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the results")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    if options.device != "cpu":
        import torch

        if not torch.cuda.is_available():
            sys.exit("torch finds no CUDA device here.")
    failed = [part for part in options.parts or PARTS if not run(part, options)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
