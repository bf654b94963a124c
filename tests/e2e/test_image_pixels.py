"""Decoding and transforms, against Pillow, OpenCV's recorded results, NumPy and CNTK's files."""

import colorsys
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from images import (
    bmp,
    encode,
    exif,
    opencv_xml,
    photo,
    planes,
    png,
    read,
    source,
    start_reading,
    transformed,
    write_files,
)
from program import SHARED

HEIGHT, WIDTH = 37, 50
CNTK = SHARED / "data" / "cntk" / "reader"
METHODS = {
    "nearest": Image.Resampling.NEAREST,
    "linear": Image.Resampling.BILINEAR,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}


def upright(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")


def resized(image, height, width, method="linear"):
    """In real numbers, since Pillow's 8-bit code also rounds between its two passes."""
    bands = [band.convert("F").resize((width, height), METHODS[method]) for band in image.split()]
    return np.array([np.asarray(band) for band in bands]).clip(0, 255)


def assert_rounded(got, exact, name=""):
    assert_allclose(got, exact, rtol=0, atol=0.501, err_msg=name)
    assert_array_equal(got, got.round(), name)


def kinds_of_file():
    image, random = photo(HEIGHT, WIDTH), np.random.default_rng(0)
    values, turned = np.asarray(image), photo(WIDTH, HEIGHT)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    interlaced = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in values[y::dy, x::dx]]
    deep = (values.astype(int) * 256 + 77).astype(">u2")
    masks = np.array([0xF800, 0x7E0, 0x1F], "<u4").tobytes()
    runs = b"".join(bytes([20, y, 0, 4, 1, 2, 3, y, 26, 9, 0, 0]) for y in range(HEIGHT)) + b"\0\1"
    nibbles = (
        b"".join(bytes([20, y, 0, 4, 0x12, y, 26, 0x9A, 0, 0]) for y in range(HEIGHT)) + b"\0\1"
    )
    with_alpha = image.copy()
    with_alpha.putalpha(100)
    big_endian = b"Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"
    little_endian = b"Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0"
    return {
        **{f"chroma{s}.jpg": encode(image, "JPEG", subsampling=s) for s in range(3)},
        **{f"{mode}.jpg": encode(image.convert(mode), "JPEG") for mode in ("L", "CMYK")},
        **{
            f"turn{o}.jpg": encode(turned if o > 4 else image, "JPEG", exif=exif(o))
            for o in range(9)
        },
        "black_ink.jpg": encode(Image.merge("CMYK", [*image.split(), image.convert("L")]), "JPEG"),
        "big_endian.jpg": encode(turned, "JPEG", exif=big_endian),
        "little_endian.jpg": encode(turned, "JPEG", exif=little_endian),
        "progressive.JPEG": encode(image, "JPEG", progressive=True),
        "trailer.jpg": encode(image, "JPEG") + b"what a camera adds",
        "really_png.jpg": encode(image),
        **{f"{mode}.png": encode(image.convert(mode)) for mode in ("1", "L", "LA", "P", "RGB")},
        "alpha.png": encode(with_alpha),
        "turned.png": encode(turned, exif=exif(8)),
        "four_bits.png": encode(image.quantize(16), bits=4, transparency=3),
        "deep.png": png(HEIGHT, WIDTH, 16, 2, deep),
        "interlaced.png": png(HEIGHT, WIDTH, 8, 2, interlaced, True),
        **{f"{m}.bmp": encode(image.convert(m), "BMP") for m in ("1", "L", "P", "RGB", "RGBA")},
        "core.bmp": bmp(HEIGHT, WIDTH, 8, random.bytes(HEIGHT * 52), 0, random.bytes(768), True),
        "four_bits.bmp": bmp(HEIGHT, WIDTH, 4, random.bytes(HEIGHT * 28), 0, random.bytes(64)),
        "top_first.bmp": bmp(-HEIGHT, WIDTH, 24, random.bytes(HEIGHT * 152)),
        "555.bmp": bmp(HEIGHT, WIDTH, 16, random.bytes(HEIGHT * 100)),
        "565.bmp": bmp(HEIGHT, WIDTH, 16, random.bytes(HEIGHT * 100), 3, masks),
        "runs.bmp": bmp(HEIGHT, WIDTH, 8, runs, 1, random.bytes(1024)),
        "nibbles.bmp": bmp(HEIGHT, WIDTH, 4, nibbles, 2, random.bytes(64)),
    }


