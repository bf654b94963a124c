"""The same numbers train the same model, however a file spells them; a bad file is refused."""

import gzip
import io

import numpy as np
import pytest

import idx
import jobs
from program import lockstep, train

COUNT = 30
RANDOM = np.random.default_rng(3)
LABELS = RANDOM.integers(jobs.CLASSES, size=COUNT)
PATTERN = RANDOM.random((COUNT, 2, 3, 5))


def values_of(kind):
    """They reach into the type's sign and top bytes, and float32 holds them exactly."""
    dtype = np.dtype(kind)
    if dtype.kind == "b":
        return PATTERN > 0.5
    if dtype.kind == "f":
        return np.floor(PATTERN * 256 - 128) / 32
    steps = np.floor(PATTERN * 256) - (128 if dtype.kind == "i" else 0)
    return steps * 256.0 ** (dtype.itemsize - 1)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def in_two_gzip_members(content):
    return gzip.compress(content[:100]) + gzip.compress(content[100:])


def write_job(folder, images):
    scaled = {"op": "divide", "in": ["image", float(np.abs(images.astype(float)).max())]}
    arrays = {"image": images.astype(np.float32), "label": LABELS}
    return jobs.classifier(folder, [scaled, jobs.SCORES], arrays, arrays)


def source_settings(folder, name, file, content):
    """Writes a file, and gives the settings that feed the input from it."""
    (folder / file).write_bytes(content)
    source = {"format": file.split(".")[1], "path": file, "input": name}
    return {f"data.train.{['image', 'label'].index(name)}": source}


def assert_reads_as(folder, images, name, file, content):
    job = write_job(folder, images)
    run = train(job, folder / "run", settings=source_settings(folder, name, file, content))
    assert run.digest == train(job, folder / "float32").digest


@pytest.mark.parametrize(
    "kind",
    ["?", "u1", "i1", *(o + k + s for o in "<>" for k in "uif" for s in "248")],
)
def test_npy_types(tmp_path, kind):
    images = values_of(kind)
    assert_reads_as(tmp_path, images, "image", "a.npy", npy(images.astype(kind)))


@pytest.mark.parametrize("kind", idx.TYPE_CODES)
def test_idx_types(tmp_path, kind):
    images = values_of(kind)
    assert_reads_as(tmp_path, images, "image", "a.idx", idx.encode(images, kind))


IMAGES = values_of("u1")
IMAGES_IDX = idx.encode(IMAGES, "u1")
ONE_HOT = np.eye(jobs.CLASSES)[LABELS]

