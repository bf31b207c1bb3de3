"""-dump-graph-DAG and -report, and names that try to be more than text in every format."""

import csv
import html.parser
import io
import itertools
import json
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import ROOT, Net, run

HOSTILE = [
    '</script><script>document.title="owned"</script>',
    '<img src=x onerror="document.title=`owned`"><!--',
    '"]; evil [label="x',
    "back\\slash \\N \\",
    "&lt; &amp; {a|b}",
    "=HYPERLINK(1)",
    "+1",
    "-1",
    " @SUM(1)",
    "a;=1,b",
    "\x1b[31mred\x07\x9b\x7f",
    "two\nlines\r\t",
    "*/ %s%n ??/",
    "caf\u00e9 \u6a21\u578b \U0001f600",
]
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def shown(name):
    """A name as a terminal gets it."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda c: "".join(f"\\x{byte:02x}" for byte in c[0].encode()), name)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    net = Net()
    x = net.input(2, 3, name=HOSTILE[0] + HOSTILE[10])
    for name in [*HOSTILE, "bad UTF-8 ZZ", "long" * 10000]:
        x = net.Softmax(x, name=name)
    model = net.model(x, HOSTILE[10] + "_0")
    model.producer_name = model.graph.name = HOSTILE[0] + HOSTILE[10]
    path = tmp_path_factory.mktemp("hostile") / "<b>&.onnx"
    path.write_bytes(model.SerializeToString().replace(b"ZZ", b"\xff\x00"))
    return path


@pytest.fixture
def residual(tmp_path):
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 3, 8, 8), net.weight(4, 3, 1, 1), name="stem"))
    y = net.Relu(net.Add(net.Conv(x, net.weight(4, 4, 3, 3), pads=[1] * 4, name="inner"), x))
    onnx.save(net.model(net.Softmax(y)), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def svg_boxes(path):
    groups = [group for group in ElementTree.parse(path).iter() if group.get("class") == "node"]
    return [([part.text for part in group.findall("{*}text")], group[1].get("fill")) for group in groups]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else ("", {}), data))

    def data(self):
        return json.loads(next(text for (_, attrs), text in self.texts if attrs.get("id") == "data"))


def test_the_drawing_has_colours_shapes_and_quiet_weights(residual, tmp_path):
    run("nncc", f"-dump-graph-DAG={tmp_path}/g.svg", residual)
    boxes = svg_boxes(tmp_path / "g.svg")
    colours = {lines[0]: colour for lines, colour in boxes}
    assert ["Conv", "stem", "1x4x8x8"] in [lines for lines, _ in boxes] and len(boxes) == 6 + 2 + 2
    assert len({colours[op] for op in ("Conv", "Relu", "Add", "Softmax", "w0")}) == 5


def test_with_a_backend_the_drawing_is_of_the_optimised_graph(residual, tmp_path):
    for backend, label in (("CPU", "conv + add + max"), ("Interpreter", "splat")):
        run("nncc", f"-dump-graph-DAG={tmp_path}/g.svg", f"-backend={backend}", residual)
        assert (label, "1x8x8x4") in [(lines[0], lines[-1]) for lines, _ in svg_boxes(tmp_path / "g.svg") if lines]


@pytest.mark.parametrize(("name", "start"), [("g.png", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")])
def test_the_extension_chooses_the_format(residual, tmp_path, name, start):
    run("nncc", f"-dump-graph-DAG={tmp_path / name}", residual)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_without_graphviz_only_its_formats_fail(residual, tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    assert "Graphviz" in run("nncc", f"-dump-graph-DAG={tmp_path}/g.svg", residual, env=bare, status=1).stderr
    run("nncc", f"-dump-graph-DAG={tmp_path}/g.dot", f"-report={tmp_path}/r.html", residual, env=bare)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.dot", "net.onnx", "r.html"]


def test_the_page_stands_alone_and_holds_a_sound_memory_plan(residual, tmp_path):
    run("nncc-run", residual, "-profile", "-runs=2", f"-report={tmp_path}/r.html")
    page = Page((tmp_path / "r.html").read_text())
    assert not [tag for tag, attrs in page.tags if {"src", "href"} & attrs.keys()]
    data = page.data()
    plan = data["compiled"]
    assert [kernel["kernel"] for kernel in data["kernels"]] == plan["steps"] and len(plan["buffers"]) > 1
    assert data["macs"] == 256 * (3 + 36)
    owners = np.zeros((len(plan["steps"]), plan["workspace_bytes"]))
    for buffer in plan["buffers"]:
        assert buffer["begin"] < buffer["end"] and buffer["offset"] + buffer["bytes"] <= plan["workspace_bytes"]
        owners[buffer["begin"] : buffer["end"], buffer["offset"] : buffer["offset"] + buffer["bytes"]] += 1
    assert owners.max() == 1


def test_the_layout_keeps_boxes_apart_and_edges_downward():
    rng = np.random.default_rng(0)
    pairs = [[int(a), b] for b in range(1, 80) for a in set(rng.integers(max(0, b - 12), b, 2))]
    script = f"""{(ROOT / "tools/report/layout.js").read_text()}
        const boxes = {rng.integers(40, 200, 80).tolist()}.map(width => ({{ width }}));
        layOut(boxes, {pairs}.map(([a, b]) => ({{ from: boxes[a], to: boxes[b] }})));
        console.log(JSON.stringify(boxes.map(box => [box.y, box.x - box.width / 2, box.x + box.width / 2])));"""
    boxes = json.loads(run("node", "-", input=script).stdout)
    assert all(boxes[a][0] < boxes[b][0] for a, b in pairs)
    boxes.sort()
    assert all(a[0] < b[0] or a[2] < b[1] for a, b in itertools.pairwise(boxes))


def test_names_stay_text_on_the_terminal(hostile):
    texts = [run("nncc", flag, hostile).stdout for flag in ("-analyze", "-layerstats")]
    texts.append(run("nncc-run", hostile, "-profile", "-runs=1", "-input", "0", "-top=1").stdout)
    for text in texts:
        assert not CONTROLS.search(text) and all(shown(name) in text for name in HOSTILE)
    assert not CONTROLS.search(run("nncc-run", hostile, "-input", "0").stdout)
    assert not CONTROLS.search(run("nncc-run", hostile, status=1).stderr)


def test_names_stay_text_in_a_spreadsheet(hostile):
    text = run("nncc", "-layerstats", "-format=csv", hostile).stdout
    names = [row["node"] for row in csv.DictReader(io.StringIO(text))]
    assert names[: len(HOSTILE)] == [("'" if name.strip()[0] in "=+-@" else "") + shown(name) for name in HOSTILE]
    for delimiter in ",;":
        cells = [cell.strip() for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def test_names_stay_text_in_json(hostile):
    text = run("nncc", "-layerstats", "-format=json", hostile).stdout
    assert not CONTROLS.search(text) and "\ufffd" not in text
    assert [row["node"] for row in json.loads(text)][: len(HOSTILE)] == HOSTILE


@pytest.mark.parametrize("flags", [[], ["-backend=CPU"]])
def test_names_stay_text_in_graphviz(hostile, tmp_path, flags):
    run("nncc", f"-dump-graph-DAG={tmp_path}/g.svg", hostile, *flags)
    boxes = svg_boxes(tmp_path / "g.svg")
    lines = {line.replace("\xa0", " ") for box, _ in boxes for line in box}
    assert len(boxes) == len(HOSTILE) + 5 and {shown(name) for name in HOSTILE} <= lines


def test_names_stay_text_in_the_page(hostile, tmp_path):
    run("nncc", f"-report={tmp_path}/r.html", hostile)
    page = Page((tmp_path / "r.html").read_text())
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "b")] == ["script", "script"]
    assert [row["node"] for row in page.data()["layers"]][: len(HOSTILE)] == HOSTILE


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_draws_and_sorts_the_page(hostile, tmp_path):
    path = tmp_path / "r.html"
    run("nncc-run", hostile, "-profile", "-runs=1", f"-report={path}")
    path.write_text(path.read_text() + "<script>document.querySelector('#layers th').click()</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    page = Page(run("chromium", *flags, f"--user-data-dir={tmp_path}/profile", path.as_uri(), timeout=120).stdout)
    assert next(text for (tag, _), text in page.texts if tag == "title") == "<b>&.onnx - nncc report"
    assert "img" not in [tag for tag, _ in page.tags]
    assert sum("node" in attrs.get("class", "") for tag, attrs in page.tags if tag == "g") == len(HOSTILE) + 2
    cells = [text for (tag, _), text in page.texts if tag == "td"][::-1]
    assert HOSTILE[0] in cells and cells.index(HOSTILE[9]) > cells.index(HOSTILE[3])
