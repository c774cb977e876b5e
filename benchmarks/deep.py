"""Which initializers and normalizations keep deep cone networks finite and learning.

python benchmarks/deep.py mlp
python benchmarks/deep.py resnet --data FOLDER      # FOLDER holds CIFAR-10
python benchmarks/deep.py finetune --data FOLDER
"""

import argparse
import copy
import functools
import itertools

import numpy as np
import torch
from sklearn.datasets import load_digits
from timing import write_csv
from torch import nn
from torch.nn import functional as F

import hyperstrip as hs
from hyperstrip.activations import CONES, resolve
from hyperstrip.data.sources import load_data

ACTIVATIONS = ("relu", "identity", *CONES)
MLP_RECIPES = {  # the initializer of the weights, and the normalization before each activation
    "default": (None, nn.Identity),
    "kaiming": (nn.init.kaiming_normal_, nn.Identity),
    "orthogonal": (nn.init.orthogonal_, nn.Identity),
    "suited": (hs.init_, nn.Identity),
    "batch_norm": (None, nn.BatchNorm1d),
    "layer_norm": (None, nn.LayerNorm),
    "orthogonal_layer_norm": (nn.init.orthogonal_, nn.LayerNorm),
}
RESNET_RECIPES = {  # the normalization, and whether activations stay off the skip path
    "no_norm": (nn.Identity, False),
    "batch_norm": (nn.BatchNorm2d, False),
    "group_norm": (functools.partial(nn.GroupNorm, 1), False),
    "pre_activation": (nn.BatchNorm2d, True),
    "pre_activation_group_norm": (functools.partial(nn.GroupNorm, 1), True),
}


def mlp(activation, recipe, depth=20, width=64):
    initializer, norm = MLP_RECIPES[recipe]
    hidden = [nn.Linear(width if index else 64, width) for index in range(depth)]
    for layer in hidden if initializer else ():
        if initializer is hs.init_:
            hs.init_(layer, activation, first=layer is hidden[0])
        else:
            initializer(layer.weight)
            nn.init.zeros_(layer.bias)
    blocks = (nn.Sequential(layer, norm(width), activation()) for layer in hidden)
    return nn.Sequential(*blocks, nn.Linear(width, 10))


class Block(nn.Module):
    """Torchvision's basic block, or its pre-activation form."""

    def __init__(self, inputs, width, activation, norm, pre_activation):
        super().__init__()
        stride = width // inputs
        first, second = nn.Conv2d(inputs, width, 3, stride, 1), nn.Conv2d(width, width, 3, 1, 1)
        middle = (first, norm(width), activation(), second)
        self.skip = nn.Conv2d(inputs, width, 1, stride) if stride > 1 else nn.Identity()
        if pre_activation:
            self.branch = nn.Sequential(norm(inputs), activation(), *middle)
            self.after = nn.Identity()
        else:
            self.branch, self.after = nn.Sequential(*middle, norm(width)), activation()

    def forward(self, x):
        return self.after(self.skip(x) + self.branch(x))


def resnet(activation, recipe):
    """ResNet-20 at half its usual width."""
    norm, pre_activation = RESNET_RECIPES[recipe]
    widths = [8] * 4 + [16] * 3 + [32] * 3
    layers = [Block(*pair, activation, norm, pre_activation) for pair in itertools.pairwise(widths)]
    if pre_activation:
        layers += [norm(32), activation()]
    else:
        layers[:0] = [norm(8), activation()]
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    return nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1), *layers, *head)


def split(x, y, train_rows):
    x, y = torch.as_tensor(x).float(), torch.as_tensor(y).long()
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    train, test = order[:train_rows], order[train_rows:]
    x = (x - x[train].mean()) / x[train].std()
    return x[train], y[train], x[test], y[test]


def digits():
    return split(*load_digits(return_X_y=True), 1280)


def cifar(folder, train_rows=4096, test_rows=2000):
    data, rows = load_data(folder), train_rows + test_rows
    images = torch.as_tensor(np.array(data.x[:rows])).permute(0, 3, 1, 2).float()
    return split(F.avg_pool2d(images, 2), np.array(data.y[:rows]), train_rows)


def train(model, data, epochs, lr):
    """Test accuracy after Adam with a cosine decay, and where the outputs overflowed, if so."""
    x, y, test_x, test_y = data
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(epochs * len(x) // 64, 1))
    model.train()
    for rows in (rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(64)):
        loss = F.cross_entropy(model(x[rows]), y[rows])
        if not loss.isfinite():
            return {"accuracy": np.nan, "overflow": "training"}
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        logits = model.eval()(test_x)
    if not logits.isfinite().all():
        return {"accuracy": np.nan, "overflow": "inference"}
    return {
        "accuracy": round(float((logits.argmax(1) == test_y).float().mean()), 4),
        "overflow": "",
    }


def grid(build, recipes, data, seeds, **settings):
    for recipe, name, seed in itertools.product(recipes, ACTIVATIONS, range(seeds)):
        torch.manual_seed(seed)
        result = train(build(resolve(name), recipe), data, **settings)
        yield {"recipe": recipe, "activation": name, "seed": seed, **result}


def finetune(data, seeds, **settings):
    """Train with ReLU, convert, and train on. Converting to ReLU is the control."""
    for seed in range(seeds):
        torch.manual_seed(seed)
        trained = resnet(nn.ReLU, "pre_activation")
        train(trained, data, **settings)
        for name in ("relu", *CONES):
            model = hs.convert(
                copy.deepcopy(trained), name, example=data[0][:2], check_finite=False
            )
            for stage, epochs in (("converted", 0), ("fine_tuned", 2)):
                result = train(model, data, epochs, settings["lr"])
                yield {"recipe": stage, "activation": name, "seed": seed, **result}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["mlp", "resnet", "finetune"])
    parser.add_argument("--data", help="the folder of CIFAR-10")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.network == "mlp":
        trials = grid(mlp, MLP_RECIPES, digits(), options.seeds, epochs=15, lr=1e-3)
    elif options.network == "resnet":
        trials = grid(resnet, RESNET_RECIPES, cifar(options.data), options.seeds, epochs=4, lr=5e-3)
    else:
        trials = finetune(cifar(options.data), options.seeds, epochs=4, lr=5e-3)
    rows = []
    for row in trials:
        print(*row.values(), flush=True)
        rows.append(row)
    write_csv(f"deep_{options.network}", rows)


if __name__ == "__main__":
    main()
