"""Writes the onnx package's node tests as folders that nncc-test reads: python tests/node_cases.py FOLDER

The package holds them as Python code, which computes each case when it is imported.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests


def write_values(folder, role, infos, values):
    for number, (info, value) in enumerate(zip(infos, values, strict=True)):
        if info.type.HasField("sequence_type"):
            proto = numpy_helper.from_list(value, info.name)
        elif info.type.HasField("optional_type"):
            proto = numpy_helper.from_optional(value, info.name)
        else:
            proto = value if isinstance(value, TensorProto) else numpy_helper.from_array(np.asarray(value), info.name)
        (folder / f"{role}_{number}.pb").write_bytes(proto.SerializeToString())


def write_node_cases(root):
    with warnings.catch_warnings(action="ignore"):  # some cases overflow or divide by zero on purpose
        cases = load_model_tests(kind="node")
    for case in cases:
        for number, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{number}"
            folder.mkdir(parents=True)
            write_values(folder, "input", case.model.graph.input, inputs)
            write_values(folder, "output", case.model.graph.output, outputs)
        (root / case.name / "model.onnx").write_bytes(case.model.SerializeToString())
        (root / case.name / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


if __name__ == "__main__":
    write_node_cases(Path(sys.argv[1]))
