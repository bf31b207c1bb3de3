"""An attribute is either read, known to be harmless, or refused by name."""

import onnx
import pytest
from onnx import helper

REFUSED = {
    "misspelt": ("Softmax <axes = 0> (x)", 21, "axes"),
    "of another operator": ("Relu <alpha = 0.1> (x)", 21, "alpha"),
    "dropped from the opset": ("Add <axis = 0> (x, x)", 13, "axis"),
    "replaced by an input that is given too": ("Clip <min = 1.0> (x, low)", 13, "min"),
    "harmless elsewhere": ("Transpose <sorted = 0> (x)", 21, "sorted"),
    "not yet in the opset": ('Resize <coordinate_transformation_mode = "align_corners"> (x, scales)', 10, "coord"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_attribute_that_is_not_read_is_refused(refusal, case):
    node, opset, name = REFUSED[case]
    text = f"g (float[2,2] x) => (float y) <float low = {{0}}, float[2] scales = {{1, 2}}> {{ y = {node} }}"
    assert f"the attribute '{name}" in refusal(text, opset=opset)


def test_a_misspelling_is_corrected(refusal):
    message = refusal("g (float[1,1,4,4] x, float[1,1,1,1] w) => (float y) { y = Conv <stride = [2, 2]> (x, w) }")
    assert "did you mean 'strides'?" in message


def test_an_attribute_is_given_once(refusal):
    assert "'axis' is given more than once" in refusal(
        "g (float[2,2] x) => (float y) { y = Softmax <axis = 0, axis = 1> (x) }"
    )


def test_a_call_has_only_the_attributes_of_its_function(compiles, refusal):
    text = """g (float[2] x) => (float y) {{ y = local.F <{}> (x) }}
              <domain: "local", opset_import: ["": 21]>
              F <slope, unused> (a) => (b) {{ b = LeakyRelu <alpha: float = @slope> (a) }}"""
    compiles(text.format("slope = 0.5, unused = 1"))
    assert "did you mean 'slope'?" in refusal(text.format("slop = 0.5"))


def test_a_tools_own_records_pass(compiles, parsed):
    model = parsed("g (float[2] x) => (float y) { y = Relu (x) }")
    model.graph.node[0].attribute.append(helper.make_attribute("__source", "line 7"))
    compiles(model)


# Operands that leave some of the operator's attributes without a meaning.
IDLE = {
    "Reshape": (21, "float[2,2] x", "int64[1] s = {4}", "y = Reshape (x, s)"),
    "ReduceSum": (21, "float[2,2] x", "int64[1] s = {1}", "y = ReduceSum (x, s)"),
    "MaxPool": (21, "float[1,1,2] x", "", "y = MaxPool <kernel_shape = [1]> (x)"),
    "Cast": (24, "float[2] x", "", "y = Cast <to = 6> (x)"),
    "QuantizeLinear": (23, "float[2] x", "float s = {1}", "y = QuantizeLinear (x, s)"),
    "Resize": (21, "float[2] x", "float[1] s = {2}", 'y = Resize (x, "", s)'),
    "Add": (6, "float[2] x", "", "y = Add <axis = 0> (x, x)"),
    "Dropout": (6, "float[2] x", "", "y = Dropout (x)"),
    "TopK": (21, "float[2] x", "int64[1] k = {1}", "y, i = TopK (x, k)"),
    "LayerNormalization": (21, "double[2] x", "", "y = LayerNormalization (x, x)"),
    "BatchNormalization": (6, "float[1,2] x, float[2] p", "", "y = BatchNormalization (x, p, p, p, p)"),
    "Attention": (23, "float[1,2,3,4] x", "", "y = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x)"),
}


@pytest.mark.parametrize("op_type", IDLE)
def test_exporters_may_spell_out_every_default(compiles, parsed, op_type):
    opset, inputs, constants, text = IDLE[op_type]
    model = parsed(f"g ({inputs}) => (float y) <{constants}> {{ {text} }}".replace("<>", ""), opset)
    node = model.graph.node[0]
    given = {attribute.name for attribute in node.attribute}
    for name, declared in onnx.defs.get_schema(op_type, opset).attributes.items():
        if name not in given and declared.default_value.name:
            node.attribute.append(declared.default_value)
    assert len(node.attribute) > len(given)
    compiles(model)
