"""-check lists every refused operator, and each note is complete and leads to a model that compiles."""

import json
import re
import shlex

import onnx
import pytest
from support import Net, run

HIDDEN = """g (float[4] x, bool c) => (float y) {
    r = Relu (x)
    a = StringSplit (r)
    d = IsNaN (a)
    i = If (d) <then_branch = t () => (float o) { o = ImageDecoder (a) },
                else_branch = e () => (float o) { o = Identity (a) }>
    n = Size (i)
    l = Loop (n, c, i) <body = b (int64 k, bool go, float s) => (bool on, float o) {
        on = Identity (go)
        o = If (go) <then_branch = t () => (float p) { p = StringConcat (s) },
                     else_branch = e () => (float p) { p = local.F (s) }>
    }>
    y = RegexFullMatch (l, c)
}
<domain: "local", opset_import: ["": 21]>
F (a) => (b) { b = StringNormalizer (a) }"""


@pytest.fixture
def follow(tmp_path):
    """Adds the flags of nncc's note until the model compiles, and returns them."""

    def follow_notes(model, steps=1):
        onnx.save(model, tmp_path / "net.onnx")
        flags = []
        for _ in range(steps):
            note = run("nncc", "net.onnx", "-dump-graph", *flags, status=1, cwd=tmp_path).stderr.split("note: ")[1]
            flags += [word for hint in re.findall(r" with ('?-[^;]*)", note) for word in shlex.split(hint)]
        run("nncc", "net.onnx", "-check", *flags, cwd=tmp_path)
        return flags

    return follow_notes


def test_refusals_are_found_behind_others_and_inside_bodies(tmp_path, parsed):
    onnx.save(parsed(HIDDEN), tmp_path / "net.onnx")
    problems = json.loads(run("nncc", "-check", "-format=json", tmp_path / "net.onnx", status=1).stdout)["problems"]
    refused = ["ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"]
    assert sorted(problem["op"] for problem in problems) == refused
    text = run("nncc", "-check", tmp_path / "net.onnx", status=1)
    assert re.findall("note: .*", text.stdout + text.stderr) == [
        "note: compile the part of the graph before that with -outputs=r"
    ]


def test_a_branch_that_a_missing_size_may_rule_out_is_not_blamed(refusal):
    message = refusal(
        """g (float[n] x) => (float y) <int64 none = {0}> {
               s = Size (x)
               c = Equal (s, none)
               y = If (c) <then_branch = t () => (float o) { o = StringSplit (x) },
                           else_branch = e () => (float o) { o = Relu (x) }>
           }"""
    )
    assert "-dim n=1" in message
    assert "StringSplit" not in message


def test_the_cut_names_every_tensor(follow):
    net = Net()
    x = net.input(4)
    parts = [net.Relu(x, name=f"/model/decoder/layers.{i}/self_attention/it's a long name") for i in range(100)]
    assert follow(net.model(*[net.StringSplit(part) for part in parts])) == ["-outputs=" + ",".join(parts)]


def test_the_sizes_of_all_inputs_are_asked_for_at_once(follow):
    net = Net()
    model = net.model(net.Sum(*[net.input(1) for _ in range(200)]))
    for number, info in enumerate(model.graph.input):
        info.type.tensor_type.shape.dim[0].dim_param = f"past_sequence_length_{number}"
    assert len(follow(model)) == 400


def test_a_sequence_as_an_output_is_cut_at_its_tensors(follow):
    net = Net()
    x = net.Relu(net.input(4))
    assert follow(net.model(net.SequenceConstruct(x, x))) == [f"-outputs={x}"]


def test_the_cut_has_what_a_subgraph_reads(follow, parsed):
    text = """g (float[4] x, bool[1] d) => (float y) {
                  r = Relu (x)
                  c = StringSplit (d)
                  y = If (c) <then_branch = t () => (float o) { o = Neg (r) },
                              else_branch = e () => (float o) { o = Abs (r) }>
              }"""
    assert follow(parsed(text)) == ["-outputs=r"]


def test_no_cut_is_offered_where_nothing_comes_before(refusal):
    assert "-outputs" not in refusal("g (float[4] x) => (float y) { y = StringSplit (x) }")
