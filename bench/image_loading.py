"""Times the usual ImageNet pipeline in Lockstep and in PyTorch's DataLoader with Pillow, in turns.

Both sides have the same two cores, and read JPEG files from a folder per class. They take a random
resized crop of 224 by 224, flip it at random, and normalize it. Lockstep also trains the smallest
of models on the images, while PyTorch only loads them, and its first epoch is not timed.
The rate for a second of CPU time covers a side's whole run, and depends little on other load.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms

from compare import PROGRAM, markdown, processor_name, run_together, two_cores

SIDE, MINIBATCH = 224, 64
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def write_set(folder: Path, count: int) -> None:
    """Noise at all scales, which makes files as large as ImageNet's: about 100 kB at 500 by 375."""
    random = np.random.default_rng(0)
    for index in range(count):
        size = (375, 500) if index % 4 == 0 else (500, 375)
        values = np.full((size[1], size[0], 3), 128.0)
        for cell, channels, deviation in [(64, 3, 40), (16, 3, 20), (4, 1, 16), (1, 1, 14)]:
            noise = random.normal(0, deviation, (channels, size[1] // cell, size[0] // cell))
            layers = [Image.fromarray(layer.astype(np.float32)).resize(size) for layer in noise]
            values += np.dstack([np.asarray(layer) for layer in layers])
        path = folder / f"class{index % 8}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(path, quality=92)


def time_lockstep(images: Path, epochs: int) -> tuple[float, int]:
    """Gives the images a second, and the epochs that it read."""
    steps = [
        {"op": "crop", "at": "random", "area": [0.08, 1], "aspect": [3 / 4, 4 / 3]},
        {"op": "flip"},
        {"op": "normalize", "mean": MEAN, "std": STD},
    ]
    classes = sum(path.is_dir() for path in images.iterdir())
    layers = [
        {"op": "reduce_mean", "in": "image", "axes": [1, 2]},
        {"op": "dense", "units": classes},
    ]
    job = {
        "device": "cpu",
        "threads": 1,
        "inputs": {"image": {"shape": [3, SIDE, SIDE]}, "label": {"classes": classes}},
        "data": {
            "threads": 2,
            "train": [{"format": "images", "path": str(images), "transforms": steps}],
        },
        "model": {"layers": layers},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["dense_1", "label"]},
        "learner": {"type": "sgd", "rate": 0.01},
        "training": {"minibatch": MINIBATCH, "epochs": epochs},
    }
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(json.dumps(job))
        run_together([[PROGRAM, "train", f"{name}/job.yaml", "--out", f"{name}/run"]], folder)
        summary = json.loads((folder / "run" / "summary.json").read_text())
    return float(summary["samples_per_second"]), epochs


def time_peer(images: Path, epochs: int) -> tuple[float, int]:
    steps = [
        transforms.RandomResizedCrop(SIDE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD, inplace=True),
    ]
    data = datasets.ImageFolder(images, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        data, MINIBATCH, shuffle=True, num_workers=2, persistent_workers=True
    )
    sum(len(labels) for _, labels in loader)
    start = time.perf_counter()
    count = sum(len(labels) for _ in range(epochs) for _, labels in loader)
    return count / (time.perf_counter() - start), epochs + 1


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def row(title: str, rates: dict[str, list[float]]) -> list[str]:
    cells = [f"{statistics.median(v):,.0f} ({min(v):,.0f}-{max(v):,.0f})" for v in rates.values()]
    ours, theirs = map(statistics.median, rates.values())
    return [title, *cells, f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run images", description=__doc__)
    add = parser.add_argument
    add("--folder", type=Path, help="of your own, with a folder per class (default: made up)")
    add("--count", type=int, default=512, help="of the images that are made up (default: 512)")
    add("--epochs", type=int, default=4, help="of each run (default: 4)")
    add("--runs", type=int, default=5, help="of each side (default: 5)")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, two_cores())
    torch.set_num_threads(1)
    sides = {"Lockstep": time_lockstep, "DataLoader": time_peer}
    speeds: dict[str, list[float]] = {side: [] for side in sides}
    by_cpu: dict[str, list[float]] = {side: [] for side in sides}
    with tempfile.TemporaryDirectory(prefix="lockstep-bench-") as scratch:
        images = (arguments.folder or Path(scratch)).resolve()
        if not arguments.folder:
            write_set(images, arguments.count)
        count = len(datasets.ImageFolder(images))
        for turn in range(1, arguments.runs + 1):
            for side, timer in sides.items():
                before = cpu_seconds()
                speed, epochs = timer(images, arguments.epochs)
                speeds[side].append(speed)
                by_cpu[side].append(count * epochs / (cpu_seconds() - before))
                print(f"run {turn}, {side}: {speed:,.0f}", file=sys.stderr)
    rows = [row("a second", speeds), row("a second of CPU time", by_cpu)]
    print(markdown([["Images", *sides, "Ratio"], *rows]))
    print(f"\n{processor_name()}, PyTorch {torch.__version__}, Pillow {Image.__version__}")


if __name__ == "__main__":
    main()
