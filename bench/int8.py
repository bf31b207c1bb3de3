"""Times int8 models at one thread: nncc beside onnxruntime for ONNX files, and beside LiteRT for TFLite files.

    python bench/int8.py models/mobilenet_v2.onnx keyword_spotting_int8.tflite

A float ONNX model is first quantised by onnxruntime's static quantiser, per channel, and both run the result.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from conversions import quantize, random_inputs
from peers import onnxruntime_engine
from timing import Array, Engine, compile_shared, header_number, interleave, load_shared, speedup


def litert_engine(model: Path) -> tuple[Engine, Array]:
    """The default interpreter, which uses XNNPACK, and the random input that it was given."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(model), num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]
    value = np.random.default_rng(0).integers(-128, 128, source["shape"]).astype(source["dtype"])
    result = interpreter.get_output_details()[0]["index"]

    def run() -> Array:
        # The interpreter reuses the input's memory, so each run must be given it again.
        interpreter.set_tensor(source["index"], value)
        interpreter.invoke()
        output: Array = interpreter.get_tensor(result)
        return output

    return run, value


def measure(model: Path, folder: Path, signed: bool, rounds: int) -> str:
    """One row of the table."""
    name = model.stem
    if model.suffix == ".tflite":
        peer, (engine, value) = "LiteRT", litert_engine(model)
        inputs = [value]
    else:
        model = quantize(model, folder / "quantized.onnx", signed)
        feeds = random_inputs(model, 0)
        peer, engine, inputs = "onnxruntime", onnxruntime_engine(model, feeds, 1), list(feeds.values())
    fast, small = folder / "fast.so", folder / "small.so"
    compile_shared(model, fast)
    compile_shared(model, small, "-Os")
    times = interleave({"nncc": load_shared(fast, inputs, [engine()]), peer: engine}, rounds)
    ours, theirs = (1e3 * statistics.median(times[engine_name]) for engine_name in ("nncc", peer))
    ratio = speedup(times, "nncc", [peer])
    return f"| {name} | {ours:.3f} | {peer} | {theirs:.3f} | {ratio:.2f} | {header_number(small, 'WORKSPACE_SIZE'):,} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help="ONNX or TFLite files")
    parser.add_argument("--signed", action="store_true", help="quantise activations to int8 instead of uint8")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    print("| Model | nncc, ms | Peer | Peer, ms | Times faster | Workspace at -Os, bytes |\n|---|---|---|---|---|---|")
    for model in args.models:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(model, Path(folder), args.signed, args.rounds), flush=True)


if __name__ == "__main__":
    main()
