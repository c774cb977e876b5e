"""The public way into a study. It checks what it can before anything heavy is loaded."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyperstrip.activations import working_folder_importable
from hyperstrip.data.options import Options, as_columns
from hyperstrip.study.candidates import gather
from hyperstrip.study.settings import FIELDS, Settings, named_sets

if TYPE_CHECKING:
    from hyperstrip.study.output import Preset

Source = str | Callable[..., Any]


def compare(
    data: Any = None,
    *,
    activations: Source | Sequence[Source] | Mapping[str, Source] | None = None,
    widths: int | str | Sequence[int] | None = None,
    baseline_widths: int | str | Sequence[int] | None = None,
    lr: float | str | Sequence[float] | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    model: Source | None = None,
    backbone: Any = None,
    baseline: Source | Sequence[Source] = "relu",
    control: bool = True,
    metric: str | None = None,
    margin: float | None = None,
    batch_size: int | None = None,
    depth: int = 1,
    dropout: float = 0.0,
    weight_decay: float | None = None,
    schedule: str | None = None,
    early_stopping: bool | None = None,
    init: str | None = None,
    validation: bool = True,
    target: str | int | None = None,
    task: str | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    keep: str | int | Sequence[str | int] | None = None,
    group: Any = None,
    time: Any = None,
    test: Any = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    labels: str | None = None,
    image_size: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    cluster: Any = None,
    quiet: bool = False,
    preset: Preset | None = None,
) -> Any:
    """Train activations × widths × learning rates × seeds, and judge each against the baseline.

    Settings left as None are chosen from the data. Calling again trains only what is missing.

    Args:
        data: a name, a path, a DataFrame, `(X, y)` or a torch Dataset; digits by default.
            A dict of those, or a list of paths, is a suite, and gives a `Suite`.
        activations: names, `module:name`, functions, module classes, or a dict that names them.
        widths: numbers of units in the layer under test.
        baseline_widths: more of them, at which only the baseline trains.
        lr: Adam's learning rates. Each activation gets its best on validation data.
        seeds: how many seeds, counted from 0.
        out: the study's folder; by default one under ./studies, named after data and settings.
        model: your own `factory(activation, width)`, where `activation()` makes a new layer.
            Its parameters `inputs` and `outputs`, if it has them, are given the sizes.
        backbone: a timm name or a module, whose frozen features of the images are studied.
        baseline: what the others are judged against, or several; added to `activations` if absent.
        control: whether to add `identity`, which shows what no activation at all achieves.
        metric: accuracy, balanced_accuracy, auc or log_loss; r2 for regression.
        margin: the largest difference that counts as none; 0.01, or 0.02 for log loss.
        depth, dropout: the built-in models' hidden layers, and the dropout after each.
        weight_decay, schedule: AdamW's decay, and a constant, linear or cosine rate.
        early_stopping: whether each trial keeps the epoch with its lowest validation loss.
        init: the built-in models' starting weights: "suited" to each activation, or "glorot".
        validation: False trains on the validation rows too, and allows one rate only.
        group: the column whose rows stay together; by default a shared ID. False for none.
        time: the column whose latest rows are tested; by default a date, if rows near in time have
            like targets. False splits at random.
        target, task, drop, keep, test, encoding, header_row, decimal, labels, image_size: how to
            read the data.
        device, precision: a GPU where there is one; fp32 or bf16.
        cluster: the address of a Dask scheduler, or a `distributed.Client`.
        quiet: print nothing.
    """
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(p, str | os.PathLike) for p in data)
    ):
        data = named_sets(data) if len(data) > 1 else data[0]
    given = {name: value for name, value in locals().items() if name in FIELDS}
    given |= {"drop": as_columns(drop), "keep": as_columns(keep)}
    with working_folder_importable():  # a model may import its neighbours only when it is called
        candidates = gather(activations, baseline, control, model)
        asked = Settings.checked(**given | candidates.names)

        from hyperstrip.data.sources import load_data, load_sets
        from hyperstrip.study.storage.folder import check_usable

        folder = None if out is None else Path(out).expanduser()
        if folder is not None:
            check_usable(folder, for_suite=isinstance(data, Mapping))
        in_memory = {"group": group, "time": time, "test": test}  # the settings cannot hold these
        if backbone is not None:
            from hyperstrip.data.images.backbone import Backbone
            from hyperstrip.training.hardware import usable_device

            place = usable_device(None if cluster else asked.device or None)[0]
            in_memory["backbone"] = backbone = Backbone(
                backbone, asked.image_size, str(place), quiet
            )
        load: Any = load_sets if isinstance(data, Mapping) else load_data
        loaded = load(data, **asked.shared_with(Options) | in_memory)

        from hyperstrip.study.run import Request, run_study, run_suite

        run: Any = run_suite if isinstance(data, Mapping) else run_study
        return run(loaded, Request(candidates, asked, cluster, preset, quiet, backbone), folder)