def test_every_kind_of_file_decodes_as_in_pillow(tmp_path):
    files = kinds_of_file()
    write_files(tmp_path / "set", files)
    inset = {"op": "crop", "size": [20, 15]}
    pipelines = {
        "whole": ((3, HEIGHT, WIDTH), []),
        "grey": ((1, 20, 15), [inset]),
        "part": ((3, 20, 15), [inset, {"op": "flip", "chance": 1}]),
        "small": ((3, 11, 13), []),
    }
    got = transformed(tmp_path, "set", pipelines)
    assert len(got["whole"]) == len(files)
    for i, name in enumerate(sorted(files)):
        image = upright(files[name])
        part = image.crop((17, 8, 32, 28))
        if name == "black_ink.jpg":  # Pillow before 9.5 subtracts the black, where later ones scale
            inks = 255 - planes(Image.open(io.BytesIO(files[name])))
            assert_rounded(got["whole"][i], inks[:3] * inks[3] / 255)
            continue
        assert_array_equal(got["whole"][i], planes(image), name)
        assert_array_equal(got["grey"][i], planes(part.convert("L")), name)
        assert_array_equal(got["part"][i], planes(ImageOps.mirror(part)), name)
        assert_rounded(got["small"][i], resized(image, 11, 13), name)


def test_geometry_agrees_with_pillow(tmp_path):
    image = photo(HEIGHT, WIDTH)
    write_files(tmp_path, {"set/a.png": encode(image)})
    values, flipped = planes(image), ImageOps.flip(image)
    flip = {"op": "flip", "chance": 1, "direction": "vertical"}
    around = ((0, 0), (2, 2), (60, 60))
    cases = {
        **{
            f"{method}{size[0]}": (
                [{"op": "scale", "method": method}],
                resized(image, *size, method),
            )
            for method in METHODS
            for size in [(16, 8), (53, 72), (37, 22)]  # with no ties between nearest pixels
        },
        "shorter": (
            [{"op": "scale", "shorter": 20}, {"op": "crop"}],
            resized(image, 20, 27)[:, 2:18, 5:21],
        ),
        "cover": ([{"op": "scale", "mode": "crop"}], resized(image, 16, 22)[:, :, 3:19]),
        "fit": (
            [{"op": "scale", "mode": "pad"}],
            np.pad(resized(image, 12, 16), ((0, 0), (2, 3), (0, 0)), "edge"),
        ),
        "side": ([{"op": "crop", "side": 0.5}], resized(image.crop((15, 9, 34, 28)), 8, 8)),
        "area": ([{"op": "crop", "area": 0.25, "aspect": 2}], values[:, 11:26, 10:40]),
        "flips": (
            [flip, {"op": "crop", "size": 30}, {"op": "scale", "size": 21}, flip, {"op": "crop"}],
            resized(flipped.crop((10, 3, 40, 33)), 21, 21)[:, ::-1][:, 5:15, 5:15],
        ),
        "constant": (
            [{"op": "pad", "size": [2, 60], "fill": 9}],
            np.pad(values, around, constant_values=9),
        ),
        **{
            fill: ([{"op": "pad", "size": [2, 60], "fill": fill}], np.pad(values, around, fill))
            for fill in ("edge", "reflect")
        },
        "twice": (
            [{"op": "scale", "size": [74, 100], "method": "nearest"}, {"op": "scale"}],
            resized(image.resize((100, 74), METHODS["nearest"]), 9, 9),
        ),
    }
    got = transformed(
        tmp_path, "set", {k: (want.shape, steps) for k, (steps, want) in cases.items()}
    )
    for name, (_, want) in cases.items():
        assert_rounded(got[name][0], want, name)


