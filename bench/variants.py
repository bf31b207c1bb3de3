"""Time other builds of a model beside its object, at one thread: generated C, an object for several
processors, a batch of eight, and the start-up.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from peers import PEERS, onnxruntime_engine
from timing import MAX_ERROR, NNCC, Array, compile_shared, interleave, load_shared, relative_error, speedup

BENCH = Path(__file__).resolve().parent


def inputs_of(model: Path) -> dict[str, Array]:
    """The sample inputs that export.py saved."""
    return dict(np.load(model.with_suffix(".npz")))


def compare_c(model: Path, folder: Path) -> None:
    """How long the generated C takes, over the object's time."""
    inputs = inputs_of(model)
    arrays, expected = list(inputs.values()), [onnxruntime_engine(model, inputs, 1)()]
    compile_shared(model, folder / "net.so", "-emit-c")
    engines = {"object": load_shared(folder / "net.so", arrays, expected)}
    seconds = {}
    for compiler in ("clang-19", "gcc"):
        library = folder / f"net.{compiler}"
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-O2", "-march=native", "-fPIC", "-shared"]
        start = time.perf_counter()
        subprocess.run([compiler, *flags, "net.c", "-lm", "-o", library], check=True, cwd=folder)
        seconds[compiler] = time.perf_counter() - start
        engines[compiler] = load_shared(library, arrays, expected)
    times = interleave(engines)
    for compiler, taken in seconds.items():
        ratio = speedup(times, "object", [compiler])
        print(f"{model.stem}: C by {compiler} takes {ratio:.2f} times the object's time, and {taken:.0f} s to build")


def compare_processors(model: Path, folder: Path) -> None:
    """The speed and the size of a library for every x86-64, over those of one for this processor."""
    inputs = inputs_of(model)
    expected = onnxruntime_engine(model, inputs, 1)()
    engines, sizes = {}, {}
    for name, cpus in {"native": "native", "all": "x86-64,x86-64-v3,x86-64-v4"}.items():
        library = folder / f"{name}.so"
        compile_shared(model, library, f"-mcpu={cpus}")
        engines[name] = load_shared(library, list(inputs.values()), [expected])
        sizes[name] = library.stat().st_size
        assert relative_error(engines[name](), expected) <= MAX_ERROR
    speed, size = speedup(interleave(engines), "all", ["native"]), sizes["all"] / sizes["native"]
    print(f"{model.stem}: for all processors it has {speed:.2f} of the speed, and {size:.2f} times the size")


def compare_batch(model: Path, folder: Path) -> None:
    """The time for each of eight images, over the time for one."""
    ((name, image),) = inputs_of(model).items()
    expected = onnxruntime_engine(model, {name: image}, 1)()
    engines = {}
    for batch in (1, 8):
        images, library = np.repeat(image, batch, axis=0), folder / f"batch{batch}.so"
        compile_shared(model, library, "-input-shape", f"{name}={'x'.join(map(str, images.shape))}")
        engines[str(batch)] = load_shared(library, [images], [np.repeat(expected, batch, axis=0)])
    print(f"{model.stem}: at batch 8 an image takes {speedup(interleave(engines), '1', ['8']) / 8:.2f} times as long")


def compare_start(model: Path, folder: Path) -> None:
    """From the start of a process to its first result. The peers' time leaves out starting Python and numpy."""
    subprocess.run([NNCC, model, "-emit-obj", "-name=net", "-o", folder / "net.o"], check=True)
    program = folder / "once"
    subprocess.run(
        ["cc", "-O2", f"-I{BENCH.parent}", BENCH / "once.c", folder / "net.o", "-lm", "-o", program], check=True
    )
    script = (
        "import sys, time, numpy, peers; inputs = dict(numpy.load(sys.argv[3])); start = time.perf_counter()\n"
        "peers.PEERS[sys.argv[1]](sys.argv[2], inputs, 1)(); print(time.perf_counter() - start)"
    )
    times: dict[str, list[float]] = {name: [] for name in ("nncc", *PEERS)}
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([program], check=True)
        times["nncc"].append(time.perf_counter() - start)
        for peer in PEERS:
            command = [sys.executable, "-c", script, peer, str(model), str(model.with_suffix(".npz"))]
            times[peer].append(float(subprocess.check_output(command, cwd=BENCH)))
    figures = ", ".join(f"{name} {1e3 * statistics.median(samples):.0f} ms" for name, samples in times.items())
    print(f"{model.stem}: first result {speedup(times, 'nncc', list(PEERS)):.1f} times sooner ({figures})")


def main() -> None:
    """Run one comparison on each model."""
    comparisons = {"c": compare_c, "processors": compare_processors, "batch": compare_batch, "start": compare_start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    for model in args.models:
        with tempfile.TemporaryDirectory() as folder:
            comparisons[args.comparison](model.resolve(), Path(folder))


if __name__ == "__main__":
    main()
