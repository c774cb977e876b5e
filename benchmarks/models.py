"""A training step of a converted resnet18 beside the ReLU model's, and what `convert` costs.

python benchmarks/models.py [--device cuda] [--batch 8] [--size 224]
"""

import argparse
import copy
import itertools

import torch
from timing import interleaved, write_csv
from torch.nn import functional as F
from torch.profiler import ProfilerActivity, profile
from torchvision import models

import hyperstrip as hs
from hyperstrip.activations import CONES


def training_step(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    labels = torch.arange(len(x), device=x.device)

    def step():
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def peak_bytes(step, device):
    """The most that a step allocates at once, beyond the weights and the optimizer's state."""
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
        step()
    events = [e for e in recording.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def time_training(x, device, rounds, wait):
    relu = models.resnet18().to(device)
    options = {"example": x[:1], "check_finite": False}  # Parabolic-Cone overflows in inference
    nets = {name: hs.convert(copy.deepcopy(relu), name, **options) for name in CONES}
    steps = {name: training_step(net, x) for name, net in {"relu": relu, **nets}.items()}
    seconds = interleaved(steps, rounds, wait=wait)
    peaks = {name: peak_bytes(step, device) for name, step in steps.items()}
    for name in steps:
        yield {
            "case": f"resnet18 step, {name}",
            "ms": round(seconds[name] * 1e3, 1),
            "time_ratio": round(seconds[name] / seconds["relu"], 3),
            "peak_mib": round(peaks[name] / 2**20, 1),
            "memory_ratio": round(peaks[name] / peaks["relu"], 3),
        }


def time_surgery(x, device, wait, rounds=3):
    model = models.resnet50().to(device).eval()
    copies = [copy.deepcopy(model) for _ in range(rounds + 1)]
    cases = {
        "forward": torch.no_grad()(lambda: model(x)),
        "convert": lambda: hs.convert(copies.pop(), "cone", example=x),
        "diagnose": lambda: hs.diagnose(model, x),
    }
    for name, seconds in interleaved(cases, rounds, wait=wait).items():
        yield {"case": f"resnet50, {name}", "ms": round(seconds * 1e3, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    device = options.device
    wait = torch.cuda.synchronize if device.startswith("cuda") else lambda: None
    torch.manual_seed(0)
    x = torch.randn(options.batch, 3, options.size, options.size, device=device)
    rows = [*time_training(x, device, options.rounds, wait), *time_surgery(x[:2], device, wait)]
    print(*rows, sep="\n")
    write_csv("models", rows, device)


if __name__ == "__main__":
    main()
