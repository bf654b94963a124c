"""Sets of images: their forms, their classes, their faults, and training on them."""

import base64
import gzip
import os
import shutil
import struct
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from images import (
    bmp,
    encode,
    opencv_xml,
    photo,
    planes,
    png,
    read,
    source,
    start_reading,
    write_files,
    write_tar,
    write_zip,
)
from jobs import save
from program import FIND_LEAKS, evaluate, lockstep, train

# In the order of their bytes, where "cat" comes before "cat-like", though "cat/" does not.
NAMES = ["Zebra/b.png", "cat/10.png", "cat/9.png", "cat/deep/a.png", "cat-like/é, b.png"]
LABELS = [0, 1, 1, 1, 2]
CLASSES = ["Zebra", "cat", "cat-like"]
PHOTOS = [photo(4, 5, seed) for seed in range(len(NAMES))]
FILES = {name: encode(image) for name, image in zip(NAMES, PHOTOS, strict=True)}
INPUTS = {"image": {"shape": [3, 4, 5]}, "label": {"classes": 3}}
GOOD = FILES["cat/9.png"]


def assert_all_read_alike(folder, sources):
    """Each alone, since a join could hide a wrong order."""
    for options in sources:
        got = read(folder, INPUTS, {"train": [options]})
        assert_array_equal(got["image"], [planes(image) for image in PHOTOS], str(options))
        assert got["label"].tolist() == LABELS, options


def map_text(form="{path}\t{label}", end="\n"):
    rows = [
        {"key": i, "path": f"set/{name}", "label": LABELS[i], "name": CLASSES[LABELS[i]]}
        | {"data": base64.b64encode(FILES[name]).decode()}
        for i, name in enumerate(NAMES)
    ]
    return "".join(form.format(**row) + end for row in rows)


def samples(indices, prefix="", label=lambda i: str(LABELS[i])):
    members = {}
    for i in indices:
        members[f"{prefix}{i}.cls"] = label(i).encode()
        members[f"{prefix}{i}.json"] = b"{}"
        members[f"{prefix}{i}.png"] = FILES[NAMES[i]]
    return members


def test_folders_and_zip_files_are_sorted_by_bytes(tmp_path):
    clutter = {".cache/a.png": GOOD, "cat/._9.png": b"x", "cat/Thumbs.db": b"x", "README": b"x"}
    files = dict(reversed((FILES | clutter).items()))
    write_files(tmp_path / "set", files)
    write_zip(tmp_path / "flat.zip", files)
    write_zip(tmp_path / "windows.zip", {k.replace("/", "\\"): v for k, v in files.items()})
    nested = {f"pets/train/{name}": data for name, data in files.items()}
    write_zip(tmp_path / "nested.zip", nested | {"__MACOSX/pets/._train": b"x", "pets/": b""})
    write_zip(tmp_path / "splits.zip", nested | {"pets/test/cat/a.png": GOOD})
    paths = ["set", "flat.zip", "windows.zip", "nested.zip", "splits.zip@/pets/train"]
    assert_all_read_alike(tmp_path, map(source, paths))
    said = start_reading(tmp_path, INPUTS, {"train": [source("set")]}).stderr
    assert "are left out: 2, such as README" in said


