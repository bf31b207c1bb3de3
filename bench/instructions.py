"""Counts the instructions that one run of a TFLite model executes under QEMU, and measures its flash, RAM and stack.

    python bench/instructions.py resnet8_int8.tflite --cpu cortex-m4 cortex-m55 --flags=-Os

The counts are exact and repeat, but they are not cycles. The outputs must be those of LiteRT's reference kernels.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from timing import NNCC, Array

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Processor:
    flags: str  # nncc's
    gcc: str
    emulator: str

    @property
    def is_board(self) -> bool:
        return self.emulator.startswith("qemu-system")


def cortex_m(cpu: str, triple: str, board: str) -> Processor:
    abi = "hard" if triple.endswith("hf") else "soft"
    emulator = f"qemu-system-arm -M {board} -nodefaults -nic none -display none -semihosting -kernel"
    return Processor(f"-target={triple} -mcpu={cpu}", f"arm-none-eabi-gcc -mcpu={cpu} -mfloat-abi={abi}", emulator)


def cortex_a(cpu: str) -> Processor:
    gcc = f"aarch64-linux-gnu-gcc -mcpu={cpu} -static"
    return Processor(f"-target=aarch64-linux-gnu -mcpu={cpu}", gcc, "qemu-aarch64 -cpu max,sve=off")


PROCESSORS = {
    "cortex-m0": cortex_m("cortex-m0", "thumbv6m-none-eabi", "mps2-an385"),  # the board has a Cortex-M3
    "cortex-m4": cortex_m("cortex-m4", "thumbv7em-none-eabihf", "mps2-an386"),
    "cortex-m55": cortex_m("cortex-m55", "thumbv8.1m.main-none-eabihf", "mps3-an547"),
    "cortex-a53": cortex_a("cortex-a53"),
    "cortex-a76": cortex_a("cortex-a76"),
    "neoverse-v1": Processor(
        "-target=aarch64-linux-gnu -mcpu=neoverse-v1 -mattr=-sve",
        "aarch64-linux-gnu-gcc -mcpu=neoverse-v1+nosve -static",
        "qemu-aarch64 -cpu max,sve=off",
    ),
    "rv64gcv": Processor(
        "-target=riscv64-linux-gnu -mattr=+v",
        "riscv64-linux-gnu-gcc -static",
        "qemu-riscv64 -cpu rv64,v=true,vlen=128,vext_spec=v1.0",
    ),
}


@dataclass
class Measurement:
    instructions: int
    code: int  # these four in bytes
    constants: int
    ram: int  # the workspace, the inputs, the outputs and the stack
    stack: int  # 0 under Linux, where it is not measured
    listing: list[tuple[str, int, str]]  # each instruction's function, its runs and its text


def run(folder: Path, *command: object) -> str:
    """Semihosting prints to standard error, so that is returned too."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, input="", capture_output=True, text=True, timeout=300, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def reference(model: Path) -> tuple[list[Array], list[Array]]:
    """Seeded inputs, and LiteRT's outputs for them."""
    interpreter = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-128, 128, i["shape"]).astype(i["dtype"]) for i in interpreter.get_input_details()]
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return inputs, [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def call_source(inputs: Sequence[Array], outputs: Sequence[Array]) -> str:
    """The C that defines counted_run.c's counted_call."""
    given = [f"(const uint32_t[]){{{','.join(map(str, as_words(value)))}}}" for value in inputs]
    results = [f"(uint32_t[{len(as_words(value))}]){{0}}" for value in outputs]
    return f"""#include "net.h"
        static _Alignas(64) char workspace[NET_WORKSPACE_SIZE];
        static const void *const inputs[] = {{{", ".join(given)}}};
        static void *const outputs[] = {{{", ".join(results)}}};
        const nncc_call counted_call = {{NNCC_ABI_VERSION, sizeof(nncc_call), inputs, outputs, workspace}};
        """


def as_words(value: Array) -> list[int]:
    return [int(word) for word in np.frombuffer(value.tobytes() + bytes(-value.nbytes % 4), np.uint32)]


def compile_model(folder: Path, model: Path, processor: Processor, flags: Sequence[str], through_c: bool) -> None:
    """Leaves net.o and net.h."""
    kind = "-emit-c" if through_c else "-emit-obj"
    run(folder, NNCC, model.resolve(), kind, "-name=net", "-relocation-model=static", *processor.flags.split(), *flags)
    if through_c:
        level = "-Os" if "-Os" in flags else "-O2"
        run(folder, *processor.gcc.split(), level, "-ffunction-sections", "-fdata-sections", "-c", "net.c")


def link_program(folder: Path, processor: Processor) -> None:
    sources: list[object] = [ROOT / "bench/counted_run.c", "call.c", "net.o"]
    if processor.is_board:  # with 512 KB of flash and of RAM, which each of the boards has
        (folder / "board.ld").write_text(re.sub(r"\d+K", "512K", (ROOT / "examples/firmware/board.ld").read_text()))
        sources += [ROOT / "examples/firmware/board.c", "-nostartfiles", "-Tboard.ld"]
    run(folder, *processor.gcc.split(), "-O1", f"-I{ROOT}", *sources, "-lm", "-o", "program")


def flash_sizes(folder: Path, processor: Processor) -> tuple[int, int]:
    """The code and the constants that net_run reaches, those of the C library included."""
    link = ("-nostartfiles", "-Wl,--entry=net_run,--gc-sections", "net.o", "-lm", "-o", "alone")
    run(folder, *processor.gcc.split(), *link)
    sizes = Counter(
        {name: int(n) for name, n in re.findall(r"^\.(\w+) +(\d+)", run(folder, "llvm-size-19", "-A", "alone"), re.M)}
    )
    return sizes["text"], sizes["rodata"] + sizes["srodata"] + sizes["data"]


def execute(folder: Path, processor: Processor) -> tuple[list[str], Counter[int]]:
    """The lines that the program prints, and how often each address ran."""
    (mark,) = re.findall(r"^(\w+) T mark$", run(folder, "llvm-nm-19", "program"), re.M)
    run(folder, "cc", "-O1", "-shared", "-fPIC", f"-DMARK=0x{mark}", ROOT / "bench/count_plugin.c", "-o", "count.so")
    emulator, *options = processor.emulator.split()
    printed = run(folder, emulator, "-plugin", "./count.so", *options, "./program")
    counts: Counter[int] = Counter()
    for line in (folder / "counts").read_text().splitlines():
        address, runs = map(int, line.split())
        counts[address] += runs
    return [line for line in printed.splitlines() if not line.startswith("qemu")], counts


def disassemble(folder: Path, counts: Counter[int]) -> list[tuple[str, int, str]]:
    span = (f"--start-address={min(counts)}", f"--stop-address={max(counts) + 4}")
    listing, function = [], ""
    for line in run(folder, "llvm-objdump-19", "-d", "--no-show-raw-insn", *span, "program").splitlines():
        if label := re.fullmatch(r"\w+ <(.*)>:", line):
            function = label[1]
        elif instruction := re.fullmatch(r" *([0-9a-f]+):\s+(.*)", line):
            listing.append((function, counts[int(instruction[1], 16)], instruction[2]))
    return listing


def check_outputs(lines: Sequence[str], outputs: Sequence[Array]) -> None:
    for line, expected in zip(lines, outputs, strict=True):
        actual = np.frombuffer(bytes.fromhex(line), expected.dtype).reshape(expected.shape)
        tolerance = 1e-3 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


def measure(
    model: Path, cpu: str, flags: Sequence[str] = (), through_c: bool = False, lists: bool = False
) -> Measurement:
    """With `through_c`, the processor's gcc compiles the model. The listing is made only if asked for."""
    processor = PROCESSORS[cpu]
    inputs, outputs = reference(model)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compile_model(folder, model, processor, flags, through_c)
        (folder / "call.c").write_text(call_source(inputs, outputs))
        link_program(folder, processor)
        (*lines, stack), counts = execute(folder, processor)
        check_outputs(lines, outputs)
        (workspace,) = re.findall(r"define NET_WORKSPACE_SIZE (\d+)", (folder / "net.h").read_text())
        # With -io=workspace a program needs no copies of its own. This one has them, and counts the copying.
        tensors = 0 if "-io=workspace" in flags else sum(value.nbytes for value in (*inputs, *outputs))
        ram = int(workspace) + tensors + int(stack)
        listing = disassemble(folder, counts) if lists else []
        return Measurement(counts.total(), *flash_sizes(folder, processor), ram, int(stack), listing)


def print_profile(result: Measurement, loops: int) -> None:
    """The count of each function, and then the costliest stretches of instructions that run equally often."""
    totals: Counter[str] = Counter()
    for function, runs, _ in result.listing:
        totals[function] += runs
    for function, runs in (+totals).most_common():
        print(f"{runs:12,}  {function}")
    groups = groupby(result.listing, lambda row: row[:2])
    stretches = [(function, runs, [row[2] for row in rows]) for (function, runs), rows in groups]
    for function, runs, texts in sorted(stretches, key=lambda stretch: -stretch[1] * len(stretch[2]))[:loops]:
        print(f"{function}: {len(texts)} instructions x {runs:,} = {runs * len(texts) / result.instructions:.1%}")
        print("\n".join(f"    {text}" for text in texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--cpu", nargs="+", choices=PROCESSORS, default=list(PROCESSORS))
    parser.add_argument("--flags", default="-O2", help="for nncc")
    parser.add_argument("--c", action="store_true", help="emit C, and compile that with gcc")
    parser.add_argument(
        "--profile", type=int, metavar="N", help="list each function's count, and the N costliest loops"
    )
    args = parser.parse_args()
    print("| Model | Processor | Instructions | Code | Constants | RAM | Stack |\n|---|---|--:|--:|--:|--:|--:|")
    for cpu in args.cpu:
        for model in args.models:
            result = measure(model, cpu, args.flags.split(), args.c, lists=args.profile is not None)
            numbers = (result.instructions, result.code, result.constants, result.ram, result.stack)
            print(f"| {model.stem} | {cpu} | {' | '.join(f'{number:,}' for number in numbers)} |", flush=True)
            if args.profile is not None:
                print_profile(result, args.profile)


if __name__ == "__main__":
    main()
