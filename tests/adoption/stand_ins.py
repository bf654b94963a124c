"""Tiny files under the names that the manual's examples give to their reader's own."""

import shutil
import struct

import numpy as np
import yaml
from PIL import Image

from launching import EXAMPLE
from program import lockstep, train

JOB = yaml.safe_load((EXAMPLE / "job.yaml").read_text())


def job(path):
    shutil.copy(EXAMPLE / "job.yaml", path)


def finished_run(path):
    settings = {"training.epochs": 25, "checkpoint": {"every": 100, "keep": 2}}
    train(EXAMPLE / "job.yaml", path, settings=settings)


def array(*shape):
    return lambda path: np.save(path, np.zeros(shape, np.float32))


def text(contents):
    return lambda path: path.write_text(contents)


def model(inputs, *layers):
    """In ONNX or the native format. A model's name does not tell its format."""

    def write(path):
        source = path.with_suffix(".yaml")
        data = {"train": [{"format": "synthetic", "count": 1, "length": 1}]}
        made = {"inputs": inputs, "data": data, "model": {"layers": list(layers)}}
        made |= {"loss": {"op": "l2_norm"}, "training": {"minibatch": 1, "steps": 0}}
        source.write_text(yaml.safe_dump(JOB | made))
        lockstep("convert", train(source, path.with_suffix(".run")).model, path).expect(0)

    return write


def image_folders(path):
    for name in ("cat", "dog"):
        (path / name).mkdir(parents=True)
        Image.new("RGB", (40, 30)).save(path / name / "1.jpg")


def speech_features(path):
    header = struct.pack(">iihh", 2, 100_000, 4 * 33, 9)
    path.with_name("one.htk").write_bytes(header + bytes(2 * 4 * 33))
    path.write_text("one.htk\n")


def conv(name):
    return {"op": "conv", "name": name, "filters": 2, "kernel": 1, "stride": 4}


PENGUINS = """species,island,bill_length,bill_depth,flipper_length
Adelie,Torgersen,39.1,18.7,181
Gentoo,Biscoe,,13.2,211
Chinstrap,Dream,46.5,17.9,192
"""
RESNET = model(
    {"pixel_values": {"shape": [3, 224, 224]}},
    conv("conv1"),
    {"op": "batch_norm", "name": "bn1"},
    conv("layer1"),
    {"op": "global_average_pool", "name": "pooled"},
    {"op": "dense", "units": 9, "name": "fc"},
)
IRIS = model(
    {"NumFeatures": {"shape": 4, "sequence": True}}, {"op": "dense", "units": 3}, {"op": "softmax"}
)

STAND_INS = {
    "job.yaml": job,
    "runs/job": finished_run,
    "samples.npy": array(2, 16),
    "images.npy": array(20, 28, 28),
    "labels.npy": array(20),
    "flowers.npy": array(2, 1, 4),
    "photos.npy": array(1, 3, 224, 224),
    "penguins.csv": text(PENGUINS),
    "new.csv": text(PENGUINS),
    "iris_train.ctf": text("|NumFeatures 5.1 3.5 1.4 0.2 |species 0\n"),
    "atis.train.ctf": text("0 |S0 178:1 |S1 14:1 |S2 128:1\n0 |S0 770:1 |S2 48:1\n"),
    "train.bin": text("ab" * 300),
    "imagenet/train": image_folders,
    "imagenet/val": image_folders,
    "train.scp": speech_features,
    "train.mlf": text('#!MLF!#\n"*/one.lab"\n0 200000 s7\n.\n'),
    "state.list": text("".join(f"s{index}\n" for index in range(132))),
    "resnet.onnx": RESNET,
    "iris.model": IRIS,
}