def test_the_opencv_style_agrees_with_opencv(tmp_path):
    row = np.array([[10, 250, 30, 200, 90, 0, 255, 128, 60, 180, 20]], np.uint8)
    write_files(tmp_path, {"set/a.png": encode(Image.fromarray(row))})
    # What cv2.resize() of OpenCV 5.1.0 gives for that row as float32.
    cases = [
        ("nearest", [10, 30, 0, 60]),
        ("nearest", [10, 10, 250, 30, 200, 90, 0, 255, 128, 60, 180, 20]),
        ("linear", [220, 131.2, 207.4, 160]),
        ("linear", [10, 220, 75.8, 150.4, 131.2, 41.3, 116.9, 207.4, 108.2, 85, 160, 20]),
        ("cubic", [240.7, 150.7, 241.7, 171.9]),
        ("cubic", [3.1, 240.7, 60.1, 156.2, 150.7, 5.7, 117.3, 241.7, 90.3, 79.6, 171.9, 15.4]),
        ("lanczos", [247.2, 181.6, 257.3, 173.1]),
        ("lanczos", [1, 247.2, 61.5, 136.4, 181.6, -18.6, 121.5, 257.3, 68.2, 90.8, 173.1, 14.4]),
    ]
    pipelines = {
        f"case{i}": ((1, len(want)), [{"op": "scale", "method": method, "style": "opencv"}])
        for i, (method, want) in enumerate(cases)
    }
    for got, (method, want) in zip(
        transformed(tmp_path, "set", pipelines).values(), cases, strict=True
    ):
        assert_allclose(got.flat, np.clip(want, 0, 255), rtol=0, atol=0.55, err_msg=method)


def test_a_draft_of_a_large_jpeg_loses_nothing_visible(tmp_path):
    data = encode(photo(60, 80).resize((403, 301)), "JPEG", quality=95, exif=exif(6))
    write_files(tmp_path, {"set/a.jpg": data})
    crop = {"op": "crop", "size": [333, 251]}
    sizes = {"half": (80, 60), "quarter": (40, 30), "eighth": (20, 15)}
    pipelines = {name: ((3, *size), [crop]) for name, size in sizes.items()}
    pipelines["exact"] = ((3, 20, 15), [crop, {"op": "scale", "draft": False}])
    got = transformed(tmp_path, "set", pipelines)
    part = upright(data).crop((25, 35, 276, 368))
    assert_rounded(got["exact"][0], resized(part, 20, 15))
    assert not np.array_equal(got["exact"], got["eighth"])
    for name, size in sizes.items():
        error = got[name][0] - resized(part, *size)
        assert 20 * np.log10(255 / np.sqrt(np.mean(error**2))) > 40, name


def test_means_deviations_and_the_order_of_channels(tmp_path):
    image, mean = photo(6, 5), np.random.default_rng(1).uniform(0, 255, (6, 5, 3))
    xml = opencv_xml(Channel=3, Row=6, Col=5, MeanImg=mean)
    write_files(tmp_path, {"set/a.png": encode(image), "mean.xml": xml})
    rgb, centered = planes(image), planes(image) - planes(mean)[::-1]
    means, stds = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    normalize = {"op": "normalize", "mean": means.tolist(), "std": stds.tolist()}
    subtract, by_file = {"op": "mean", "values": [1, 20, 100]}, {"op": "mean", "file": "mean.xml"}
    cases = {
        "imagenet": ("rgb", [normalize], ((rgb.T / 255 - means) / stds).T),
        "bgr": ("bgr", [subtract], (rgb[::-1].T - [1, 20, 100]).T),
        "file": ("rgb", [by_file], centered),
        "bgr_file": ("bgr", [by_file], centered[::-1]),
        "then_crop": ("rgb", [by_file, {"op": "crop"}], centered[:, 1:5, 1:4]),
        "channels_last": ("bgr", [{"op": "normalize"}], np.asarray(image)[..., ::-1] / 255),
    }
    inputs = {name: {"shape": list(want.shape)} for name, (_, _, want) in cases.items()}
    sources = [source("set", input=k, channels=c, transforms=t) for k, (c, t, _) in cases.items()]
    got = read(tmp_path, inputs, {"train": sources})
    for name, (_, _, want) in cases.items():
        assert_allclose(got[name][0], want, rtol=1e-5, atol=2e-5, err_msg=name)


