"""onnxruntime and OpenVINO as engines, each set up for least latency in float32."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
from timing import Array, Engine


def onnxruntime_session(model: Path, threads: int) -> Any:
    """With every graph optimisation."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnxruntime_engine(model: Path, inputs: Mapping[str, Array], threads: int) -> Engine:
    """Through its ordinary run()."""
    session = onnxruntime_session(model, threads)
    feeds = dict(inputs)

    def run() -> Array:
        result: Array = session.run(None, feeds)[0]
        return result

    return run


def openvino_request(model: Path, threads: int, precision: str = "f32") -> Any:
    """In "f32" or "bf16", with the hint for latency."""
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": False,  # it would pin this process's thread, which the other engines use too
    }
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def openvino_engine(model: Path, inputs: Mapping[str, Array], threads: int, precision: str = "f32") -> Engine:
    """Without copies of the inputs or the outputs."""
    request = openvino_request(model, threads, precision)
    for name, value in inputs.items():
        request.get_tensor(name).data[...] = value

    def run() -> Array:
        result: Array = request.infer(share_outputs=True)[0]
        return result

    return run


PEERS: dict[str, Callable[[Path, Mapping[str, Array], int], Engine]] = {
    "onnxruntime": onnxruntime_engine,
    "OpenVINO": openvino_engine,
}
