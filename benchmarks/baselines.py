"""Other ways to run a study. None uses the engine; all score held-out rows after each epoch."""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import CosineAnnealingLR

STREAMS = 8


def network(x, classes, case, pool_first=False):
    """The case's network at its middle width, with ReLU or the activation of its own."""
    width, settings = case.widths[len(case.widths) // 2], case.settings
    activation = case.activations[-1] if callable(case.activations[-1]) else nn.ReLU
    if "model" in settings:
        return settings["model"](activation, width, x.shape[1], classes)
    model, inputs = nn.Sequential(), x.shape[1]
    if x.ndim > 2:
        for channels, outputs in ((x.shape[1], 32), (32, 64)):
            after = [nn.ReLU(), nn.MaxPool2d(3, 2)]
            model.extend(
                [nn.Conv2d(channels, outputs, 5, padding=2), *after[:: -1 if pool_first else 1]]
            )
        inputs = model.append(nn.Flatten())(x[:1].cpu()).numel()
    for layer in range(settings.get("depth", 1)):
        model.extend([nn.Linear(width if layer else inputs, width), activation()])
        model.extend([nn.Dropout(settings["dropout"])] if "dropout" in settings else [])
    return model.append(nn.Linear(width, classes))


def on_device(data, split, device):
    """(x, y) for training, validation and test, as a user would prepare them."""
    x = torch.from_numpy(data.x).to(device).float()
    train = x[split.train]
    x = (
        (x - train.mean(0)) / (train.std(0) + 1e-8)
        if data.is_table
        else x.permute(0, 3, 1, 2) / 255
    )
    y = torch.from_numpy(data.y).to(device)
    return [(x[rows].contiguous(), y[rows]) for rows in split if len(rows)]


@torch.no_grad()
def accuracies(model, held_out):
    rows = 4096 if held_out[0][0].ndim == 2 else 128
    guesses = (torch.cat([model(part) for part in x.split(rows)]).argmax(1) for x, _ in held_out)
    return [(guess == y).float().mean() for guess, (_, y) in zip(guesses, held_out, strict=True)]


def train(model, forward, parts, case, **options):
    (x, y), *held_out = parts
    decay = case.settings.get("weight_decay", 0)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=decay, **options)
    steps = case.epochs * -(-len(x) // case.batch_size)
    cosine = "schedule" in case.settings and CosineAnnealingLR(optimizer, steps)
    for _ in range(case.epochs):
        model.train()
        for rows in torch.randperm(len(x), device=x.device).split(case.batch_size):
            optimizer.zero_grad()
            cross_entropy(forward(x[rows]), y[rows]).backward()
            optimizer.step()
            if cosine:
                cosine.step()
        model.eval()
        scores = accuracies(forward, held_out)
    return float(scores[-1])


def plain_loop(parts, classes, case):
    x = parts[0][0]
    model = network(x, classes, case).to(x.device)
    train(model, model, parts, case)
    return 1


def tuned(x, classes, case, compiled):
    """The model, and its forward: channels-last, pool before ReLU, and bf16 where it is fast."""
    model = network(x, classes, case, pool_first=True).to(x.device)
    if x.ndim == 2:
        return model, model
    model.to(memory_format=torch.channels_last)
    bf16 = x.is_cuda or torch.cpu._is_avx512_bf16_supported()
    run = torch.compile(model, dynamic=False) if compiled else model

    def forward(batch):
        with torch.autocast(x.device.type, torch.bfloat16, bf16, cache_enabled=False):
            return run(batch.contiguous(memory_format=torch.channels_last)).float()

    return model, forward


def stock_cpu(parts, classes, case, compiled=False):
    model, forward = tuned(parts[0][0], classes, case, compiled)
    train(model, forward, parts, case, fused=True)
    return 1


def stock_gpu(parts, classes, case):
    """A CUDA graph and a stream for each trial, compiled for images. No last short batch."""
    (x, y), *held_out = parts
    batch_size = case.batch_size
    trials = [_graphed(x, y, classes, case) for _ in range(STREAMS)]
    for _ in range(case.epochs):
        order = torch.randperm(len(x), device=x.device)
        torch.cuda.synchronize()
        for batch in order[: len(x) // batch_size * batch_size].split(batch_size):
            for stream, graph, rows, _ in trials:
                with torch.cuda.stream(stream):
                    rows.copy_(batch)
                    graph.replay()
        for stream, _, _, (forward, _) in trials:
            with torch.cuda.stream(stream):
                accuracies(forward, held_out)
        torch.cuda.synchronize()
    return STREAMS


def _graphed(x, y, classes, case):
    model, forward = tuned(x, classes, case, compiled=True)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=True)
    rows = torch.arange(case.batch_size, device=x.device)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def step():
        optimizer.zero_grad()
        cross_entropy(forward(x[rows]), y[rows]).backward()
        optimizer.step()

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return stream, graph, rows, (forward, optimizer)  # the graph needs the optimizer's state alive


def mlp_classifier(parts, classes, case):
    """It is scored only at the end, which favours it."""
    (x, y), *held_out = ((np.asarray(x.cpu()), np.asarray(y.cpu())) for x, y in parts)
    width, epochs = case.widths[len(case.widths) // 2], case.epochs
    model = MLPClassifier(
        [width], batch_size=case.batch_size, max_iter=epochs, n_iter_no_change=epochs
    )
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        model.fit(x, y)
    for part in held_out:
        model.score(*part)
    return 1


def for_case(data, case, device):
    """Each way by name. A call trains whole trials, and returns how many."""
    torch.compiler.reset()  # or the shapes of earlier data use up the limit, and it stops compiling
    if torch.device(device).index is not None:
        torch.cuda.set_device(device)  # streams, graphs and waits are the current device's
    ways = {"plain loop": plain_loop, "stock": stock_cpu if device == "cpu" else stock_gpu}
    if case.settings or callable(case.activations[-1]):
        return {"plain loop": plain_loop}
    if data.is_table:
        return ways | {"MLPClassifier": mlp_classifier}
    compiled = {"stock, compiled": partial(stock_cpu, compiled=True)}
    return ways | compiled if device == "cpu" else ways
