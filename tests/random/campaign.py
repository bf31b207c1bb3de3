"""Compile random graphs in every way, and compare the results with the interpreter's, and those with onnxruntime's.

With --ranges, sizes vary. Each graph is compiled once, in one way, and compared with onnxruntime at several sizes.

A graph that fails is shrunk, and left in FOLDER/SEED as a case for nncc-test, with the cause in failure.txt.
"""

import argparse
import platform
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from random_generator import generate, is_large
from random_graph import UnsuitableError, distance
from support import BUILD, write_data_set


class Way(NamedTuple):
    backend: str
    level: str
    threads: int = 0
    cpu: str = ""


INTERPRETER = Way("Interpreter", "O0")
# Narrower vectors get other tiles and other tails.
CPUS = ["", "", "x86-64"] if platform.machine() == "x86_64" else [""]


def ways(seed):
    """The first is compared with onnxruntime, and the others with the first."""
    plain = Way("CPU", "O0") if is_large(seed) else INTERPRETER
    cpu = [CPUS[(seed + i) % len(CPUS)] for i in range(3)]
    if cpu[2] and seed % 2:
        cpu[2] = "skylake-avx512"  # vector C runs on any processor
    if cpu[1] and seed % 2:
        cpu[1] = "x86-64,x86-64-v3"  # with weights in strips
    return [
        plain,
        Way("CPU", "O2"),
        Way("CPU", "Os", 0, cpu[0]),
        Way("CPU", "O2", 2, cpu[1]),
        Way("C", "O2", 0, cpu[2]),
    ]


def ranged_way(seed):
    """The C compiler and the interpreter take longest, and so are drawn least."""
    return random.Random(seed).choices([*ways(seed), Way("CPU", "O0")], [1, 6, 4, 5, 1, 1])[0]


def numbered(folder, number):
    return folder / f"test_data_set_{number}"


class Checker:
    """Drives guarded_run.c."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def run(self, way, graph):
        """The outputs in each data set that has results, or what went wrong."""
        defined = [graph.is_defined(number) for number in range(graph.sets)]
        print(self.folder, *way, "".join(str(int(x)) for x in defined), sep="\t", file=self.process.stdin, flush=True)
        if (reply := self.process.stdout.readline().strip()) != "ok":
            return reply
        return {
            (value, number): np.load(numbered(self.folder, number) / f"output_{i}.npy")
            for number in range(graph.sets)
            for i, value in enumerate(graph.outputs)
            if defined[number]
        }

    def failure(self, graph, ways):
        """The first way that goes wrong and how, or None."""
        write_model(self.folder, graph)
        for number in range(graph.sets):
            numbered(self.folder, number).mkdir(exist_ok=True)
            for i, x in enumerate(graph.inputs()):
                np.save(numbered(self.folder, number) / f"input_{i}.npy", np.array(x.at(number).data, order="C"))
        expected = {}
        for way in ways:
            results = self.run(way, graph)
            if isinstance(results, str):
                return way, results
            for (first, number), x in results.items():
                value, name = first.at(number), f"{first.name} of set {number}"
                y = expected.get((first, number), value.data)
                if (x.shape, x.dtype) != (y.shape, y.dtype):
                    return way, f"{name} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
                if distance(x, y) > value.tolerance:
                    return way, f"{name} is off by {distance(x, y):.3g}, where {value.tolerance:.3g} is allowed"
            expected = expected or results
        return None


def write_model(folder, graph):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(graph.model(), folder / "model.onnx")
    (folder / "flags").write_text(" ".join(graph.flags()) + "\n")


@contextmanager
def checker():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        yield Checker(stack.enter_context(subprocess.Popen([BUILD / "tests" / "guarded-run"], **pipes)), folder)


def smaller(graph):
    """Recipes for graphs with one output, with an output less, or with a node less."""
    nodes, outputs = graph.live_nodes(), graph.outputs
    yield from (([value], None) for node in nodes for value in node.outputs if [value] != outputs)
    if len(outputs) > 2:
        yield from (([x for x in outputs if x is not dropped], None) for dropped in outputs)
    yield from ((outputs, node) for node in reversed(nodes) if not set(node.outputs) & set(outputs))


def shrink(graph, fails):
    """A graph that still fails, but none of whose smaller ones do."""
    while True:
        for outputs, without in smaller(graph):
            try:
                candidate = graph.replayed(outputs, without)
            except UnsuitableError:
                continue
            size = [(len(g.live_nodes()), len(g.outputs)) for g in (candidate, graph)]
            if size[0] < size[1] and fails(candidate):
                graph = candidate
                break
        else:
            return graph


def check_seeds(folder, seeds, one_way=False, ranged=False):
    """A line for each seed that fails."""
    lines = []
    with checker() as check:
        for seed in seeds:
            graph = generate(seed, ranged)
            first, *others = [ranged_way(seed)] if ranged else ways(seed)
            if failure := check.failure(graph, [first, *([graph.pick(others)] if one_way and others else others)]):
                fails = partial(check.failure, ways=list(dict.fromkeys([first, failure[0]])))
                small = shrink(graph, fails)
                way, cause = fails(small) or failure
                operators = " ".join(node.op for node in small.live_nodes())
                lines.append(f"seed {seed}: {' '.join(map(str, way)).strip()}: {cause}; shrunk to {operators}")
                case = folder / str(seed)
                write_model(case, small)
                for number in filter(small.is_defined, range(small.sets)):
                    data = ([x.at(number).data for x in values] for values in (small.inputs(), small.outputs))
                    write_data_set(numbered(case, number), *data)
                (case / "failure.txt").write_text(f"{lines[-1]}\n\n{onnx.printer.to_text(small.model().graph)[:20000]}")
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--one-way", action="store_true", help="compile each graph in one of the four ways, by chance")
    parser.add_argument("--ranges", action="store_true", help="let sizes vary at run time")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.count)
    batches = [seeds[at : at + 50] for at in range(0, len(seeds), 50)]
    done = failed = 0
    # If onnxruntime crashes in a worker, this pool raises, where that of multiprocessing would wait for ever.
    with ProcessPoolExecutor(args.jobs) as pool:
        for batch, lines in zip(
            batches,
            pool.map(partial(check_seeds, args.folder, one_way=args.one_way, ranged=args.ranges), batches),
            strict=True,
        ):
            done, failed = done + len(batch), failed + len(lines)
            print(*lines, f"{done} graphs, {failed} failed", sep="\n", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