def test_maps_read_alike_however_they_are_saved(tmp_path):
    write_files(tmp_path / "set", FILES)
    write_zip(tmp_path / "set.zip", FILES)
    plain = map_text()
    texts = {
        "keys": map_text("{key}\t{path}\t{label}"),
        "label_first": map_text("{key}\t{label}.0\t{path}"),
        "names": "file\tclass\n" + map_text("{path}\t{name}"),
        "by_header": " Label ,note,file,ID,more\n" + map_text('{label},x,"{path}",{key},'),
        "base64": map_text("{label}\t{data}"),
        "base64_keys": map_text("{key}\t{label}\t{data}", "\r\n").replace("=", ""),
        "zip": plain.replace("set/", "set.zip@/"),
        "windows": "\ufeff" + map_text(".../{path}\t{label}", "\r\n").replace("/", "\\").rstrip(),
        "caffe": "# made by hand\n" + map_text("{path}  {label} "),
        "absolute": plain.replace("set/", f"{tmp_path}/set/"),
        "untidy": "\n" + map_text(" {path} \t {label}\t", "\n\t\t\n\n"),
        "commas": "Pets\n\nPath,Label\n" + map_text('"{path}","{label}"', "\n,\nPath,Label\n"),
        "semicolons": "sep=;\npath;label\n" + map_text("{path};{label}", "\r"),
    }
    files = {f"{name}.txt": text.encode() for name, text in texts.items()}
    files |= {f"{encoding}.txt": plain.encode(encoding) for encoding in ("utf-16", "latin-1")}
    files["map.gz"] = gzip.compress(plain.encode())
    write_files(tmp_path, files | {"lists/map.txt": plain.encode()})
    assert_all_read_alike(tmp_path, [*map(source, files), source("lists/map.txt", folder=".")])


def test_tar_shards(tmp_path):
    for folder in ("plain", "packed"):
        (tmp_path / folder).mkdir()
    for number, indices in {"09": [0, 1], "10": [2], "11": [3, 4]}.items():
        write_tar(tmp_path / f"plain/s-{number}.tar", samples(indices, "v1.0/" + "long" * 40))
        write_tar(tmp_path / f"packed/s-{number}.tar.gz", samples(indices), "w:gz")
    named = samples(range(5), "./é", lambda i: CLASSES[LABELS[i]] + "\n")
    write_tar(tmp_path / "gnu.tar", {"./._é0.png": b"x"} | named, form=tarfile.GNU_FORMAT)
    pairs = {}
    for i, name in enumerate(NAMES):
        pairs |= {f"{i}.mask.png": GOOD, f"{i}.rgb.png": FILES[name], f"{i}.id": b"%d" % LABELS[i]}
    write_tar(tmp_path / "pairs.tar", pairs)
    paths = [
        "plain",
        "plain/s-{09..11}.tar",
        "plain/*.tar",
        "packed/s-{09,10,11}.tar.gz",
        "gnu.tar",
    ]
    chosen = source("pairs.tar", image_member="rgb.png", label_member="id")
    assert_all_read_alike(tmp_path, [*map(source, paths), chosen])


def test_other_splits_use_the_training_classes_by_name(tmp_path):
    write_files(tmp_path / "set", FILES)
    write_files(tmp_path, {"few/cat-like/a.png": GOOD, "other/cot/a.png": GOOD})
    write_files(tmp_path, {"map.txt": map_text().encode(), "names.txt": b"cat-like\r\nb\r\nc"})

    def data(training, testing, **options):
        return {"train": [source(training)], "test": [source(testing, **options)]}

    assert read(tmp_path, INPUTS, data("set", "few"), "test")["label"].tolist() == [2]
    assert read(tmp_path, INPUTS, data("set", "map.txt"), "test")["label"].tolist() == LABELS
    listed = data("map.txt", "few", classes="names.txt")
    assert read(tmp_path, INPUTS, listed, "test")["label"].tolist() == [0]
    ordered = {"train": [source("set", classes=CLASSES[::-1])]}
    assert read(tmp_path, INPUTS, ordered)["label"].tolist() == [2, 1, 1, 1, 0]
    assert (
        "did you mean 'cat'?"
        in start_reading(tmp_path, INPUTS, data("set", "other"), "test").error()
    )
    assert (
        "list the names" in start_reading(tmp_path, INPUTS, data("map.txt", "few"), "test").error()
    )


def test_a_label_may_be_a_number_to_predict(tmp_path):
    write_files(tmp_path, {"a.png": GOOD, "map.txt": b"a.png\t-2.5\na.png\t31\n"})
    inputs = INPUTS | {"label": {"shape": [1]}}
    assert read(tmp_path, inputs, {"train": [source("map.txt")]})["label"].tolist() == [
        [-2.5],
        [31],
    ]


def claiming(jpeg, height, width):
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


