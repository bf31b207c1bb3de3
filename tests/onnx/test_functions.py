"""Graphs as attributes of functions, and models without the default domain."""

import numpy as np
from onnx import helper

HEADER = '<domain: "local", opset_import: ["": 21, "local": 1]>'
CHOOSE = f"""{HEADER}
    Choose <yes, no> (c, x) => (y) {{
        y = If (c) <then_branch: graph = @yes, else_branch: graph = @no>
    }}"""


def test_a_passed_graph_sees_the_names_of_its_caller(agrees):
    """The function has an x of its own, which is the caller's z."""
    text = """g (bool c, float[2] x) => (float y) {
                  z = Neg (x)
                  y = local.Choose <yes = a () => (float r) { r = Add (x, x) },
                                    no = b () => (float r) { r = Mul (x, z) }> (c, z)
              }"""
    agrees(text + CHOOSE, {"c": True, "x": [1, 3]}, expect=[np.float32([2, 6])])
    agrees(text + CHOOSE, {"c": False, "x": [1, 3]}, expect=[np.float32([-1, -9])])


def test_a_graph_is_handed_on_and_refers_to_the_attributes_where_it_was_written(agrees):
    text = f"""g (bool c, float[2] x) => (float y) {{
                   y = local.Outer <slope = 0.5, first = a () => (float r) {{ r = Abs (x) }}> (c, x)
               }}
               {HEADER}
               Outer <slope, first> (c, v) => (y) {{
                   x = Add (v, v)
                   y = local.Choose <yes: graph = @first,
                                     no = b () => (float r) {{ r = LeakyRelu <alpha: float = @slope> (x) }}> (c, v)
               }}"""
    agrees(text + CHOOSE, {"c": True, "x": [-1, 3]}, expect=[np.float32([1, 3])])
    agrees(text + CHOOSE, {"c": False, "x": [-1, 3]}, expect=[np.float32([-1, 6])])


def test_a_passed_graph_may_call_the_function_that_it_is_passed_to(agrees):
    text = """g (bool c, float[1] x) => (float y) {
                  y = local.Choose <no = n () => (float r) { r = Identity (x) }, yes = a () => (float r) {
                      r = local.Choose <yes = b () => (float s) { s = Neg (x) },
                                        no = d () => (float s) { s = Identity (x) }> (c, x)
                  }> (c, x)
              }"""
    agrees(text + CHOOSE, {"c": True, "x": [2]}, expect=[np.float32([-2])])


def test_a_model_may_import_only_onnxruntimes_domain(agrees, parsed):
    model = parsed(
        """g (uint8[2] x) => (float y) <float s = {0.5}, uint8 z = {2}> {
               y = com.microsoft.DequantizeLinear (x, s, z)
           }"""
    )
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    agrees(model, {"x": [0, 7]}, expect=[np.float32([-1, 2.5])])
