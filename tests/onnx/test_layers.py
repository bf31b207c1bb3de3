"""Seeded sweeps of the layer operators, over the attributes and sizes that ONNX's node tests leave out.

Each sweep is one model of many independent nodes, so that it is compiled only once. Results come from
onnxruntime; where that lacks a feature or departs from the specification, from ONNX's reference or from numpy.
"""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from support import Net, check_cases, reference, write_case


class Sweep(Net):
    """A model whose outputs are those of all its nodes."""

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low, high):
        return self.rng.integers(low, high + 1, count).tolist()

    def uniform(self, low, high, *shape):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def integers(self, dtype, *shape):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)

    def check(self, folder, oracle=reference, atol=2e-5):
        model = self.model(*(name for node in self.nodes for name in node.output if name))
        write_case(folder, model, self.feeds.values(), oracle(model, self.feeds))
        check_cases(folder, f"-atol={atol}", backends=("CPU", "Interpreter"))


def specification(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def test_products(tmp_path):
    net = Sweep()
    for a, b in product([(5,), (3, 5), (2, 3, 5), (2, 1, 3, 5)], [(5,), (5, 4), (2, 5, 4), (1, 2, 5, 1)]):
        net.MatMul(net.input(*a), net.pick(net.input, net.weight)(*b))
    net.MatMul(net.input(3, 0), net.input(0, 2))
    net.MatMul(net.feed(net.integers(np.int8, 3, 7).astype(np.int64)), net.constant(np.arange(14).reshape(7, 2)))
    for c, (ta, tb) in zip([(), (4,), (3, 1), (3, 4)], product((0, 1), repeat=2), strict=True):
        a, b = net.input(*((5, 3) if ta else (3, 5))), net.weight(*((4, 5) if tb else (5, 4)))
        net.Gemm(a, b, net.input(*c), transA=ta, transB=tb, alpha=0.5, beta=-2.0)
    for shape in [(1, 1), (5, 5), (2, 3, 4, 4)]:
        net.Det(net.input(*shape))
    net.Det(net.feed(np.float32([[[0, 1, 0], [0, 0, 2], [3, 0, 0]], [[0, 1, 2], [0, 3, 4], [0, 5, 6]]])))
    net.check(tmp_path)


def test_einsum(tmp_path):
    cases = {
        "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
        "bhqd, bhkd -> bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "i...i->...": [(3, 2, 4, 3)],
        "iii->i": [(3, 3, 3)],
        "iji,jk->ki": [(3, 2, 3), (2, 4)],
        "ij,ij->": [(3, 1), (3, 4)],
        "bA,c": [(2, 3), (4,)],
        ",i->i": [(), (3,)],
        "abc,cd,a->db": [(2, 3, 4), (4, 5), (2,)],
    }
    net = Sweep()
    operands = [[net.input(*shape) for shape in shapes] for shapes in cases.values()]
    for equation, names in zip(cases, operands, strict=True):
        net.Einsum(*names, equation=equation)
    expected = [np.einsum(e, *(net.feeds[x] for x in names)) for e, names in zip(cases, operands, strict=True)]
    net.check(tmp_path, lambda *_: expected)


def test_transposed_convolution(tmp_path):
    net = Sweep()
    for case in range(24):
        n, group = net.pick(1, 2, 2, 3), net.pick(1, 1, 2, 3)
        image, kernel, strides = net.sizes(n, 3, 5), net.sizes(n, 2, 4), net.sizes(n, 1, 3)
        dilations, extra = net.sizes(n, 1, 2), [int(net.rng.integers(s)) for s in strides]
        full = [(i - 1) * s + (k - 1) * d + 1 for i, s, k, d in zip(image, strides, kernel, dilations, strict=True)]
        padding = [
            {"pads": [int(net.rng.integers((size + 1) // 2)) for size in full * 2], "output_padding": extra},
            {"auto_pad": "VALID", "output_padding": extra},
            {"output_shape": [size - int(net.rng.integers(2)) for size in full]},
            {"auto_pad": net.pick("SAME_UPPER", "SAME_LOWER")},
        ][case % 4]
        if case % 4 == 3:  # onnxruntime's result is too short where the stride passes the kernel
            strides = np.minimum(strides, kernel).tolist()
        operands = net.input(2, 2 * group, *image), net.weight(2 * group, 3, *kernel), net.weight(3 * group)
        net.ConvTranspose(*operands, group=group, strides=strides, dilations=dilations, **padding)
    net.check(tmp_path)


@pytest.mark.parametrize("opset", [8, 22])
def test_pools(tmp_path, opset):
    net = Sweep(opset)
    for case in range(10):
        n = 1 + case % 3
        x, kernel = net.input(2, 3, *net.sizes(n, 5, 8)), net.sizes(n, 2, 3)
        window = {"kernel_shape": kernel, "strides": net.sizes(n, 1, 2)}
        if case % 4 == 3:
            window["auto_pad"] = net.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        else:
            window["pads"] = net.sizes(2 * n, 0, 1)
            window |= {"ceil_mode": case % 2, "dilations": net.sizes(n, 1, 2)} if opset > 8 else {}
        net.MaxPool(x, outputs=2, storage_order=net.pick(0, 1), **window)
        net.AveragePool(x, count_include_pad=net.pick(0, 1), **window)
        net.LpPool(x, p=net.pick(1, 2, 3), **window)
    net.GlobalMaxPool(x)
    net.GlobalAveragePool(x)
    ties = net.feed(net.rng.integers(0, 2, (1, 2, 6, 6)).astype(np.float32))
    maxima = net.MaxPool(ties, outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    if opset > 8:
        net.MaxUnpool(*maxima, kernel_shape=[2, 2], strides=[2, 2])
    else:
        net.GlobalLpPool(x, p=3)
    net.check(tmp_path)


@pytest.mark.parametrize("shape", [(1, 1, 4, 5), (2, 3, 5, 7), (1, 2, 7)])
def test_unpooling_restores_an_odd_size(tmp_path, shape):
    net = Sweep()
    x, twos = net.input(*shape), [2] * (len(shape) - 2)
    for window in [{}, {"pads": [1, 1] * len(twos)}]:
        window |= {"kernel_shape": twos, "strides": twos}
        net.MaxUnpool(*net.MaxPool(x, outputs=2, **window), net.Shape(x), **window)
    net.check(tmp_path)


def test_normalizations(tmp_path):
    net = Sweep(23)
    for shape in [(3, 6, 5), (2, 6, 3, 5), (1, 6, 2, 3, 2)]:
        x, channels = net.input(*shape), [net.weight(6) for _ in range(3)]
        net.BatchNormalization(x, *channels, net.feed(net.uniform(0.1, 2, 6)), epsilon=0.01)
        net.InstanceNormalization(x, *channels[:2])
        net.GroupNormalization(x, *channels[:2], num_groups=net.pick(1, 2, 3))
        net.LayerNormalization(x, net.input(*shape[1:]), net.input(*shape[1:]), axis=1, outputs=3)
        net.RMSNormalization(x, net.input(shape[-1]), epsilon=0.1)
        net.LpNormalization(x, axis=net.pick(0, 1, -1), p=net.pick(1, 2))
        net.MeanVarianceNormalization(x, axes=[0, 2])
    net.LRN(net.input(2, 7, 3, 3), size=5, alpha=0.5, beta=0.6, bias=2.0)
    net.LpNormalization(net.feed(np.float32([[0, 0], [3, 4]])))
    net.check(tmp_path)


def test_old_opsets(tmp_path):
    net = Sweep(7)
    x = net.input(2, 3, 4, 5)
    for operator, axis in product([net.Softmax, net.LogSoftmax, net.Hardmax], [0, 1, 2]):
        operator(x, axis=axis)
    net.BatchNormalization(x, *(net.feed(net.uniform(0.1, 2, 3, 4, 5)) for _ in range(4)), spatial=0)
    for mode in ["nearest", "linear"]:
        net.Upsample(x, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    net.check(tmp_path / "7")

    net = Sweep(10)
    for mode, scales in product(["nearest", "linear"], [(0.6, 0.7), (2.5, 1.2), (1.2, 1.2)]):
        net.Resize(net.input(1, 2, 7, 10), net.constant([1, 1, *scales], np.float32), mode=mode)
    net.check(tmp_path / "10")


def test_resize(tmp_path):
    net = Sweep(19)
    mappings = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for mapping, mode, by_size in product(mappings, ["nearest", "linear", "cubic"], [False, True]):
        options = {"mode": mode, "coordinate_transformation_mode": mapping}
        if mode == "nearest":
            options["nearest_mode"] = net.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        else:
            options |= {"antialias": net.pick(0, 1), "exclude_outside": net.pick(0, 1), "cubic_coeff_a": -0.5}
        # Powers of two keep the coordinates exact, so that ties round one way only.
        sizes = net.constant([net.pick(2, 4, 16), net.pick(5, 13)], np.int64)
        scales = net.constant([net.pick(0.5, 2), net.pick(0.375, 1.625)], np.float32)
        net.Resize(net.input(1, 2, 8, 7), "", *(("", sizes) if by_size else (scales,)), axes=[2, 3], **options)
    for mode, given in product(["nearest", "linear", "cubic"], [net.feed, net.constant]):
        roi, sizes = given(np.float32([-0.21, 0.13, 0.83, 1.32])), net.constant([6, 7], np.int64)
        options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
        net.Resize(net.input(1, 5, 8, 3), roi, "", sizes, axes=[1, 2], mode=mode, **options)
    net.Resize(net.feed(net.integers(np.uint8, 1, 1, 5, 6)), "", net.constant([1, 1, 2, 2], np.float32), mode="cubic")
    net.check(tmp_path, specification)


@pytest.mark.parametrize(("kind", "gates", "each"), [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
def test_recurrent_layers(tmp_path, kind, gates, each):
    net = Sweep(14)
    names = ["LeakyRelu", "HardSigmoid", "Elu", "ScaledTanh", "Affine", "ThresholdedRelu", "Softsign", "Softplus"]
    for case, direction in enumerate(["forward", "reverse", "bidirectional"] * 3):
        d, hidden, states = 1 + (direction == "bidirectional"), net.pick(3, 17), 1 + (kind == "LSTM")
        operands = [
            net.input(5, 3, 4),
            *(net.constant(net.uniform(-0.4, 0.4, d, gates * hidden, n)) for n in (4, hidden)),
        ]
        options = {"direction": direction, "hidden_size": hidden, "outputs": 1 + states}
        options |= {"GRU": {"linear_before_reset": case % 2}, "LSTM": {"input_forget": int(case == 4)}}.get(kind, {})
        if case >= 2:
            operands += [net.weight(d, 2 * gates * hidden), net.feed(np.int32([2, 5, 0])) if case % 2 else ""]
            operands += [net.input(d, 3, hidden) for _ in range(states)]
            operands += [net.weight(d, 3 * hidden)] if kind == "LSTM" else []
        if case >= 5:
            options["activations"] = [names[(case * each + i) % len(names)] for i in range(d * each)]
            options |= {"activation_alpha": [0.3] * 6, "activation_beta": [0.4] * 6, "clip": 0.9}
        getattr(net, kind)(*operands, **options)
    net.check(tmp_path)


def test_batch_first_layout_is_a_transposition(tmp_path):
    net, twin = Sweep(14), Sweep(14)
    values = [net.uniform(-1, 1, *shape) for shape in [(3, 5, 4), (2, 8, 4), (2, 8, 2), (3, 2, 2), (3, 2, 2)]]
    for each, layout in ((net, 1), (twin, 0)):
        x, h, c = (each.feed(v if layout else v.swapaxes(0, 1)) for v in (values[0], *values[3:]))
        weights = map(each.constant, values[1:3])
        outputs = each.LSTM(
            x, *weights, "", "", h, c, hidden_size=2, direction="bidirectional", layout=layout, outputs=3
        )
    y, h, c = reference(twin.model(*outputs), twin.feeds)
    net.check(tmp_path, lambda *_: [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)])


def test_attention(tmp_path):
    net = Sweep(24)
    masks = [(3, 7), (2, 1, 3, 7), (1, 6, 3, 7), (2, 6, 3, 5)]
    for case, (key_heads, mask) in enumerate(product([6, 2, 1], masks)):
        past = 2 * (case % 2)
        q, k, v = net.input(2, 6, 3, 4), net.input(2, key_heads, 7 - past, 4), net.input(2, key_heads, 7 - past, 5)
        cache = [net.input(2, key_heads, past, size) for size in (4, 5)] if past else []
        options = {"is_causal": case % 3 == 0, "qk_matmul_output_mode": case % 4}
        if case % 4:  # in mode 0 the reference caps the product, against its own text
            options["softcap"] = net.pick(0.0, 1.5)
        net.Attention(q, k, v, net.input(*mask), *cache, outputs=4, **options)
    for interleaved, turned in product([0, 1], [4, 6]):
        tables = net.input(9, turned // 2), net.input(9, turned // 2), net.feed(net.rng.integers(0, 9, (2, 3)))
        net.RotaryEmbedding(
            net.input(2, 3, 12), *tables, num_heads=2, interleaved=interleaved, rotary_embedding_dim=turned
        )
    net.TensorScatter(net.input(2, 5, 3), net.input(2, 3, 3), net.feed([4, 11]), axis=1, mode="circular")
    net.TensorScatter(net.input(2, 3, 2, 5), net.input(2, 3, 2, 2), axis=-1)
    net.check(tmp_path, specification)


def test_attention_windows_follow_the_cache(tmp_path):
    net = Sweep(25)
    for (left, right, causal), cache in product([(-1, -1, 1), (1, 2, 1), (0, 1, 0), (2, -1, 0), (-1, 0, 0)], range(4)):
        keys = 2 if cache == 3 else 6  # with two keys, the last queries have left them all behind
        q, k, v = net.input(3, 4, 5, 2), net.input(3, 2, keys, 2), net.input(3, 2, keys, 3)
        rest = ["", net.input(3, 2, 3, 2), net.input(3, 2, 3, 3)] if cache == 1 else []
        rest = ["", "", "", net.feed([6, 5, 2])] if cache == 2 else rest
        net.Attention(q, k, v, *rest, is_causal=causal, left_window_size=left, right_window_size=right)
    net.check(tmp_path, specification)


def test_grouped_and_batched_products(tmp_path):
    net = Sweep(29)
    for (tokens, chosen, groups), turned in product([(1, 2, 8), (3, 2, 7), (9, 2, 4)], [0, 1]):
        weights = net.pick(net.input, net.weight)(groups, *((6, 5) if turned else (5, 6)))
        choices = net.feed(net.rng.integers(0, groups, (tokens, chosen)).astype(net.pick(np.int32, np.int64)))
        net.GroupedMatMul(net.input(tokens, 5), weights, choices, net.weight(groups, 6), transB=turned)
    for shape in [(5,), (2, 5, 3), (2, 1, 5, 3)]:
        net.Gemm(net.input(*shape), net.weight(4, 5), net.input(4), transA=1, transB=1, alpha=0.5, beta=2.0)
    net.check(tmp_path, specification)


def test_packing_and_unpacking(tmp_path):
    net = Sweep(29)
    groupings = [{"bits": bits} for bits in (1, 3, 7, 8)]
    groupings += [{"radix": r, "group_size": size} for r, size in [(3, 5), (5, 3), (3, 39), (256, 4), (2, 62), (7, 1)]]
    for grouping, word in product(groupings, [TensorProto.UINT8, TensorProto.UINT32]):
        axis, shape = net.pick(0, 1, -1), [2, 3, 2]
        shape[axis] = net.pick(1, 37, 130)
        codes = net.rng.integers(0, grouping.get("radix") or 2 ** grouping["bits"], shape).astype(np.uint8)
        packed = net.Pack(net.pick(net.feed, net.constant)(codes), axis=axis, output_type=word, **grouping)
        net.Unpack(packed, net.constant(shape[axis], np.int64), axis=axis, **grouping)
    net.check(tmp_path, specification)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random bytes make some scales infinite
def test_gguf_blocks(tmp_path):
    net = Sweep(29)
    for name, code in GGUF_FORMATS.items():
        if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
            continue
        values, size = GGUF_BLOCK_SIZES[code]
        blocks = net.integers(np.uint8, 6, size)
        if name.endswith("fp4"):
            blocks[:5, 0] = [0, 1, 127, 128, 255]
        for given in (net.feed, net.constant):
            net.DequantizePacked(given(blocks.ravel()), format=name, shape=[3, 2 * values])
    net.check(tmp_path, specification, atol=0)


def test_scatter_means(tmp_path):
    net = Sweep(29)
    for dtype in (np.int8, np.int32, np.int64, np.uint64, np.float32):
        if dtype == np.float32:
            x, updates = np.float32(3e38) * net.uniform(0.5, 1, 4, 3), np.float32(3e38) * net.uniform(0.5, 1, 7, 3)
        else:
            x, updates = (net.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (n, 3), dtype) for n in (4, 7))
        x, updates = net.feed(x), net.feed(updates)
        net.ScatterElements(x, net.feed(net.rng.integers(-2, 1, (7, 3))), updates, reduction="mean")
        net.ScatterND(x, net.feed(net.rng.integers(-2, 1, (7, 1), np.int32)), updates, reduction="mean")
    net.check(tmp_path, specification)


def test_pads_that_cut_into_the_other_border(tmp_path):
    net = Sweep(25)
    x, fills = net.input(3, 2), [net.feed(np.float32(7)), net.constant(9, np.float32)]
    for before, after in [(-4, 2), (2, -4), (-3, 2), (5, -4), (-1, -2), (-1, 2)]:
        net.Pad(x, net.constant([before, 1, after, 0], np.int64), net.pick(*fills))
    net.check(tmp_path, specification)


def test_norms_whose_powers_leave_the_range_of_the_type(tmp_path):
    net = Sweep(22)
    for dtype, sizes in {np.float32: [1e37, 1e20, 1, 1e-20, 1e-36, 0], np.float64: [1e300, 1, 1e-300]}.items():
        x = net.feed((np.reshape(sizes, (1, -1, 1)) * net.uniform(-2, 2, 5)).astype(dtype))
        net.ReduceL2(x, net.constant([2], np.int64))
        for p in (1, 2):
            net.LpNormalization(x, p=p)
        for p in (2, 9):
            net.GlobalLpPool(x, p=p)
    net.check(tmp_path, specification, atol=0)


def test_query_that_sees_no_key_gives_zeros(tmp_path):
    net = Sweep(23)
    v = net.input(1, 1, 2, 3)
    net.Attention(net.input(1, 1, 2, 4), net.input(1, 1, 2, 4), v, net.feed([[False, False], [False, True]]))
    net.check(tmp_path, lambda _, feeds: [feeds[v] * np.float32([[0], [1]])])


def test_fourier_transforms(tmp_path):
    """Lengths that have an FFT, and with large prime factors: short, long, and split."""
    net, expected = Sweep(20), []
    for n in [1, 7, 400, 257, 2 * 263, 8192]:
        z = net.uniform(-1, 1, 2, n + 1 if n % 2 else n - 3, 2) / np.float32(np.sqrt(n))
        real, length = z[..., :1], net.constant(n, np.int64)
        signal = z[..., 0].astype(np.float64) + 1j * z[..., 1]
        net.DFT(net.feed(real), length, onesided=1)
        net.DFT(net.feed(z * n), length, inverse=1)
        expected += [np.stack([y.real, y.imag], -1) for y in (np.fft.rfft(signal.real, n), np.fft.ifft(signal * n, n))]
        if n < 300:
            net.DFT(net.feed(z * n), length, inverse=1, onesided=1)
            expected.append(np.fft.irfft(signal * n, n)[..., None])
    net.check(tmp_path, lambda *_: [y.astype(np.float32) for y in expected])


def test_spectrograms(tmp_path):
    net = Sweep(17)
    window = net.HannWindow(net.constant(100, np.int64))
    net.STFT(net.input(2, 333, 1), net.constant(40, np.int64), window)
    net.STFT(net.input(1, 50), net.constant(7, np.int64), "", net.constant(16, np.int64), onesided=0)
    net.DFT(net.input(2, 6, 3, 2), axis=1)
    edges = net.feed(np.float32(20)), net.feed(np.float32(7600))
    net.MelWeightMatrix(net.constant(40, np.int64), net.constant(512, np.int64), net.feed(np.int64(16000)), *edges)
    net.check(tmp_path, atol=2e-4)


def test_grid_sample(tmp_path):
    net = Sweep(20)
    for mode, padding, corners in product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1]):
        n = 2 if mode == "cubic" else net.pick(2, 3)
        x, grid = net.input(2, 3, *net.sizes(n, 2, 5)), net.feed(net.uniform(-3.5, 3.5, 2, *net.sizes(n, 3, 5), n))
        net.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=corners)
    for mode, padding, shape in [
        ("linear", "zeros", (35, 4, 3)),
        ("cubic", "reflection", (33, 3, 4)),
        ("linear", "border", (2, 1, 1)),
    ]:
        grid = net.feed(net.uniform(-1.5, 1.5, 2, 5, 7, 2))
        net.GridSample(net.input(2, *shape), grid, mode=mode, padding_mode=padding)
    for size, corners in product([(2, 1, 3, 5), (2, 1, 2, 3, 4)], [0, 1]):
        net.AffineGrid(net.input(2, len(size) - 2, len(size) - 1), net.constant(size, np.int64), align_corners=corners)
    net.check(tmp_path)


def test_grid_sample_reads_only_its_taps(tmp_path):
    """A NaN in the image reaches no place whose taps miss it, and wild coordinates stay within the image."""
    net, image = Sweep(20), np.float32([[[[np.nan, 1, 2, np.inf]]]])
    grid = np.float32([[[[x, 0] for x in (0, -2, 2, 1e30, -np.inf, np.nan)]]])
    net.GridSample(net.feed(image), net.feed(grid))
    net.GridSample(net.feed(np.ones_like(image)), net.feed(grid), padding_mode="reflection")
    net.check(tmp_path, lambda *_: [np.float32([[[row]]]) for row in ([1.5, 0, 0, 0, 0, np.nan], [1] * 5 + [np.nan])])


def test_regions(tmp_path):
    net = Sweep(16)
    x, images = net.input(2, 3, 9, 11), np.int64([1, 0, 1, 0])
    boxes = np.float32([[0.4, 1.2, 17.3, 15.1], [-5.2, -3.1, 8.2, 30.3], [6.1, 6.2, 6.3, 6.6], [40, 40, 50, 50]])
    for mode, ratio, mapping in product(["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]):
        options = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": mapping}
        net.RoiAlign(
            x, net.feed(boxes), net.feed(images), output_height=2, output_width=3, spatial_scale=0.5, **options
        )
    net.MaxRoiPool(x, net.feed(np.float32(np.c_[images, boxes])), pooled_shape=[2, 3], spatial_scale=0.5)
    corners = net.rng.uniform(-4, 14, (40, 4))  # some lie the wrong way round, or outside the image
    net.MaxRoiPool(x, net.feed(np.float32(np.c_[np.arange(40) % 2, corners])), pooled_shape=[4, 3])
    net.check(tmp_path)


def test_deformed_and_folded_windows(tmp_path):
    net = Sweep(19)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2]}
    for group, offset_group in [(1, 1), (2, 3), (3, 2)]:
        x, w = net.input(2, 6, 5, 6), net.weight(6, 6 // group, 2, 3)
        offsets, mask = net.input(2, offset_group * 12, 3, 4), net.input(2, offset_group * 6, 3, 4)
        net.DeformConv(x, w, offsets, net.weight(6), mask, group=group, offset_group=offset_group, **window)
    net.Col2Im(net.input(2, 18, 12), net.constant([5, 6], np.int64), net.constant([2, 3], np.int64), **window)
    for shape, image, kernel, strides, pads in [
        ((1, 18, 111), [3, 37], [3, 3], [1, 1], [1] * 4),  # vectors of places
        ((2, 42, 14), [3, 44], [2, 21], [1, 5], [0, 3, 0, 4]),  # and of taps
        ((1, 8, 12), [3, 4, 5], [2, 2, 2], [1, 2, 2], [0, 0, 1, 0, 0, 0]),
    ]:
        net.Col2Im(net.input(*shape), net.constant(image), net.constant(kernel), strides=strides, pads=pads)
    net.check(tmp_path)


def test_integer_layers(tmp_path):
    net = Sweep()
    for case, kind in enumerate([np.uint8, np.int8] * 2):
        given = net.feed if case < 2 else net.constant
        x, w = net.feed(net.integers(kind, 2, 4, 5, 6)), given(net.integers(kind, 6, 2, 3, 2))
        a, b = net.feed(net.integers(kind, 2, 3, 7)), given(net.integers(kind, 7, 6))
        zero, scale = given(net.integers(kind)), given(np.float32(2**-4))
        scales, zeros = given(np.float32(2.0 ** -np.arange(3, 9))), given(np.full(6, 3, kind))
        window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [1, 2]}
        net.ConvInteger(x, w, zero, zero, **window)
        net.MatMulInteger(a, b, zero, given(net.integers(kind, 6)))
        # No sum lies near a tie, so the order of rounding does not show.
        result = given(np.float32(np.pi)), zero
        net.QLinearConv(x, scale, zero, w, scales, zeros, *result, given(np.int32(np.arange(6) * 99)), **window)
        net.QLinearMatMul(a, scale, zero, b, scales, zeros, *result)
    net.check(tmp_path)


def test_zero_points_by_row(tmp_path):
    net = Sweep()
    a, b = net.integers(np.uint8, 2, 3, 3), net.integers(np.int8, 3, 4)
    zeros = [net.integers(np.uint8, 3), net.integers(np.uint8, 2, 3, 1)]
    for zero in zeros:
        net.MatMulInteger(net.feed(a), net.constant(b), net.feed(zero))
    net.check(tmp_path, lambda *_: [(a.astype(np.int32) - zero.reshape(-1, 3, 1)) @ b for zero in zeros])


def test_quantization(tmp_path):
    net = Sweep()
    x = net.input(3, 7, 5)
    for kind, (axis, block, shape) in product(
        [np.int8, np.uint16], [(0, 0, (3,)), (-1, 0, (5,)), (1, 2, (3, 4, 5)), (2, 3, (3, 7, 2))]
    ):
        parameters = net.feed(net.uniform(0.005, 0.05, *shape)), net.feed(net.integers(kind, *shape))
        net.DequantizeLinear(
            net.QuantizeLinear(x, *parameters, axis=axis, block_size=block), *parameters, axis=axis, block_size=block
        )
    net.QuantizeLinear(x, net.constant(0.01, np.float32), output_dtype=TensorProto.INT8)
    for values in [net.uniform(1, 2, 9), net.uniform(-2, -1, 9), np.zeros(4, np.float32)]:
        net.DynamicQuantizeLinear(net.feed(values), outputs=3)
    net.check(tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types(tmp_path, dtype):
    """Against the same model in float32, on values that every type holds exactly."""

    def build(kind):
        net = Sweep(22)

        def values(*shape):
            return net.feed((net.rng.integers(1, 32, shape) / 32).astype(kind))

        x = values(1, 2, 4, 4)
        net.LSTM(values(3, 1, 2), values(1, 8, 2), values(1, 8, 2), hidden_size=2, outputs=3)
        net.Resize(x, "", net.constant([1, 1, 1.5, 2], np.float32), mode="cubic")
        net.InstanceNormalization(x, values(2), values(2))
        net.BatchNormalization(x, *(values(2) for _ in range(4)))
        net.GridSample(x, values(1, 2, 2, 2))
        net.ConvTranspose(x, values(2, 1, 2, 2))
        net.LogSoftmax(x)
        net.LRN(x, size=3)
        net.Det(x)
        net.DFT(values(1, 6, 2))
        return net, [name for node in net.nodes for name in node.output]

    single, outputs = build(np.float32)
    build(dtype)[0].check(
        tmp_path, lambda *_: [y.astype(dtype) for y in reference(single.model(*outputs), single.feeds)]
    )
