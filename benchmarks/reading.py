"""Time from a file to a matrix that is ready for training, beside pandas and torchvision.

python benchmarks/reading.py [--images IMAGENETTE_FOLDER] [--cifar FOLDER]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from hyperstrip.data.sources import load_data, load_named
from hyperstrip.data.splits import split

RNG = np.random.default_rng(0)


def table(rows, numbers, texts=0):
    columns = {f"n{i}": RNG.normal(50, 20, rows).round(4) for i in range(numbers)}
    towns = ["Zürich", "Málaga", "Oslo", "Lyon", "Porto"]
    columns |= {f"t{i}": RNG.choice(towns, rows) for i in range(texts)}
    return pd.DataFrame(columns | {"label": RNG.choice(["a", "b", "c"], rows)})


def seconds(run, repeats=3):
    def once():
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def with_pandas(read, path, **told):
    frame = read(path, **told)
    return frame.pop("label").factorize(), pd.get_dummies(frame).to_numpy(np.float32)


def csv_file(path, frame, european=False):
    """Writes the file, and returns what pandas has to be told about it."""
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)
    if not european:
        return {}
    path.write_bytes(path.read_text("utf-8").replace(",", ";").replace(".", ",").encode("cp1252"))
    return {"sep": ";", "decimal": ",", "encoding": "cp1252"}


def row(case, ours, *peers):
    print(f"| {case} | {' | '.join(f'{time:.3f}' for time in (ours, *peers))} |", flush=True)


def tables(folder):
    print("| table | Hyperstrip | pandas | pandas, fastest engine |\n|---|---|---|---|")
    path = folder / "table.csv"
    for case, frame, european in (
        ("300 × 10, mixed", table(300, 7, 2), False),
        ("500,000 × 20, numbers", table(500_000, 19), False),
        ("500,000 × 20, mixed", table(500_000, 14, 5), False),
        ("the same in Windows-1252 with decimal commas", table(500_000, 14, 5), True),
        ("200 × 5,000, numbers", table(200, 4999), False),
    ):
        peer = partial(with_pandas, pd.read_csv, path, **csv_file(path, frame, european))
        ours = seconds(partial(load_data, path))
        default, arrow = seconds(peer), seconds(partial(peer, engine="pyarrow"))
        row(f"CSV, {case}", ours, default, min(default, arrow))
    path = folder / "table.parquet"
    table(500_000, 14, 5).to_parquet(path)
    peer = seconds(partial(with_pandas, pd.read_parquet, path))
    row("Parquet, 500,000 × 20, mixed", seconds(partial(load_data, path)), peer, peer)
    path = folder / "table.xlsx"
    table(10_000, 7, 2).to_excel(path, index=False)
    peer = partial(with_pandas, pd.read_excel, path)
    peers = [seconds(partial(peer, engine=engine)) for engine in ("openpyxl", "calamine")]
    row("xlsx, 10,000 × 10, mixed", seconds(partial(load_data, path)), *peers)


def splits():
    from sklearn.model_selection import train_test_split

    data = load_data(table(1_000_000, 3))

    def with_sklearn():
        rest, _ = train_test_split(np.arange(len(data.y)), test_size=0.2, stratify=data.y)
        train_test_split(rest, test_size=0.25, stratify=data.y[rest])

    row("one split of 1,000,000 rows", seconds(partial(split, data, 0)), seconds(with_sklearn))


def imagenette(folder):
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    steps = [transforms.Resize(64), transforms.CenterCrop(64), transforms.PILToTensor()]

    def with_torchvision():
        for part in ("train", "val"):
            images = datasets.ImageFolder(folder / part, transforms.Compose(steps))
            list(DataLoader(images, batch_size=256, num_workers=2))

    ours = seconds(partial(load_named, "imagenette", folder), repeats=1)
    row("Imagenette at 64 px", ours, seconds(with_torchvision, repeats=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="the folder imagenette2-160")
    parser.add_argument("--cifar", type=Path, help="a copy of CIFAR-10")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tables(Path(folder))
    print("\n| job | Hyperstrip | scikit-learn or torchvision |\n|---|---|---|")
    splits()
    if arguments.images:
        imagenette(arguments.images)
    if arguments.cifar:
        row("CIFAR-10", seconds(partial(load_named, "cifar10", arguments.cifar)))


if __name__ == "__main__":
    main()