def assert_uniform(values, low, high):
    """Kolmogorov and Smirnov's test, at 0.1%."""
    shares = np.sort((np.asarray(values) - low) / (high - low))
    assert -1e-3 <= shares[0] <= shares[-1] <= 1 + 1e-3
    assert np.abs(shares - np.linspace(0, 1, len(shares))).max() < 1.95 / len(shares) ** 0.5


def copies(folder, image, count=400):
    write_files(folder, {"a.png": encode(image), "map.txt": b"a.png\n" * count})


def test_random_crops_and_flips_follow_their_distributions(tmp_path):
    y, x = np.mgrid[:120, :120].astype(np.uint8)
    copies(tmp_path, Image.fromarray(np.dstack([y, x, x])))
    crop = {"op": "crop", "at": "random"}
    corners = {"op": "scale", "method": "nearest", "style": "opencv"}  # gives starts and middles
    pipelines = {
        "moved": ((3, 1, 1), [{"op": "crop", "size": [4, 3]}, crop]),
        "resized": ((3, 2, 2), [crop | {"area": [0.2, 0.5], "aspect": [0.5, 2]}, corners]),
        "flipped": ((3, 1, 2), [{"op": "crop"}, {"op": "flip", "chance": 0.25}]),
        "no_fit": ((3, 2, 2), [crop | {"area": [0.9, 1], "aspect": [2, 3]}, corners]),
    }
    got = transformed(tmp_path, "map.txt", pipelines)
    places = {tuple(place) for place in got["moved"][:, :2, 0, 0]}
    assert places == {(y, x) for y in range(58, 62) for x in range(58, 61)}
    starts, middles = got["resized"][:, :2, 0, 0].T, got["resized"][:, :2, 1, 1].T
    heights, widths = 2 * (middles - starts) + 0.5
    assert_uniform(heights * widths / 120**2, 0.19, 0.51)
    assert_uniform(np.log2(widths / heights), -1.03, 1.03)
    assert_uniform(starts[0] / (121 - heights), 0, 1)
    assert abs(np.mean(got["flipped"][:, 1, 0, 0] == 60) - 0.25) < 0.07
    assert np.all(got["no_fit"][:, :2, 1, 1] - got["no_fit"][:, :2, 0, 0] == [30, 60])

    still = transformed(tmp_path, "map.txt", pipelines, "test")
    assert np.all(still["moved"][:, :2, 0, 0] == 59)
    assert np.all(still["resized"][:, 0, :, 0] == [17, 59])  # the middle 85 by 85
    assert np.all(still["flipped"][:, 1, 0] == [59, 60])


