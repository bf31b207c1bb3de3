"""Compile random graphs in every way, and compare the results with the interpreter's, and those with onnxruntime's.

A graph that fails is shrunk, and left in FOLDER/SEED as a case for nncc-test, with the cause in failure.txt.
"""

import argparse
import multiprocessing
import platform
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from random_blocks import generate, is_large
from random_graph import UnsuitableError, distance
from support import BUILD, write_case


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
    return [
        plain,
        Way("CPU", "O2"),
        Way("CPU", "Os", 0, cpu[0]),
        Way("CPU", "O2", 2, cpu[1]),
        Way("C", "O2", 0, cpu[2]),
    ]


class Checker:
    """Drives guarded_run.c."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def run(self, way, count):
        """The outputs of the model in the folder, or what went wrong."""
        print(self.folder, *way, sep="\t", file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline().strip()
        return [np.load(self.folder / f"output_{i}.npy") for i in range(count)] if reply == "ok" else reply

    def failure(self, graph, ways):
        """The first way that goes wrong and how, or None."""
        onnx.save(graph.model(), self.folder / "model.onnx")
        for i, value in enumerate(graph.inputs()):
            np.save(self.folder / f"input_{i}.npy", np.array(value.data, order="C"))
        expected = [value.data for value in graph.outputs]
        for way in ways:
            results = self.run(way, len(expected))
            if isinstance(results, str):
                return way, results
            for value, x, y in zip(graph.outputs, results, expected, strict=True):
                if (x.shape, x.dtype) != (y.shape, y.dtype):
                    return way, f"{value.name} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
                if distance(x, y) > value.tolerance:
                    return way, f"{value.name} is off by {distance(x, y):.3g}, where {value.tolerance:.3g} is allowed"
            expected = results if way == ways[0] else expected
        return None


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


def check_seeds(folder, seeds, one_way=False):
    """A line for each seed that fails."""
    lines = []
    with checker() as check:
        for seed in seeds:
            graph = generate(seed)
            first, *others = ways(seed)
            if failure := check.failure(graph, [first, *([graph.pick(others)] if one_way else others)]):
                fails = partial(check.failure, ways=[first, failure[0]])
                small = shrink(graph, fails)
                way, cause = fails(small) or failure
                operators = " ".join(node.op for node in small.live_nodes())
                lines.append(f"seed {seed}: {' '.join(map(str, way)).strip()}: {cause}; shrunk to {operators}")
                case = folder / str(seed)
                write_case(case, small.model(), [x.data for x in small.inputs()], [y.data for y in small.outputs])
                (case / "failure.txt").write_text(f"{lines[-1]}\n\n{onnx.printer.to_text(small.model().graph)[:20000]}")
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--one-way", action="store_true", help="compile each graph in one of the four ways, by chance")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.count)
    batches = [seeds[at : at + 50] for at in range(0, len(seeds), 50)]
    done = failed = 0
    with multiprocessing.Pool(args.jobs) as pool:
        for batch, lines in zip(
            batches, pool.imap(partial(check_seeds, args.folder, one_way=args.one_way), batches), strict=True
        ):
            done, failed = done + len(batch), failed + len(lines)
            print(*lines, f"{done} graphs, {failed} failed", sep="\n", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
