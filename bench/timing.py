"""Times engines side by side in one process, and loads a model that nncc has compiled as one of them."""

import ctypes
import functools
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Runs the model once on inputs that it already has, and returns the first output.
Engine = Callable[[], Array]

NNCC = Path(os.environ.get("NNCC_BUILD", Path(__file__).resolve().parents[1] / "build")) / "bin" / "nncc"
MAX_ERROR = 1e-4  # of a float model, by relative_error


def aligned(size: int) -> Array:
    """Zeroed bytes on a cache line."""
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


def aligned_copy(value: Array) -> Array:
    """The same array on a cache line, as each peer keeps its own tensors."""
    copy = aligned(value.nbytes).view(value.dtype).reshape(value.shape)
    copy[...] = value
    return copy


def compile_shared(model: Path, library: Path, *flags: str) -> float:
    """Compile a model to a shared library with the prefix `net`, and return the seconds that it took."""
    start = time.perf_counter()
    subprocess.run([NNCC, model, "-emit-shared", "-name=net", "-o", library, *flags], check=True)
    return time.perf_counter() - start


def header_number(library: Path, name: str) -> int:
    """A number that the header beside the library defines."""
    found = re.search(rf"#define NET_{name} (\d+)", library.with_suffix(".h").read_text())
    assert found
    return int(found[1])


@functools.cache
def pool_of(library: Path, threads: int) -> ctypes.c_void_p:
    """One for all of a library's engines, since the threads of a pool spin for a while after its last run."""
    create = ctypes.CDLL(str(library)).nncc_pool_create
    create.restype = ctypes.c_void_p
    return ctypes.c_void_p(create(threads))


def load_shared(
    library: Path,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    threads: int = 1,
    result: int = 0,
    sizes: Sequence[int] = (),
) -> Engine:
    """The library as an engine that returns the output of that number. `outputs` only gives their shapes and types.
    `sizes` has one for each range, and then every output's shape must vary.
    """
    code = ctypes.CDLL(str(library))
    results = [aligned_copy(np.zeros_like(output)) for output in outputs]
    buffers = [*map(aligned_copy, inputs), *results, aligned(header_number(library, "WORKSPACE_SIZE"))]
    arguments = [ctypes.c_void_p(buffer.ctypes.data) for buffer in buffers]
    if sizes:
        for i in range(len(outputs), 0, -1):
            arguments.insert(len(inputs) + i, ctypes.c_void_p())  # in place of room for the output's shape
        buffers.append(np.array(sizes, np.int64))
        arguments.insert(0, ctypes.c_void_p(buffers[-1].ctypes.data))
    function = code.net_run
    if threads > 1:
        arguments.append(pool_of(library, threads))
        function = code.net_run_parallel

    def run() -> Array:
        if function(*arguments):
            raise RuntimeError(f"{library} failed")
        return buffers[len(inputs) + result]

    return run


def sample(engine: Engine, settle: float, seconds: float) -> float:
    """The median time of a run. Settling warms the caches, and lets the last engine's threads stop spinning."""
    end = time.perf_counter() + settle
    engine()
    while time.perf_counter() < end:
        engine()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        engine()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def interleave(
    engines: Mapping[str, Engine], rounds: int = 9, threads: int = 1, seconds: float = 0.1
) -> dict[str, list[float]]:
    """Each engine's seconds in each round. It never sleeps, since an idle core slows down."""
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            times[name].append(sample(engine, 0.15 if threads > 1 else seconds / 5, seconds))
    return times


def speedup(times: Mapping[str, Sequence[float]], ours: str, peers: Sequence[str]) -> float:
    """How many times faster than the faster peer: the median of the ratios within each round."""
    peer = min(peers, key=lambda name: statistics.median(times[name]))
    return statistics.median(theirs / own for theirs, own in zip(times[peer], times[ours], strict=True))


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference, over the largest expected value; NaN if the shapes differ."""
    if actual.shape != expected.shape:
        return float("nan")
    return float(np.abs(actual.astype(np.float64) - expected).max() / np.abs(expected).max())
