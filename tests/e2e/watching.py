"""Runs to look at, and readers of TensorBoard's events and of the report that need no tools."""

import shutil
import struct
from collections import defaultdict
from html.parser import HTMLParser

import numpy as np

import jobs
from program import train

# Markup, for HTML, SVG and the shell. It has no slash, so that it can name a folder.
MARKUP = "<img src=x onerror=\"document.title='ran'\">&amp;'\"><script>$(id)`id`<!--é"


def validated_job(folder, metric="error", **changes):
    path = jobs.classifier(folder, **changes)
    job = jobs.load(path)
    job["data"]["validation"] = job["data"]["test"]
    job["metric"]["name"] = metric
    return jobs.save(folder, job)


def resumed_run(job, folder):
    """Its first start got to step 9, but left only the checkpoint of step 4, and a torn record.
    The second repeats the rest at another rate, so that stale values would show."""
    first = train(job, folder, settings={"checkpoint": {"every": 4, "keep": 9}})
    for step in (8, 9):
        first.checkpoints[step].unlink()
    (events,) = (folder / "tensorboard").iterdir()
    events.write_bytes(events.read_bytes()[:-7])
    run = train(job, folder, "--allow-changes", settings={"learner.rate": 0.02})
    assert run.summary["resumed_from_step"] == 4
    return run


def check_scalars(scalars, run):
    """`scalars` has a list of (step, value) for each tag."""
    validated = [line for line in run.metrics if "validation" in line]
    expected = {
        "train/loss": [(line["step"], line["loss"]) for line in run.metrics],
        "schedule/rate": [(line["step"], line["rate"]) for line in run.metrics],
        "schedule/epoch": [(3, 1), (6, 2), (9, 3)],
        "validation/loss": [(line["step"], line["validation"]["loss"]) for line in validated],
        "validation/error": [(line["step"], line["validation"]["metric"]) for line in validated],
        "test/loss": [(9, run.summary["test"]["loss"])],
        "test/error": [(9, run.summary["test"]["metric"])],
    }
    assert set(scalars) - {"speed/samples_per_second"} == {*expected, "train/error"}
    for tag, points in expected.items():
        np.testing.assert_array_equal(np.float32(scalars[tag]), np.float32(points), tag)
    last_epoch = [value for _, value in scalars["train/error"][-3:]]
    np.testing.assert_allclose(np.mean(last_epoch), run.summary["train"]["metric"], rtol=1e-6)


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def records_of(data):
    at = 0
    while at + 12 <= len(data):
        end = at + 12 + struct.unpack_from("<Q", data, at)[0]
        if end + 4 > len(data):
            return
        assert masked_crc(data[at : at + 8]) == data[at + 8 : at + 12]
        assert masked_crc(data[at + 12 : end]) == data[end : end + 4]
        yield data[at + 12 : end]
        at = end + 4


def fields_of(message):
    """A protocol buffer's values by their numbers."""
    rest, fields = iter(message), {}

    def varint(first):
        return first if first < 128 else first - 128 + (varint(next(rest)) << 7)

    for key in rest:
        if key & 7 == 0:
            fields[key >> 3] = varint(next(rest))
        else:
            size = {1: 8, 5: 4}.get(key & 7) or varint(next(rest))
            fields[key >> 3] = bytes(next(rest) for _ in range(size))
    return fields


def read_scalars(folder):
    scalars = defaultdict(list)
    for path in sorted((folder / "tensorboard").glob("*tfevents*")):
        version, start, *events = map(fields_of, records_of(path.read_bytes()))
        assert (version[3], fields_of(start[7])) == (b"brain.Event:2", {1: 1})
        for points in scalars.values():
            points[:] = [point for point in points if point[0] < start[2]]
        for event in events:
            value = fields_of(fields_of(event[5])[1])
            scalars[value[1].decode()].append((event[2], *struct.unpack("<f", value[2])))
    return scalars


def runs_to_compare(folder):
    """A plain run; one on two ranks, with markup in every name; and one that is going on."""
    plain = train(validated_job(folder / "a"), folder / "plain")
    layers = [jobs.PERCEPTRON[0] | {"name": f"</td></pre></title>{MARKUP}"}, jobs.SCORES]
    job = validated_job(folder / "b", f"</h3></svg>{MARKUP}", layers=layers)
    marked = train(job, folder / MARKUP, ranks=2, settings={"learner.rate": 0.05})
    live = shutil.copytree(plain.folder, folder / "live")
    (live / "summary.json").unlink()
    metrics = (live / "metrics.jsonl").read_text()
    (live / "metrics.jsonl").write_text(metrics[: metrics.index('"step": 6') + 15])
    return plain, marked, live


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        return "".join(part if isinstance(part, str) else part.text for part in self.children)

    def all(self, *tags):
        """Its descendants with one of these tags, or with any."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                found += [child] * (not tags or child.tag in tags) + child.all(*tags)
        return found

    def table(self, name):
        (table,) = [one for one in self.all("table") if one.attributes.get("id") == name]
        return [[cell.text for cell in row.all("th", "td")] for row in table.all("tr")]


class Page(HTMLParser):
    """It insists that every element is closed in its turn."""

    def __init__(self, text):
        super().__init__()
        self.open = [Element("document", {})]
        self.feed(text)
        (self.root,) = self.open

    def handle_starttag(self, tag, attrs):
        element = Element(tag, attrs)
        self.open[-1].children.append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def check_names_are_text(page, folders):
    active = {"script", "img", "link", "iframe", "a", "object", "image", "use"}
    for element in page.all():
        assert element.tag not in active
        assert not [key for key in element.attributes if key.startswith(("on", "src", "href"))]
    assert [row[0] for row in page.table("runs")[1:]] == list(map(str, folders))
    titles = [figure.all("h3")[0].text for figure in page.all("figure")]
    assert f"Validation metric: </h3></svg>{MARKUP}" in titles
    names = ["model.layers.0.name", "dense_0", f"</td></pre></title>{MARKUP}", "dense_0"]
    assert names in page.table("job-differences")
    assert [pre.text for pre in page.all("pre")] == [
        (folder / "job.yaml").read_text() for folder in folders
    ]
