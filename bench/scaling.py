"""Check that compiling grows linearly: time and memory for chains of 5,000 and 50,000 nodes."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper
from timing import NNCC

SIZES = (5_000, 50_000)
MAX_GROWTH = 15
WIDTH = 16

Link = Callable[[int, str, str], NodeProto]


def cycle(*steps: tuple[str, tuple[str, ...]]) -> Link:
    """Each node takes the last result and the given operands; "own" stands for a weight of its own."""

    def link(number: int, source: str, result: str) -> NodeProto:
        op_type, operands = steps[number % len(steps)]
        return helper.make_node(op_type, [source, *(f"w{number}" if x == "own" else x for x in operands)], [result])

    return link


CHAINS = {
    "element-wise": cycle(("Relu", ()), ("Add", ("own",)), ("Tanh", ()), ("Mul", ("x",))),
    "dense": cycle(("MatMul", ("own",)), ("Relu", ()), ("Softmax", ())),
    "layout": cycle(("Transpose", ()), ("Sigmoid", ()), ("Identity", ()), ("Sub", ("own",))),
}


def write_chain(link: Link, size: int, path: Path) -> None:
    """Save a chain over one square matrix."""
    rng = np.random.default_rng(0)
    nodes = [link(number, f"t{number - 1}" if number else "x", f"t{number}") for number in range(size)]
    names = [name for node in nodes for name in node.input if name.startswith("w")]
    weights = [numpy_helper.from_array(rng.standard_normal((WIDTH, WIDTH), np.float32), name) for name in names]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (WIDTH, WIDTH)) for name in ("x", f"t{size - 1}"))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def compile_cost(model: Path) -> tuple[float, float]:
    """Processor seconds and peak megabytes, as GNU time gives them: a child of this process would inherit its peak."""
    report = model.with_suffix(".txt")
    output = model.with_suffix(".o")
    subprocess.run(["time", "-f", "%U %S %M", "-o", report, NNCC, model, "-emit-obj", "-o", output], check=True)
    user, system, kilobytes = map(float, report.read_text().split())
    return user + system, kilobytes / 1024


def main() -> None:
    """Print each chain's costs; fail if one grows too fast."""
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, link in CHAINS.items():
            costs = []
            for size in SIZES:
                write_chain(link, size, Path(folder) / "chain.onnx")
                costs.append(compile_cost(Path(folder) / "chain.onnx"))
            (short_time, short_memory), (time, memory) = costs
            print(f"{name}: {short_time:.2f} to {time:.2f} s ({time / short_time:.1f} times), ", end="")
            print(f"{short_memory:.0f} to {memory:.0f} MB ({memory / short_memory:.1f} times)")
            worst = max(worst, time / short_time, memory / short_memory)
    sys.exit(worst > MAX_GROWTH)


if __name__ == "__main__":
    main()
