"""Check models whose sizes vary against onnxruntime: each is compiled once, for ranges, and run at four sizes.

The error is the largest difference from onnxruntime at any size, relative to the largest output. Two exporters need
older packages than this project's, so their files are checked if the folder holds them; see docs/sizes.md.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
from timing import MAX_ERROR, Array, aligned, compile_shared, header_number, relative_error

Sizes = dict[int, tuple[int, int, int, int]]  # of each open axis, whose range is from the least to the greatest

TEXT: Sizes = {0: (8, 1, 3, 1), 1: (37, 1, 128, 256)}
MODELS: dict[str, Sizes] = {
    "minilm": TEXT,
    "minilm_int8": TEXT,
    "bert_torchscript": TEXT,
    "bert_dynamo": TEXT,
    "bert_optimum": TEXT,
    "bert_tf2onnx": TEXT,
    "unet": {2: (256, 8, 128, 40), 3: (64, 8, 160, 256)},
    "resnet50": {0: (4, 1, 3, 2)},
    "whisper_encoder": {0: (4, 1, 3, 2)},
    "wav2vec2": {0: (1, 1, 2, 1), 1: (32000, 400, 8001, 12345)},
    "detr": {2: (320, 32, 97, 200), 3: (256, 32, 131, 333)},
}
# A value that rounds to the other side of a step moves every later one. onnxruntime differs from itself by up to 0.08
# on the int8 model, with its optimiser on and off.
MAX_INT8_ERROR = 0.1


def sample(name: str, shape: list[int], rng: np.random.Generator) -> Array:
    """An input, told by its name. Each row of a mask has its own length."""
    if name == "attention_mask":
        return (np.arange(shape[1]) < rng.integers(1, shape[1] + 1, (shape[0], 1))).astype(np.int64)
    if name.endswith("_ids"):
        return rng.integers(0, 2 if name == "token_type_ids" else 30000, shape)
    return rng.standard_normal(shape) / 2


def measure(path: Path, sizes: Sizes, library: Path) -> tuple[float, float]:
    """Return the error of a model with one output, and the seconds that it took to compile."""
    inputs = {info.name: info.type.tensor_type for info in onnx.load(path, load_external_data=False).graph.input}
    # tf2onnx gives the axes of each input their own names, so there a size comes up several times.
    named = {kind.shape.dim[axis].dim_param: sizes[axis] for kind in inputs.values() for axis in sizes}
    seconds = compile_shared(path, library, *(f"-dim={name}={min(each)}..{max(each)}" for name, each in named.items()))
    run = ctypes.CDLL(str(library)).net_run
    workspace = aligned(header_number(library, "WORKSPACE_SIZE"))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    rng = np.random.default_rng(0)
    errors = []
    for number in range(4):
        now = {name: each[number] for name, each in named.items()}
        feeds = {}
        for name, kind in inputs.items():
            shape = [dim.dim_value or now[dim.dim_param] for dim in kind.shape.dim]
            feeds[name] = sample(name, shape, rng).astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        (expected,) = session.run(None, feeds)
        output, output_shape = np.zeros_like(expected), np.array(expected.shape)
        # An output has room for its shape only if that can vary.
        shapes = [output_shape] if "], void *workspace" in library.with_suffix(".h").read_text() else []
        arguments = [np.array(list(now.values())), *feeds.values(), output, *shapes, workspace]
        failed = run(*(ctypes.c_void_p(array.ctypes.data) for array in arguments))
        errors.append(np.inf if failed or tuple(output_shape) != expected.shape else relative_error(output, expected))
    return float(np.max(errors)), seconds


def main() -> int:
    """Export what the folder lacks, and check every chosen model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--no-export", action="store_true", help="check what the folder holds; needs no PyTorch")
    args = parser.parse_intermixed_args()
    if not args.no_export:
        subprocess.run([sys.executable, Path(__file__).with_name("export_open.py"), args.folder], check=True)
    names = args.names or [name for name in MODELS if (args.folder / f"{name}.onnx").exists()]
    if not names:
        parser.error(f"{args.folder} holds none of the models")

    print(f"{'model':20} {'error':>9} {'compile':>10}")
    failed = 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            error, seconds = measure(args.folder / f"{name}.onnx", MODELS[name], Path(scratch) / "net.so")
        passed = error <= (MAX_INT8_ERROR if name.endswith("int8") else MAX_ERROR)
        print(f"{name:20} {error:9.1e} {seconds:8.1f} s{'' if passed else '  FAILED'}", flush=True)
        failed += not passed
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