JPEG = encode(photo(64, 64), "JPEG")
BAD_IMAGES = {
    "empty": (b"", "is empty"),
    "page": (b"<html>404</html>", "HTML"),
    "gif": (encode(PHOTOS[0], "GIF"), "a GIF image"),
    "short_jpeg": (JPEG[:-30], "truncated"),  # below the crop
    "holed_jpeg": (JPEG[:700] + JPEG[-2:], "premature end"),
    "short_png": (GOOD[:60], "truncated"),
    "short_bmp": (encode(PHOTOS[0], "BMP")[:-1], "cannot hold"),
    "short_runs": (bmp(4, 5, 8, b"\1\1" * 5, 1, bytes(8)), "truncated"),
    "boastful_jpeg": (claiming(JPEG, 9000, 9000), "claims 9000 by 9000 pixels"),
    "boastful_png": (png(9000, 9000, 8, 2, []), "claims 9000 by 9000 pixels"),
    "boastful_bmp": (bmp(9000, 9000, 8, b"\0\1", 1), "claims 9000 by 9000 pixels"),
    "huge": (claiming(JPEG, 20000, 20000), "the limits are"),
    "small": (encode(photo(3, 9)), "too small for a crop of 4 by 5"),
}


@pytest.mark.parametrize("name", BAD_IMAGES)
def test_a_bad_image_is_named_with_its_line(tmp_path, name):
    data, says = BAD_IMAGES[name]
    write_files(tmp_path, {"a.png": GOOD, "b.jpg": data, "map.txt": b"a.png\t0\n\nb.jpg\t1\n"})
    sources = [source("map.txt", transforms=[{"op": "crop"}])]
    message = start_reading(tmp_path, INPUTS, {"train": sources}).error()
    assert "map.txt:3: " in message
    assert f"'image': {tmp_path}/b.jpg: " in message
    assert says in message


