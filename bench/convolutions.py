"""Check and time single convolutions beside onnxruntime, at one thread.

convolutions.csv holds 305 shapes from real models, as listed by Tenstorrent's StableHLO coverage table, in ONNX terms.
Both engines take and give NCHW, so each time includes its changes of layout.
"""

import argparse
import csv
import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from peers import onnxruntime_engine
from timing import MAX_ERROR, Array, compile_shared, interleave, load_shared, relative_error, speedup

SHAPE_COLUMNS = ("op", "input", "weight", "strides", "pads", "dilations", "group")


def numbers(text: str) -> list[int]:
    """1x3x224x224 as a list."""
    return [int(number) for number in text.split("x")]


def write_model(row: Mapping[str, str], path: Path) -> Array:
    """Save the row's convolution with seeded weights, and return an input for it."""
    rng = np.random.default_rng(int(row["id"]))
    weights = numpy_helper.from_array(rng.standard_normal(numbers(row["weight"]), np.float32), "w")
    window: dict[str, list[int]] = {name: numbers(row[name]) for name in ("strides", "pads", "dilations")}
    node = helper.make_node(row["op"], ["x", "w"], ["y"], group=int(row["group"]))
    node.attribute.extend(helper.make_attribute(name, values) for name, values in window.items())
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, numbers(row["input"]))
    graph = helper.make_graph([node], "conv", [x], [helper.make_empty_tensor_value_info("y")], [weights])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return rng.standard_normal(numbers(row["input"]), np.float32)


def measure(row: Mapping[str, str], rounds: int) -> tuple[float, float]:
    """The speed-up and the error."""
    with tempfile.TemporaryDirectory() as folder:
        model, library = Path(folder) / "conv.onnx", Path(folder) / "net.so"
        x = write_model(row, model)
        compile_shared(model, library)
        peer = onnxruntime_engine(model, {"x": x}, 1)
        expected = peer()
        ours = load_shared(library, [x], [expected])
        times = interleave({"peer": peer, "nncc": ours}, rounds, seconds=0.01)
        return speedup(times, "nncc", ["peer"]), relative_error(ours(), expected)


def main() -> None:
    """Print a line for each row, and the geometric mean; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", help="only these rows")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with Path(__file__).with_suffix(".csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if not args.ids or row["id"] in args.ids]
    ratios, errors = [], []
    for row in rows:
        ratio, error = measure(row, args.rounds)
        print(f"{row['id']:>3} {ratio:5.2f} {error:.0e}", *(row[name] for name in SHAPE_COLUMNS), flush=True)
        ratios.append(ratio)
        errors.append(error)
    wrong = sum(not error <= MAX_ERROR for error in errors)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, {sum(ratio < 0.9 for ratio in ratios)} below 0.9")
    print(f"{len(rows) - wrong} of {len(rows)} match onnxruntime; the largest error is {max(errors):.0e}")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
