"""Image files, the sets that hold them, and what the program reads from those."""

import io
import struct
import tarfile
import zipfile
import zlib

import numpy as np
from PIL import Image

from jobs import save
from program import lockstep, parse_json


def photo(height, width, seed=0):
    """Waves with some noise, unlike in each colour and without symmetry."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    waves = np.sin(y * random.uniform(0.1, 0.4, 3) + x * random.uniform(0.1, 0.4, 3) + seed)
    values = 128 + 100 * waves + random.normal(0, 12, waves.shape)
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def encode(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    return tags.tobytes()


def png(height, width, depth, color, rows, interlaced=False):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, color, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def bmp(height, width, bits, data, compression=0, table=b"", core=False):
    """`table` is the palette, or the masks."""
    if core:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits)
    else:
        header = struct.pack("<IiiHHI20x", 40, width, height, 1, bits, compression)
    start = 14 + len(header) + len(table)
    return struct.pack("<2sI4xI", b"BM", start + len(data), start) + header + table + data


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)


def write_tar(path, files, mode="w", form=tarfile.PAX_FORMAT):
    """As WebDataset does: its times have fractions, so each member gets a PAX header."""
    with tarfile.open(path, mode, format=form) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1.5
            archive.addfile(member, io.BytesIO(data))


def opencv_xml(**entries):
    def element(name, value):
        if not isinstance(value, np.ndarray):
            return f"<{name}>{value}</{name}>"
        data = "\n".join(f"{number:.8e}" for number in value.flat)
        size = f"<rows>1</rows><cols>{value.size}</cols><dt>f</dt>"
        return f'<{name} type_id="opencv-matrix">\n  {size}\n  <data>{data}</data></{name}>'

    body = "\n".join(element(*entry) for entry in entries.items())
    return f'<?xml version="1.0"?>\n<opencv_storage>\n{body}\n</opencv_storage>\n'.encode()


def planes(image):
    """A Pillow image as the model gets it."""
    values = np.asarray(image, np.float64)
    return values[None] if values.ndim == 2 else values.transpose(2, 0, 1)


def source(path, **options):
    return {"format": "images", "path": str(path), **options}


def start_reading(folder, inputs, data, split="train"):
    return lockstep("read", save(folder, {"inputs": inputs, "data": data}), "--split", split)


def read(folder, inputs, data, split="train"):
    """For each input, an array of all samples. One with classes gives their numbers."""
    result = start_reading(folder, inputs, data, split).expect(0)
    lines = list(map(parse_json, result.stdout.splitlines()))
    arrays = {name: np.array([line[name][0] for line in lines], np.float64) for name in inputs}
    return {
        name: arrays[name].reshape(-1, *form["shape"])
        if "shape" in form
        else arrays[name].argmax(1)
        for name, form in inputs.items()
    }


def transformed(folder, path, pipelines, split="train"):
    """One run for all `pipelines`, which map names to a shape and a list of transforms."""
    inputs = {name: {"shape": list(shape)} for name, (shape, _) in pipelines.items()}
    sources = [source(path, input=name, transforms=steps) for name, (_, steps) in pipelines.items()]
    return read(folder, inputs, {"train": sources, split: sources}, split)