def test_bad_sets_and_jobs_have_their_messages(tmp_path):
    write_files(tmp_path / "set", FILES)
    write_zip(tmp_path / "set.zip", FILES)
    write_tar(tmp_path / "s0.tar", samples([0, 1]))
    write_tar(tmp_path / "two.tar", {"0.a.png": GOOD, "0.b.png": GOOD, "0.cls": b"0"})
    write_tar(tmp_path / "bare.tar", {"0.png": GOOD})
    write_tar(tmp_path / "bad.tar", {"7.png": GOOD[:60], "7.cls": b"0"})
    shard, archive = (tmp_path / "s0.tar").read_bytes(), (tmp_path / "set.zip").read_bytes()
    files = {
        "empty.txt": b"",
        "missing.txt": b"set/none.png\t0",
        "member.txt": b"set.zip@/none.png\t0",
        "unlabelled.txt": b"set/cat/9.png\n",
        "ids.txt": b"id,file\n1,set/cat/9.png\n",
        "keyless.txt": b"0\tset/cat/9.png\t1\n1\tset/cat/9.png\n",
        "mixed.txt": b"set/cat/9.png\tcat\nset/cat/9.png\t1\n",
        "wide.txt": b"set/cat/9.png\t1\t2\n",
        "prose.txt": b"words\nand\nmore\nof\nthem\nhere\n",
        "base64.txt": b"0\tiVBORw0K!!\n",
        "cut.tar": shard[: shard.index(FILES[NAMES[1]]) + 9],
        "endless.tar": shard[: 3 * 2048],
        "text.tar": b"words" * 999,
        "cut.zip": archive[:-30],
        "crc.zip": archive[:60] + b"?" + archive[61:],
        "nothing/cat/a.webp": b"x",
        "loose/a.png": GOOD,
        "many/a/a.png": GOOD,
        **{f"many/{name}/a.png": GOOD for name in "bcd"},
        "mean.xml": opencv_xml(Channel=3, Row=1, Col=2, MeanImg=np.zeros(6)),
        "short.xml": opencv_xml(Channel=3, Row=4, Col=5, MeanImg=np.zeros(6)),
    }
    write_files(tmp_path, files)
    (tmp_path / "circle").mkdir()
    os.symlink(".", tmp_path / "circle" / "again")
    by_path = {
        "empty.txt": "empty.txt: the file is empty",
        "missing.txt": "none.png: there is no such file",
        "member.txt": "has no such member",
        "unlabelled.txt": "unlabelled.txt:1: 'image': the line has an image, but no label",
        "ids.txt": "but no label",
        "keyless.txt": "keyless.txt:2: 'image': the line has 2 columns, but the first record has 3",
        "mixed.txt": "mixed.txt:1: 'label': ",
        "wide.txt": "it is unclear which is the label",
        "prose.txt": "is this a map file?",
        "base64.txt": "base64 has '!' as character 9",
        "s{0..1}.tar": "s1.tar: no such file",
        "two.tar": "two.tar: 'image': the sample 0: it has 2 images",
        "bare.tar": "no label in a member that ends in .cls",
        "bad.tar": "bad.tar: 'image': 7.png: ",
        "cut.tar": "cut.tar: it is truncated within its member 1.png",
        "endless.tar": "endless.tar: it is truncated: the mark",
        "text.tar": "or no tar file",
        "cut.zip": "cut.zip is truncated",
        "crc.zip": "crc.zip@/Zebra/b.png: 'image': cannot unzip it",
        "nothing": "holds no JPEG, PNG or BMP files, but only such as cat/a.webp",
        "loose": "loose/a.png: 'image': it has no class",
        "many": "there are 4 classes, from 'a' to 'd', but 'label' has 3",
        "circle": "does a link lead in a circle?",
    }
    by_transforms = {
        "did you mean 'crop'?": [{"op": "corp"}],
        "'side' or 'area', but not both": [{"op": "crop", "side": 1, "area": 1}],
        "the smaller number must come first": [{"op": "crop", "area": [1, 0.5]}],
        "put it before 'normalize'": [{"op": "normalize"}, {"op": "color"}],
        "set divide: 1": [{"op": "normalize", "mean": [124, 116, 104]}],
        "has 2 numbers": [{"op": "mean", "values": [1, 2]}],
        "but the mean image is 1 by 2": [{"op": "mean", "file": "mean.xml"}],
        "short.xml: its MeanImg has 6 values": [{"op": "mean", "file": "short.xml"}],
        "leave it 8 pixels high and 10 wide": [{"op": "scale", "shorter": 8}],
    }
    cases = [(source(path), says) for path, says in by_path.items()]
    cases += [(source("set", transforms=steps), says) for says, steps in by_transforms.items()]
    for options, says in cases:
        message = start_reading(tmp_path, INPUTS, {"train": [options]}).error()
        assert says in message.replace("data.train: ", ""), options


AUGMENTATION = [
    {"op": "crop", "at": "random", "area": [0.3, 1], "aspect": [0.75, 1.33]},
    {"op": "flip"},
    {"op": "color", "brightness": 0.2, "contrast": 0.2, "saturation": 0.2},
    {"op": "intensity"},
    {"op": "normalize", "mean": 0.5, "std": 0.25},
]


def job_on(folder, sources, **changes):
    job = {
        "inputs": {"image": {"shape": [3, 6, 6]}, "label": {"classes": 3}},
        "data": {"train": sources, "test": sources},
        "model": {"layers": [{"op": "dense", "in": "image", "units": 3, "name": "scores"}]},
        "loss": {"op": "cross_entropy_with_softmax", "in": ["scores", "label"]},
        "learner": {"type": "sgd", "rate": 0.01},
        "training": {"minibatch": 8, "epochs": 2},
        "distributed": {"workers": 3},
    }
    return save(folder, job | changes)


@pytest.fixture
def pets(tmp_path):
    files = {
        f"{CLASSES[i % 3]}/{i:02}.jpg": encode(photo(20 + i, 40 - i, i), "JPEG") for i in range(21)
    }
    write_files(tmp_path / "set", files)
    return files


