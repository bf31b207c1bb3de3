"""What the deployment tests share: small networks, and one program that runs many cases."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from ml_models import MlNet
from onnx import TensorProto, numpy_helper
from ranged import encoder, scanner
from support import BUILD, ROOT, run, write_case

HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples"
DIGITS = EXAMPLES / "digits/digits.onnx"
STRICT = ("-Wall", "-Wextra", "-Werror")


def needs(*programs):
    """Marks a test whose tools are too large to install for each run of CI."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}, which `make ports` installs")


def cnn(net):
    x = net.Relu(net.Conv(net.input(1, 3, 13, 11), net.weight(18, 3, 3, 3), net.weight(18), pads=[1] * 4))
    x = net.Add(x, net.HardSwish(net.Conv(x, net.weight(18, 1, 3, 3), group=18, pads=[1] * 4)))
    x = net.MaxPool(net.Conv(x, net.weight(16, 18, 3, 3), pads=[1] * 4), kernel_shape=[2, 2], strides=[2, 2])
    x = net.Flatten(net.GlobalAveragePool(net.Conv(x, net.weight(21, 16, 1, 1))))
    return [net.Softmax(net.Gemm(x, net.weight(10, 21), net.weight(10), transB=1))]


def transformer(net):
    def heads(x, perm):
        split = net.Reshape(net.MatMul(x, net.weight(24, 24)), net.constant([1, 7, 3, 8]))
        return net.Transpose(split, perm=perm)

    x = net.Gather(net.weight(30, 24), net.feed(np.array([[3, 29, 0, -1, 7, 7, 12]])))
    y = net.LayerNormalization(x, net.weight(24), net.weight(24))
    mask = net.constant(np.triu(np.full((7, 7), -np.inf), 1), np.float32)
    scores = net.Softmax(net.Add(net.MatMul(heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1])), mask))
    mixed = net.Transpose(net.MatMul(scores, heads(y, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = net.Add(x, net.Reshape(mixed, net.constant([1, 7, 24])))
    return [net.Add(x, net.MatMul(net.Gelu(net.MatMul(x, net.weight(24, 50))), net.weight(50, 24)))]


def lstm(net):
    weights = net.weight(1, 44, 6), net.weight(1, 44, 11), net.weight(1, 88)
    return net.LSTM(net.input(5, 2, 6), *weights, hidden_size=11, outputs=3)


def integers(net):
    x = net.feed(net.rng.integers(0, 256, (1, 12, 6, 7), np.uint8))
    filters = net.constant(net.rng.integers(-63, 64, (10, 12, 3, 3), np.int8))
    scale, zero = net.constant(1 / 64, np.float32), net.constant(120, np.uint8)
    y = net.QLinearConv(x, scale, zero, filters, scale, net.constant(0, np.int8), net.constant(0.25, np.float32), zero)
    return [y, net.MatMulInteger(x, net.constant(net.rng.integers(-63, 64, (7, 19), np.int8)), zero)]


def roundings(net):
    """What a fused multiply-add, x87 or a unit that flushes subnormals could get wrong."""
    halves = net.feed(np.array([6e-8, 3e-5, -6e-5, 65504, 1, 0.1, -2e-7, 0], np.float16))
    wide = net.Mul(net.Cast(halves, to=TensorProto.FLOAT), net.constant(2.0**20, np.float32))
    tenths = net.Mul(net.feed(np.arange(5, 165, 10, dtype=np.float32)), net.constant(0.1, np.float32))
    return [wide, net.Round(net.Add(tenths, net.constant(-2, np.float32)))]


def functions(net):
    """Formulas where there are vectors, and else calls of libm. The large numbers take their slow branches."""
    x = net.feed(np.array([0.3, -2, 11, 0, 0.9, -0.6, 7, -40, 1e4, -3e5, 1e10, 3e38, np.inf, np.nan, 1, -1, 2], "f"))
    y = net.feed(np.resize(np.array([3, -2, 0.7], "f"), 17))
    names = ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Atanh", "Elu", "Softplus")
    return [*(getattr(net, name)(x) for name in names), net.Pow(x, y), net.Mod(x, y, fmod=1)]


def rankings(net):
    """By a sieve and a bitonic network, and by insertion."""
    x = net.input(9, 200)
    return [*net.TopK(x, net.constant([20]), outputs=2), *net.TopK(x, net.constant([2]), axis=0, outputs=2)]


def signals(net):
    """Both FFT kernels, sampling, and the products of a few vectors and of float64."""
    doubles = (net.feed(net.rng.standard_normal(shape)) for shape in ((5, 9), (9, 7)))
    return [
        net.DFT(net.input(1, 32, 1), onesided=1),
        net.DFT(net.input(5, 15, 2), inverse=1),
        net.GridSample(net.input(1, 2, 4, 5), net.input(1, 3, 3, 2)),
        net.Col2Im(net.input(1, 4, 18), net.constant([3, 10]), net.constant([2, 2])),
        net.Gemm(net.input(2, 21), net.input(7, 21), transB=1),
        net.MatMul(*doubles),
    ]


def trees(net):
    boosted = net.trees(9, 4, 5, "class", lambda tree: [(tree % 3, net.rng.normal())])
    labels = {"classlabels_int64s": [7, -2, 40], "post_transform": "SOFTMAX"}
    return net.ml("TreeEnsembleClassifier", net.rows(6, 5), outputs=2, **labels, **boosted)


NETWORKS = (cnn, transformer, lstm, integers, roundings, trees)


def save(network, folder):
    net = MlNet()
    return net.save(folder, *network(net))


def save_ranged(folder):
    """Cases whose sizes lie inside their ranges."""
    for make, sizes in ((encoder, {"batch": 2, "length": 19}), (scanner, {"count": 1, "height": 8, "width": 13})):
        net, case = make(), folder / make.__name__
        feeds = net.sample(**sizes)
        write_case(case, net.proto, feeds.values(), net.expected(feeds))
        (case / "flags").write_text(" ".join(net.flags))
        yield case


def tensors(case, kind):
    paths = sorted((case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def compile_cases(cases, folder, *flags):
    """Compile each case, and write the cases.h that harness.c includes. Returns the objects or the C files."""
    lines, rows = [], []
    for case in cases:
        ranges = (case / "flags").read_text().split() if (case / "flags").exists() else []
        run("nncc", *flags, *ranges, "-name", case.name, *case.glob("model.*"), cwd=folder)
        lines.append(f'#include "{case.name}.h"')
        names, shapes = [], []
        for number, value in enumerate(tensors(case, "input")):
            words = np.frombuffer(value.tobytes() + bytes(8 - value.nbytes % 8), np.uint64)
            names.append(f"{case.name}_given{number}")
            lines.append(f"static const uint64_t {names[-1]}[] = {{{', '.join(map(hex, words.tolist()))}}};")
            shapes.append(f"{names[-1]}_shape")
            lines.append(f"static const int64_t {shapes[-1]}[] = {{{', '.join(map(str, value.shape)) or 0}}};")
        rows.append(f"{{&{case.name}_model, {{{', '.join(names) or 0}}}, {{{', '.join(shapes) or 0}}}}},")
    members = "const nncc_model *model; const void *inputs[32]; const int64_t *shapes[32];"
    lines += [f"static const struct {{ {members} }} cases[] = {{", *rows, "};\n"]
    (folder / "cases.h").write_text("\n".join(lines))
    return [folder / f"{case.name}.{'c' if '-emit-c' in flags else 'o'}" for case in cases]


def check_printed(cases, text):
    """The harness printed the expected outputs."""
    expected = [(case.name, value) for case in cases for value in tensors(case, "output")]
    for (name, value), line in zip(expected, text.splitlines(), strict=True):
        actual = np.frombuffer(bytes.fromhex(line), value.dtype).reshape(value.shape)
        if value.dtype.kind == "f":
            np.testing.assert_allclose(actual, value, rtol=1e-3, atol=1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, value, err_msg=name)


def build_and_run(folder, source, *inputs, compiler="gcc", status=0):
    """Compile a program, given as text, without warnings. Returns what it prints."""
    path = folder / ("main.cpp" if "++" in compiler else "main.c")
    path.write_text(source)
    run(compiler, *STRICT, path, *inputs, "-lm", "-o", "main", cwd=folder)
    return run(folder / "main", cwd=folder, status=status).stdout


def cmake_build(source, build, *options):
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-Dnncc_DIR={BUILD}/share/cmake/nncc", *options)
    return run("cmake", "--build", build).stdout


def run_on_board(folder, gcc, board, *inputs):
    """Link a program with the example's start-up code, and run it. Only the AN547 has its large RAM elsewhere."""
    firmware = EXAMPLES / "firmware"
    script = re.sub(r"\d+K", "2M", (firmware / "board.ld").read_text())
    (folder / "board.ld").write_text(script.replace("0x20000000", "0x21000000") if board == "mps3-an547" else script)
    link = (f"-I{firmware}", firmware / "board.c", "-nostartfiles", "-Tboard.ld", "-lm", "-Wl,--fatal-warnings")
    run("arm-none-eabi-gcc", *gcc.split(), *inputs, *link, "-o", "firmware", cwd=folder)
    return run_firmware(folder / "firmware", board)


def run_firmware(path, board="mps2-an386"):
    """Semihosting writes to standard error."""
    command = ("qemu-system-arm", "-M", board, "-display", "none", "-semihosting", "-kernel", path)
    return run(*command, timeout=120, input="").stderr


def copy_checkout(folder):
    """A git repository with the files of this one, committed or not."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "build"))
    run("git", "init", "-q", "-b", "main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Copy", cwd=folder)
    return folder
