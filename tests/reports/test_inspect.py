"""-analyze, -layerstats, -check and -list-ops.

resnet50_v1_shapes.csv lists the nodes of Gluon's ResNet-50 v1 with their output shapes at batch 256. It is from the
documentation of Benanza, with the Flatten row corrected to the ONNX specification.
"""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from lite import Lite
from onnx import TensorProto, helper, numpy_helper
from support import Net, run

COLUMNS = ["node", "op", "input_shapes", "output_shape", "parameters", "macs", "bytes"]


def save(folder, model):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def layers(path, *flags):
    return {row["node"]: row for row in json.loads(run("nncc", "-layerstats", "-format=json", path, *flags).stdout)}


def sizes(text):
    return {label.strip(): int(size) for label, size in re.findall(r"^(.*): +(\d+) bytes", text, re.M)}


def zeros(folder, name, *shape):
    """A weight in a sparse file beside the model, so that a large network costs nothing to write."""
    with open(folder / "zeros", "wb") as file:
        file.truncate(16 << 20)
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="zeros")
    return tensor


def resnet50_v1(folder, rows):
    """The table's network at batch 1. Its weights need the channel counts; the other sizes follow from the design."""
    channels, nodes, weights = {"data": 3}, [], []
    for row in rows:
        name, op, inputs = row["node"], row["op"], row["inputs"].split()
        before, after = channels[inputs[0]], int(row["output_shape"].split("x")[1])
        channels[name], attributes, first = after, {}, (after,)
        if op == "Conv":
            stage, number = map(int, re.findall(r"stage(\d)_conv(\d+)", name)[0] if "stage" in name else (0, 0))
            size = 7 if stage == 0 else 3 if number == 1 or (number > 3 and number % 3 == 2) else 1
            stride = 2 if stage != 1 and number in (0, 3) else 1
            attributes, first = {"strides": [stride] * 2, "pads": [size // 2] * 4}, (after, before, size, size)
        elif op == "MaxPool":
            attributes = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        elif op == "Gemm":
            attributes, first = {"transB": 1}, (after, before)
        stored = [operand for operand in inputs if operand not in channels]
        weights += [zeros(folder, operand, *((after,) if i else first)) for i, operand in enumerate(stored)]
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
    data = helper.make_tensor_value_info("data", TensorProto.FLOAT, [1, 3, 224, 224])
    graph = helper.make_graph(nodes, "resnet", [data], [helper.make_empty_tensor_value_info(name)], weights)
    return save(folder, helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]))


def test_resnet50_has_the_published_shapes_at_batch_256(tmp_path):
    with open(Path(__file__).with_name("resnet50_v1_shapes.csv")) as file:
        expected = list(csv.DictReader(file))
    model = resnet50_v1(tmp_path, expected)
    text = run("nncc", "-layerstats", "-format=csv", "-input-shape", "data=256x3x224x224", model).stdout
    assert text.startswith(",".join(COLUMNS) + "\n") and len(expected) == 175
    found = [(row["node"], row["op"], row["output_shape"]) for row in csv.DictReader(io.StringIO(text))]
    assert found == [(row["node"], row["op"], row["output_shape"]) for row in expected]


