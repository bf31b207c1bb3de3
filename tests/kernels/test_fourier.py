"""Each form of the FFT, in each of its kernels, against NumPy in float64."""

import numpy as np
import onnx
import pytest
from ranged import RangedNet
from support import Net, check_cases, run, write_case, write_data_set

TOLERANCE = ("-rtol=1e-5", "-atol=1e-5")


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_pairs(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def spectrogram(x, window, step, onesided):
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), len(window), 1)[:, ::step]
    return as_pairs(np.fft.fft(frames * window)[..., : len(window) // 2 + 1 if onesided else None], x.dtype)


def transforms(folder, rows, n, dtype=np.float32):
    """Every form of one length, scaled so that the results are near 1."""
    net = Net(opset=20)

    def noise(*shape, scale=n**-0.5):
        return (net.rng.standard_normal(shape) * scale).astype(dtype)

    real, z, half = noise(rows, n, 1), noise(rows, n, 2, scale=n**0.5), noise(rows, n // 2 + 1, 2, scale=n**0.5)
    long, window = noise(1, n + 3 * rows - 1, 2), noise(n, scale=1)
    length, frames = net.constant(n), (net.constant(3), net.constant(window))
    results = {
        net.DFT(net.feed(real)): as_pairs(np.fft.fft(as_complex(real)), dtype),
        net.DFT(net.feed(z), inverse=1): as_pairs(np.fft.ifft(as_complex(z)), dtype),
        net.DFT(net.feed(half), length, inverse=1, onesided=1): np.fft.irfft(as_complex(half), n)[..., None].astype(
            dtype
        ),
        net.STFT(net.feed(long[..., :1]), *frames): spectrogram(long[..., :1], window, 3, True),
        net.STFT(net.feed(long), *frames, onesided=0): spectrogram(long, window, 3, False),
    }
    return write_case(folder, net.model(*results), net.feeds.values(), results.values())


CASES = {
    "frames": ("frames at once", 19, 2 * 3 * 5),
    "odd": ("frames at once", 3, 7 * 13),
    "four_steps": ("four steps", 1, 32 * 11),
    "float64": ("four steps", 1, 48, np.float64),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fourier")
    for name, (_, *sizes) in CASES.items():
        transforms(folder / name, *sizes)
    return folder


def test_each_case_reaches_its_kernel(cases):
    for name, (plan, *_) in CASES.items():
        assert run("nncc", "-dump-ir", "-backend=CPU", cases / name / "model.onnx").stdout.count(plan) == 5, name


def test_results(cases):
    check_cases(cases, *TOLERANCE, backends=["CPU", "Interpreter"])
    check_cases(cases / "float64", "-rtol=1e-13", "-atol=1e-13", backends=["C"])


def test_signals_that_vary(tmp_path):
    net, window = RangedNet(signals=(1, 3), samples=(40, 2000)), np.hanning(40).astype(np.float32)
    y = net.STFT(net.input("signals", "samples", 1), net.constant(7), net.constant(window))
    onnx.save(net.model(y), tmp_path / "model.onnx")
    for number, (signals, samples) in enumerate([(3, 2000), (2, 96), (1, 46), (1, 40)]):
        (x,) = net.sample(signals=signals, samples=samples).values()
        write_data_set(tmp_path / f"test_data_set_{number}", [x], [spectrogram(x, window, 7, True)])
    check_cases(tmp_path, *net.flags, "-threads=3", *TOLERANCE, backends=["CPU"])