def test_every_form_trains_the_same_bytes_on_any_ranks_and_threads(tmp_path, pets):
    write_zip(tmp_path / "set.zip", pets)
    lines, members = [], {}
    for i, name in enumerate(sorted(pets, key=lambda name: name.split("/"))):
        label = name.split("/")[0]
        lines.append(f"{label}\t{base64.b64encode(pets[name]).decode()}\n")
        members |= {f"{i}.jpg": pets[name], f"{i}.cls": label.encode()}
    (tmp_path / "map.txt").write_text("".join(lines))
    write_tar(tmp_path / "set.tar", members)
    digests = set()
    for path, ranks, threads in [
        ("set", None, 0),
        ("set.zip", 2, 3),
        ("set.tar", 3, 1),
        ("map.txt", None, 4),
    ]:
        job = job_on(tmp_path, [source(path, transforms=AUGMENTATION)])
        run = train(
            job,
            tmp_path / f"run-{path}",
            ranks=ranks,
            settings={"data.threads": threads},
            env=FIND_LEAKS if ranks == 2 else None,
        )
        assert run.summary["test"]["samples"] == len(pets)
        digests.add(run.digest)
    assert len(digests) == 1


def test_each_image_comes_once_an_epoch_and_is_augmented_anew(tmp_path, pets):
    def losses(name, transforms):
        changes = {"learner": {"type": "sgd", "rate": 0}, "training": {"minibatch": 1, "epochs": 2}}
        job = job_on(tmp_path, [source("set", transforms=transforms)], **changes, distributed=None)
        values = [line["loss"] for line in train(job, tmp_path / name).metrics]
        return values[: len(pets)], values[len(pets) :]

    first, second = losses("plain", AUGMENTATION[-1:])
    assert len(set(first)) == len(pets)
    assert sorted(first) == sorted(second)
    assert first != second
    first, second = losses("augmented", AUGMENTATION)
    assert len(set(first + second)) == 2 * len(pets)


def test_the_model_keeps_the_classes_and_the_hash_ignores_the_place(tmp_path, pets):
    job = job_on(tmp_path, [source("set", transforms=AUGMENTATION)])
    run = train(job, tmp_path / "run", settings={"training.epochs": 1})
    (tmp_path / "few").mkdir()
    shutil.copytree(tmp_path / "set" / "cat-like", tmp_path / "few" / "cat-like")
    (tmp_path / "few.txt").write_text("".join(f"set/{n}\t2\n" for n in pets if "like" in n))
    by_name, by_number = (
        evaluate(job, run.model, settings={"data": {"test": [source(path)]}})
        for path in ("few", "few.txt")
    )
    assert by_name == by_number
    unlabelled = {"data": {"test": [source("few/cat-like")]}}
    lockstep("predict", run.model, "--job", job, "--out", tmp_path, settings=unlabelled).expect(0)
    scores = np.load(tmp_path / "output_0.npy")
    losses = np.logaddexp.reduce(scores, 1) - scores[:, 2]
    assert losses.mean() == pytest.approx(by_name["loss"], rel=1e-5)
    names = (tmp_path / "output_0.csv").read_text().split()[1:]
    assert names == [CLASSES[best] for best in scores.argmax(1)]

    shutil.copytree(tmp_path / "set", tmp_path / "moved")
    moved = train(
        job, tmp_path / "again", settings={"training.epochs": 1, "data.train.0.path": "moved"}
    )
    assert moved.summary["data"] == run.summary["data"]
    changed = bytearray(pets["cat/01.jpg"])
    changed[14] += 1  # its density
    write_files(tmp_path / "set", {"cat/01.jpg": changed})
    assert "data" in lockstep("train", job, "--out", run.folder).error()


def test_one_rank_s_bad_image_ends_all_or_is_skipped_by_all(tmp_path, pets):
    write_files(tmp_path / "set", {"cat/19.jpg": pets["cat/19.jpg"][:-40]})
    job = job_on(tmp_path, [source("set", transforms=AUGMENTATION)])
    message = lockstep("train", job, "--out", tmp_path / "strict", ranks=3).error()
    assert "set/cat/19.jpg: " in message
    assert "'image': the JPEG image is truncated" in message
    runs = [
        train(job, tmp_path / f"run{ranks}", ranks=ranks, settings={"data.max_errors": 1})
        for ranks in (None, 2)
    ]
    assert runs[0].digest == runs[1].digest
    assert runs[1].summary["test"]["samples"] == len(pets) - 1