def test_resnet34_has_the_published_totals(tmp_path):
    net = Net()

    def weight(*shape):
        net.weights.append(zeros(tmp_path, f"w{len(net.weights)}", *shape))
        return net.weights[-1].name

    def conv(x, before, after, size, stride):
        y = net.Conv(x, weight(after, before, size, size), strides=[stride] * 2, pads=[size // 2] * 4)
        return net.BatchNormalization(y, *(weight(after) for _ in range(4)))

    x = conv(net.input(1, 3, 224, 224), 3, 64, 7, 2)
    x, before = net.MaxPool(net.Relu(x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for after in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        y = conv(net.Relu(conv(x, before, after, 3, after // before)), after, after, 3, 1)
        x, before = net.Relu(net.Add(y, x if before == after else conv(x, before, after, 1, 2))), after
    x = net.Gemm(net.Flatten(net.GlobalAveragePool(x)), weight(1000, 512), weight(1000), transB=1)
    text = run("nncc", "-layerstats", "-analyze", save(tmp_path, net.model(x))).stdout
    parameters = 21_797_672 + 2 * 8512  # torchvision's count, and the running statistics of 8512 channels
    assert re.search(r"macs +3663761408 +\(3\.66 GMAC\)", text)
    assert re.search(rf"parameters +{parameters} ", text)
    assert sizes(text)["Data in other files"] == 4 * parameters


def small_net():
    net = Net()
    x = net.Conv(net.input(1, 3, 8, 8, name="x"), net.weight(4, 3, 3, 3), net.constant(np.zeros(4), "f4"), name="conv")
    return net, net.Reshape(net.Relu(x, name="relu"), net.constant([1, -1]), name="flat")


def test_the_layer_table_agrees_with_a_hand_count(tmp_path):
    net, y = small_net()
    rows = layers(save(tmp_path, net.model(y)))
    values = ["conv", "Conv", "1x3x8x8 4x3x3x3 4", "1x4x6x6", 112, 144 * 27, 4 * (192 + 112 + 144)]
    assert rows["conv"] == dict(zip(COLUMNS, values, strict=True))
    assert (rows["flat"]["output_shape"], rows["flat"]["parameters"]) == ("1x144", 0)


def test_a_shared_weight_is_totalled_once(tmp_path):
    net = Net()
    w = net.weight(5, 5)
    text = run("nncc", "-layerstats", save(tmp_path, net.model(net.MatMul(net.MatMul(net.input(1, 5), w), w)))).stdout
    assert re.search(r"parameters +25\n +macs +50\n", text)


def test_the_analyzer_lists_nodes_tensors_and_sizes(tmp_path):
    net, y = small_net()
    net.weights.append(helper.make_tensor("list", TensorProto.INT64, [3], [1, 300, -1]))  # 1 + 2 + 10 bytes
    model = net.model(y, net.Constant(value=numpy_helper.from_array(np.float16([1.5, -2]))))
    model.producer_name, model.producer_version = "maker", "1.2"
    path = save(tmp_path, model)
    text = run("nncc", "-analyze", path).stdout
    for line in (
        "maker 1.2",
        "ai.onnx 21",
        "Subgraph#0 net(T#0) -> [T#7, T#8]",
        "Op#0 Conv(T#0, T#1, T#2) -> [T#5]",
        "Op#2 Reshape(T#6, T#3[1, -1]) -> [T#7]",
        "T#2(w1) shape:[4], type:float32, 16 bytes, stored, data:[0, 0, 0, 0]",
        "T#5(conv_0) shape:[1, 4, 6, 6], type:float32, 576 bytes\n",
        "type:float16, 4 bytes, stored, data:[1.5, -2]",
    ):
        assert line in text
    found = sizes(text)
    assert found["Model size"] == path.stat().st_size == found["Non-data buffer size"] + found["Total data buffer size"]
    assert (found["Total data buffer size"], found["(Zero value buffers)"]) == (4 * 112 + 16 + 13 + 4, 16)


def test_subgraphs_are_listed_with_the_tensors_they_borrow(tmp_path):
    net = Net()
    x = net.MatMul(net.input(2, 3), net.weight(3, 3), name="outer")

    def branch(op, *more):
        node = helper.make_node(op, [x, *more], [op], f"inner_{op}")
        return helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info(op)])

    y = net.If(net.feed(True), then_branch=branch("MatMul", "w0"), else_branch=branch("Neg"))
    path = save(tmp_path, net.model(y))
    text = run("nncc", "-analyze", "-layerstats", path).stdout
    assert "If(T#1) -> [T#4] with Subgraph#1, Subgraph#2" in text and "Op#0 Neg(T#3) -> [T#1_0]" in text
    assert "no output needs" not in text and re.search(r"macs +36\n", text)
    assert layers(path)["inner_MatMul"]["output_shape"] == "2x3"
    for flags in ([], ["-backend=CPU"]):
        run("nncc", f"-dump-graph-DAG={tmp_path}/g.dot", path, *flags)
        assert (tmp_path / "g.dot").read_text().count("subgraph cluster") == 2


def three_unsupported(folder):
    net = Net()
    x = net.Relu(net.input(2, 3), name="fine")
    y = net.Frobnicate(net.StringSplit(x, name="first"), name="second")
    z = net.Warp(x, name="third", domain="com.example")
    return save(folder, net.model(net.Neg(y, name="after"), z))


def test_one_check_names_every_unsupported_node(tmp_path):
    path = three_unsupported(tmp_path)
    result = run("nncc", "-check", path, status=1)
    assert re.findall(r"node '(\w+)' \((\w+)\): ", result.stdout) == [
        ("first", "StringSplit"),
        ("second", "Frobnicate"),
        ("third", "Warp"),
    ]
    assert re.findall(r"note: .* with (.*)", result.stdout) == ["-outputs=fine_0"]
    report = json.loads(run("nncc", "-check", "-format=json", path, status=1).stdout)
    assert not report["compiles"] and [row["node"] for row in report["problems"]] == ["first", "second", "third"]
    assert len(run("nncc", "-check", "-format=csv", path, status=1).stdout.splitlines()) == 4


def test_the_other_reports_show_what_is_known_around_unsupported_nodes(tmp_path):
    path = three_unsupported(tmp_path)
    result = run("nncc", "-analyze", "-layerstats", f"-report={tmp_path}/r.html", path)
    assert re.findall(r"// (\w+)\n +WILL NOT COMPILE", result.stdout) == ["first", "second", "third"]
    assert "warning" in result.stderr and "without what is unknown of 4" in result.stdout
    rows = layers(path)
    assert (rows["fine"]["output_shape"], rows["first"]["input_shapes"]) == ("2x3", "2x3")
    assert (rows["after"]["output_shape"], rows["after"]["macs"]) == ("?", None)


def test_unbound_dimensions_stay_unknown_and_the_rest_is_inferred(tmp_path):
    net = Net()
    x = net.Conv(net.input(1, 3, 8, 8), net.weight(4, 3, 3, 3), name="conv")
    x = net.Flatten(net.GlobalAveragePool(x), name="flat")
    model = net.model(net.Gemm(x, net.weight(4, 7), name="dense"), net.StringSplit(x, name="wrong"))
    for axis, symbol in ((0, "batch"), (2, "height")):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = symbol
    path = save(tmp_path, model)
    rows = layers(path)
    assert [rows[name]["output_shape"] for name in ("conv", "flat", "dense")] == ["?x4x?x6", "?x4", "?x7"]
    assert (rows["conv"]["parameters"], rows["conv"]["macs"]) == (108, None)
    assert "(conv_0) shape:[batch, 4, ?, 6], type:float32\n" in run("nncc", "-analyze", path).stdout
    rows = layers(path, "-dim", "batch=5")
    assert (rows["conv"]["output_shape"], rows["dense"]["macs"]) == ("5x4x?x6", 5 * 4 * 7)
    text = run("nncc", "-check", path, status=1).stdout
    assert "-dim batch=1" in text and "node 'wrong' (StringSplit)" in text


def test_nodes_that_no_output_needs_are_listed_but_do_not_stop_a_compile(tmp_path):
    net, y = small_net()
    net.Frobnicate(net.Transpose("relu_0", name="spare"), name="odd")
    path = save(tmp_path, net.model(y))
    text = run("nncc", "-analyze", "-check", path).stdout
    assert re.findall(r"// (\w+) +\(no output needs it\)", text) == ["spare", "odd"] and "WILL NOT" not in text
    assert layers(path)["spare"]["output_shape"] == "6x6x4x1"
    assert "// flat  (no output" in run("nncc", "-analyze", "-outputs=relu_0", path).stdout


@pytest.mark.parametrize("flags", [[], ["-Os", "-target=thumbv7em-none-eabihf", "-mcpu=cortex-m4"]])
def test_check_gives_the_sizes_of_what_is_emitted(tmp_path, flags):
    net, y = small_net()
    path = save(tmp_path, net.model(net.MatMul(y, net.weight(144, 5))))
    text = run("nncc", "-check", "-emit-obj", "-weights=separate", "-o", tmp_path / "m.o", path, *flags).stdout
    workspace = int(re.search(r"_WORKSPACE_SIZE (\d+)", (tmp_path / "m.h").read_text())[1])
    assert sizes(text) == {"workspace": workspace, "weights": (tmp_path / "m.weights").stat().st_size}
    assert json.loads(run("nncc", "-check", "-format=json", path, *flags).stdout)["workspace_bytes"] == workspace


def test_check_answers_for_the_chosen_target(tmp_path):
    net = Net()
    path = save(tmp_path, net.model(net.Relu(net.input(1), name="relu")))
    flags = ["-check", "-input-shape", "x0=1000000000", path]
    run("nncc", *flags)
    assert "32-bit" in run("nncc", *flags, "-target=armv7-linux-gnueabihf", status=1).stdout


def test_a_bad_file_or_flag_is_an_error(tmp_path):
    net, y = small_net()
    path = save(tmp_path, net.model(y))
    for report in ("-analyze", "-check"):
        assert "no dimension 'n'" in run("nncc", report, "-dim", "n=1", path, status=1).stderr
    path.write_bytes(path.read_bytes()[:50])
    assert run("nncc", "-layerstats", path, status=1).stdout == ""


def test_tflite_models_get_the_same_reports(tmp_path):
    m = Lite("int8")
    m.op("ADD", m.input(2, 3), m.input(3))
    path = m.save(tmp_path)
    text = run("nncc", "-analyze", "-layerstats", "-check", path).stdout
    assert "Op#0 ADD(T#0, T#1) -> [T#2]" in text and "type:int8, scale:" in text and "2x3 3" in text
    assert sizes(text)["Model size"] == path.stat().st_size


def test_list_ops_needs_no_model():
    rows = {(row["format"], row["op"]): row for row in json.loads(run("nncc", "-list-ops", "-format=json").stdout)}
    assert rows["onnx", "Conv"]["opsets"].startswith("1 to ") and rows["tflite", "CONV_2D"]["supported"] == "yes"
    assert rows["onnx", "StringSplit"]["supported"] == "no" and rows["onnx", "StringSplit"]["limit"]