LAYOUTS = {
    "fortran-order": ("image", "a.npy", npy(np.asfortranarray(IMAGES))),
    "flat-samples": ("image", "a.npy", npy(IMAGES.reshape(COUNT, -1))),
    "npy-version-2": ("image", "a.npy", npy(IMAGES, (2, 0))),
    "npy-version-3": ("image", "a.npy", npy(IMAGES, (3, 0))),
    "gzip": ("image", "a.idx.gz", gzip.compress(IMAGES_IDX)),
    "gzip-in-two-members": ("image", "a.idx.gz", in_two_gzip_members(IMAGES_IDX)),
    "idx-labels": ("label", "a.idx", idx.encode(LABELS, "u1")),
    "labels-in-a-column": ("label", "a.npy", npy(LABELS.reshape(-1, 1))),
    "labels-as-floats": ("label", "a.npy", npy(LABELS.astype("f4"))),
    "one-hot": ("label", "a.npy", npy(ONE_HOT)),
    "one-hot-bytes-in-fortran-order": ("label", "a.npy", npy(np.asfortranarray(ONE_HOT, "u1"))),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_layouts(tmp_path, case):
    assert_reads_as(tmp_path, IMAGES, *LAYOUTS[case])


def with_label(value):
    return npy(np.concatenate([LABELS[:17], [value], LABELS[18:]]))


def with_bad_checksum(compressed):
    return compressed[:-8] + bytes([compressed[-8] ^ 1]) + compressed[-7:]


# The input, the file, its content, and what the message says beside the file's name.
BAD_FILES = {
    "empty-npy": ("image", "bad.npy", b"", ""),
    "empty-idx": ("image", "bad.idx", b"", ""),
    "idx-as-npy": ("image", "bad.npy", IMAGES_IDX, ""),
    "npy-as-idx": ("image", "bad.idx", npy(IMAGES), ""),
    "npy-cut-in-header": ("image", "bad.npy", npy(IMAGES)[:40], ""),
    "npy-cut-in-data": ("image", "bad.npy", npy(IMAGES)[:-1], ""),
    "npy-without-shape": ("image", "bad.npy", npy(IMAGES).replace(b"shape", b"shope"), ""),
    "npy-negative-size": ("image", "bad.npy", npy(IMAGES).replace(b"(30,", b"(-3,"), ""),
    "npy-complex": ("image", "bad.npy", npy(IMAGES.astype("<c8")), "c8"),
    "npy-text": ("label", "bad.npy", npy(LABELS.astype("<U1")), "U1"),
    "npy-scalar": ("label", "bad.npy", npy(1), ""),
    "npy-without-samples": ("image", "bad.npy", npy(IMAGES[:0]), ""),
    "npy-other-shape": ("image", "bad.npy", npy(IMAGES[..., :4]), "image"),
    "idx-cut-in-header": ("image", "bad.idx", IMAGES_IDX[:9], ""),
    "idx-cut-in-data": ("image", "bad.idx", IMAGES_IDX[:-1], ""),
    "idx-unknown-type": ("image", "bad.idx", b"\0\0\x07" + IMAGES_IDX[3:], ""),
    "idx-sizes-overflow": ("image", "bad.idx", IMAGES_IDX[:4] + b"\xff" * 16 + IMAGES_IDX[20:], ""),
    "gzip-cut": ("image", "bad.idx.gz", gzip.compress(IMAGES_IDX)[:-40], ""),
    "gzip-checksum": ("image", "bad.idx.gz", with_bad_checksum(gzip.compress(IMAGES_IDX)), ""),
    "label-too-large": ("label", "bad.npy", with_label(4), "17"),
    "label-negative": ("label", "bad.npy", with_label(-1), "-1"),
    "label-fraction": ("label", "bad.npy", with_label(1.5), "1.5"),
    "label-not-a-number": ("label", "bad.npy", with_label(np.nan), "nan"),
    "one-hot-too-wide": ("label", "bad.npy", npy(np.eye(7)[LABELS]), "7"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files(tmp_path, case):
    name, file, content, says = BAD_FILES[case]
    job, settings = write_job(tmp_path, IMAGES), source_settings(tmp_path, name, file, content)
    message = lockstep("train", job, "--out", tmp_path / "run", settings=settings).error()
    assert file in message
    assert says in message.replace(str(tmp_path), "")


def test_synthetic_values_and_labels_are_uniform(tmp_path):
    """One step leaves the values' moments in the statistics, and the labels' shares in the bias."""
    count = 20000
    layers = [
        {"op": "batch_norm", "in": "image", "momentum": 1, "name": "seen"},
        {"op": "multiply", "in": ["seen", 0]},
        jobs.SCORES,
    ]
    job = jobs.classifier(
        tmp_path,
        layers,
        jobs.samples(1, shape=(3,)),
        data={"train": [{"format": "synthetic", "count": count}]},
        learner={"type": "sgd", "rate": 1},
        training={"minibatch": count, "steps": 1},
    )
    run = train(job, tmp_path / "run")
    # The bounds are five standard deviations.
    assert run.tensors["seen.running_mean"] == pytest.approx([1 / 2] * 3, abs=0.011)
    assert run.tensors["seen.running_var"] == pytest.approx([1 / 12] * 3, abs=0.003)
    assert 0 < np.abs(run.tensors["scores.bias"]).max() < 0.016

    assert train(job, tmp_path / "ranks", ranks=4).digest == run.digest
    reseeded = train(job, tmp_path / "reseeded", settings={"seed": 6}).tensors
    assert np.abs(reseeded["seen.running_mean"] - run.tensors["seen.running_mean"]).max() > 1e-5


def test_synthetic_feeds_only_what_no_file_does(tmp_path):
    arrays = {"image": IMAGES, "label": np.full(COUNT, 2)}
    layers = [{"op": "multiply", "in": ["image", 0]}, jobs.SCORES]
    learner, training = {"type": "sgd", "rate": 1}, {"minibatch": COUNT, "steps": 1}
    job = jobs.classifier(tmp_path, layers, arrays, arrays, learner=learner, training=training)
    settings = {"data.train.0": {"format": "synthetic", "count": COUNT}}
    bias = train(job, tmp_path / "run", settings=settings).tensors["scores.bias"]
    assert bias == pytest.approx([-0.25, -0.25, 0.75, -0.25])