def test_colors_follow_their_formulas(tmp_path):
    colors = np.array([[[100, 60, 80], [50, 90, 70], [255, 5, 130], [0, 0, 0]]], np.uint8)
    copies(tmp_path, Image.fromarray(colors))
    values = np.array([40, 20, 10])
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    write_files(tmp_path, {"pca.xml": opencv_xml(EigVal=values, EigVec=vectors)})
    steps = {
        "levels": {"op": "color", "brightness": 0.3, "contrast": 0.4},
        "saturation": {"op": "color", "saturation": 0.5},
        "lighting": {"op": "intensity", "file": "pca.xml", "std": 0.2},
        "imagenet": {"op": "intensity"},
    }
    pipelines = {name: ((3, 1, 4), [step]) for name, step in steps.items()}
    got = {
        k: v[:, :, 0].transpose(0, 2, 1)
        for k, v in transformed(tmp_path, "map.txt", pipelines).items()
    }
    plain = colors[0].astype(float)

    factors = (got["levels"][:, 0, 0] - got["levels"][:, 0, 1]) / 40
    shifts = got["levels"][:, 0, 0] - 100 * factors
    assert_uniform(factors, 0.6, 1.4)
    assert_uniform(shifts / plain.mean(), -0.3, 0.3)
    want = (factors[:, None, None] * plain + shifts[:, None, None]).clip(0, 255)
    assert_allclose(got["levels"], want, atol=1e-2)

    hsv = [colorsys.rgb_to_hsv(*color) for color in plain]
    factors = [colorsys.rgb_to_hsv(*sample[0])[1] / hsv[0][1] for sample in got["saturation"]]
    assert_uniform(factors, 0.5, 1.5)
    want = [[colorsys.hsv_to_rgb(h, min(s * f, 1), v) for h, s, v in hsv] for f in factors]
    assert_allclose(got["saturation"], want, atol=1e-2)

    shifts = got["lighting"][:, 0] - plain[0]
    assert_allclose(got["lighting"], (plain + shifts[:, None]).clip(0, 255), atol=1e-2)
    assert_allclose(np.cov((shifts @ vectors / values / 0.2).T), np.eye(3), atol=0.25)
    assert_allclose((got["imagenet"][:, 0] - plain[0]).std(0), 5.546 / 3**0.5, rtol=0.15)

    for still in transformed(tmp_path, "map.txt", pipelines, "test").values():
        assert np.all(still[:, :, 0] == plain.T)


def cntk_source(name, at="center", side=1):
    if not CNTK.is_dir():
        pytest.skip(f"CNTK's reader tests are not in {CNTK}")
    steps = [{"op": "crop", "at": at, "side": side}, {"op": "scale", "style": "opencv"}]
    return source(CNTK / "image" / f"{name}_map.txt", channels="bgr", transforms=steps)


@pytest.mark.parametrize(
    ("name", "control", "shape", "crop", "order"),
    [
        ("ImageReaderSimple", "ImageSimpleCompositeAndBase64", [3, 8, 4], (), range(4)),
        ("Base64ImageReaderSimple", "ImageSimpleCompositeAndBase64", [3, 8, 4], (), range(4)),
        ("ImageReaderZip", "ImageReaderZip", [3, 8, 4], (), [2, 0, 1, 3]),
        ("ImageReaderGrayscale", "ImageReaderGrayscale", [1, 4, 4], (), [0]),
        ("ImageReaderMultiView", "ImageReaderMultiView", [3, 2, 2], ("ten_views", 0.5), range(10)),
    ],
)
def test_cntk_maps_give_their_expected_values(tmp_path, name, control, shape, crop, order):
    inputs = {"image": {"shape": shape}, "label": {"classes": 4}}
    got = read(tmp_path, inputs, {"train": [cntk_source(name, *crop)]})
    lines = (CNTK / "expected" / f"{control}_Control.txt").read_text().splitlines()
    rows = [list(map(float, line.split())) for line in lines]
    assert len(got["image"]) == len(order)
    assert got["image"][order].reshape(len(order), -1).tolist() == rows[: len(order)]
    assert got["label"].tolist() == (list(range(4)) if len(order) == 4 else [0] * len(order))


@pytest.mark.parametrize(
    ("name", "line", "says"),
    [
        ("ImageReaderBadMap", 3, "has 1 column"),
        ("ImageReaderBadLabel", 2, "the label 'blah'"),
        ("ImageReaderLabelOutOfRange", 4, "the label 10, but 'label' has 4 classes"),
    ],
)
def test_cntk_maps_fail_at_their_lines(tmp_path, name, line, says):
    inputs = {"image": {"shape": [3, 8, 4]}, "label": {"classes": 4}}
    message = start_reading(tmp_path, inputs, {"train": [cntk_source(name)]}).error()
    assert f"{name}_map.txt:{line}: " in message
    assert says in message
