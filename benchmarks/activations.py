"""Times each cone layer, in training and inference, beside ReLU, its formula and torch.compile.

python benchmarks/activations.py [--device cuda] [--sizes 10 22] [--no-compile] [--tiny] [--out DIR]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import torch
from timing import RESULTS, hardware, interleaved, write_csv
from torch import nn

import hyperstrip as hs

CHANNELS = 32
LAYOUTS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
# Away from 1 and 2, so that no contender can take a shortcut.
ALPHA = 1.5


class NaiveCone(nn.Module):
    def forward(self, z):
        return 1 - (z - 1).abs()


class NaiveParabolicCone(nn.Module):
    def forward(self, z):
        return z * (2 - z)


class NaiveParameterizedCone(nn.Module):
    """With parameters in the input's dtype, which is the formula's fastest case."""

    def __init__(self, count, dtype):
        super().__init__()
        self.alpha, self.beta, self.gamma = (
            nn.Parameter(torch.full((count, 1, 1), value, dtype=dtype)) for value in (ALPHA, 1, 1)
        )

    def forward(self, z):
        return self.beta - (z - self.gamma).abs() ** self.alpha


def parameterized(count, dtype):
    ours = hs.ParameterizedCone(count, ALPHA, dtype=torch.promote_types(dtype, torch.float32))
    return ours, NaiveParameterizedCone(count, dtype)


LAYERS = {
    "cone": lambda dtype: (hs.Cone(), NaiveCone()),
    "parabolic_cone": lambda dtype: (hs.ParabolicCone(), NaiveParabolicCone()),
    "parameterized_shared": partial(parameterized, 1),
    "parameterized_per_channel": partial(parameterized, CHANNELS),
}


def batch(log2_size, dtype, layout, device):
    height = min(64, 2 ** max(log2_size - 8, 0))
    width = min(4, 2**log2_size // CHANNELS)
    z = torch.randn(2**log2_size, dtype=dtype, device=device).view(-1, CHANNELS, height, width)
    return z.clone(memory_format=LAYOUTS[layout])


def saved_bytes(layer, z):
    """Of the distinct storages that backward keeps alive."""
    storages = {}

    def pack(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        layer(z)
    return sum(storages.values())


def step(layer, z, grad):
    inputs = [z, *layer.parameters()]
    return lambda: torch.autograd.grad(layer(z), inputs, grad)


def microseconds(cases, z, rounds, suffix):
    wait = partial(torch.cuda.synchronize, z.device) if z.is_cuda else lambda: None
    seconds = interleaved(cases, rounds, 0.012 if z.numel() >= 2**22 else 0.003, wait)
    return {f"{name}_{suffix}": round(1e6 * value, 2) for name, value in seconds.items()}


def measure(layers, z, rounds):
    """Forward plus backward, forward alone without gradients, and the memory kept between them."""
    with torch.no_grad():  # torch.compile would have to compile again
        cases = {name: partial(layer, z) for name, layer in layers.items() if name != "compiled"}
        inference = microseconds(cases, z, rounds, "inference_us")
    grad = torch.randn_like(z)
    # One compilation serves every size: the largest, which comes first, guides its choices.
    torch._dynamo.maybe_mark_dynamic(z.requires_grad_(), [0, 2])
    steps = {name: step(layer, z, grad) for name, layer in layers.items()}
    saved = {f"{name}_saved_bytes": saved_bytes(layer, z) for name, layer in layers.items()}
    return microseconds(steps, z, rounds, "us") | inference | saved


def run(options):
    for name, dtype_name, layout in product(options.activations, options.dtypes, options.layouts):
        dtype = getattr(torch, dtype_name)
        ours, formula = (layer.to(options.device) for layer in LAYERS[name](dtype))
        layers = {"hyperstrip": ours, "relu": nn.ReLU(), "formula": formula}
        compiled = {}
        if options.compile:
            torch.compiler.reset()
            compiled["compiled"] = torch.compile(formula)
        for size in sorted(options.sizes, reverse=True):
            z = batch(size, dtype, layout, options.device)
            case = {"activation": name, "dtype": dtype_name, "layout": layout, "log2_size": size}
            # Below 2^10 an axis has length 1, for which it would compile again.
            yield case | measure(layers | compiled if size >= 10 else layers, z, options.rounds)


def parse():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--sizes", nargs="+", type=int, help="powers of two, from 5")
    parser.add_argument(
        "--dtypes", nargs="+", default=["float32", "bfloat16", "float16", "float64"]
    )
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--activations", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--tiny", action="store_true", help="only show that it runs, in seconds")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the CSV file")
    parser.add_argument("--name", help="of the CSV file (default: activations_DEVICE)")
    if parser.parse_args().tiny:
        few = {"sizes": [10, 16], "dtypes": ["float32"], "layouts": ["contiguous"]}
        parser.set_defaults(**few, compile=False, rounds=1, name="activations_tiny")
    options = parser.parse_args()
    options.sizes = options.sizes or range(6, 23 if options.device == "cpu" else 29, 2)
    return options


def main():
    options, rows = parse(), []
    print(hardware(options.device))
    for row in run(options):
        if not rows:
            print(*row, sep="\t")
        rows.append(row)
        print(*(row.get(column, "") for column in rows[0]), sep="\t", flush=True)
    name = options.name or f"activations_{torch.device(options.device).type}"
    print("Wrote", write_csv(name, rows, options.device, options.out))


if __name__ == "__main__":
    main()
