"""Check whole voices and detectors against onnxruntime, or time them beside it at one thread.

The voices are downloaded into the folder, and the detectors exported there by export_detectors.py.
"""

import argparse
import ctypes
import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
from peers import onnxruntime_session
from timing import Array, aligned, compile_shared, header_number, interleave, relative_error, speedup

PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
DOWNLOADS = {
    "piper.onnx": ("rhasspy/piper-voices", PIPER),
    "piper.onnx.json": ("rhasspy/piper-voices", PIPER + ".json"),
    "kokoro.onnx": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
FLAGS = {
    "piper": ["-dim=batch_size=1", "-dim=phonemes=1..400", "-max-size=1000"],
    "kokoro": ["-dim=sequence_length=3..128", "-max-size=400"],
    "ssdlite": [],
    "faster_rcnn": [],
    "mask_rcnn": [],
}
SENTENCE = "the quick brown fox jumps over the lazy dog"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ."  # noqa: RUF001
MAX_ERROR = 1e-3
Feeds = Mapping[str, Array]
Model = Callable[[Feeds], list[Array]]


def load(library: Path) -> Model:
    """A library with at most one range, which is the last axis of its first input. It reuses its outputs' memory."""
    header = library.with_suffix(".h").read_text()
    found = re.findall(r"/\* Output .*: (\w+)(\[.*\]).*\n#define NET_(\w+)_RANK (\d+)", header)
    memory = [aligned(header_number(library, f"{name}_MAX_BYTES")).view(dtype) for dtype, _, name, _ in found]
    shapes = [np.zeros(int(rank), np.int64) for *_, rank in found]
    workspace = aligned(header_number(library, "WORKSPACE_SIZE"))
    net_run = ctypes.CDLL(str(library)).net_run

    def run(feeds: Feeds) -> list[Array]:
        inputs = [np.ascontiguousarray(value) for value in feeds.values()]
        sizes = [np.array(inputs[0].shape[-1:], np.int64)] if "net_sizes" in header else []
        outputs = [array for pair in zip(memory, shapes, strict=True) for array in pair]
        if status := net_run(*(ctypes.c_void_p(x.ctypes.data) for x in [*sizes, *inputs, *outputs, workspace])):
            raise RuntimeError(f"the run failed with status {status}")
        return [values[: shape.prod()].reshape(shape) for values, shape in zip(memory, shapes, strict=True)]

    return run


def piper_feeds(model: Path, phonemes: str, noise: bool) -> Feeds:
    """Each phoneme is followed by a blank, between marks for the start and the end."""
    settings = json.loads(model.with_suffix(".onnx.json").read_text())
    ids = [settings["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    scales = [settings["inference"]["noise_scale"] * noise, 1, settings["inference"]["noise_w"] * noise]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array(scales, np.float32)}


def samples(name: str, model: Path) -> dict[str, Feeds]:
    """The inputs to check with. The first is also the one to time."""
    if name == "piper":
        texts = [PHONEMES, "a", PHONEMES[:17], " ".join([PHONEMES] * 3)]
        return {f"{2 * len(text) + 3} ids": piper_feeds(model, text, noise=False) for text in texts}
    if name == "kokoro":  # its voices are separate files, so the style is seeded
        rng = np.random.default_rng(0)
        style, speed = rng.normal(0, 0.1, (1, 256)).astype(np.float32), np.ones(1, np.float32)
        ids = [np.array([[0, *rng.integers(43, 69, count), 0]]) for count in (20, 1, 47)]
        return {f"{each.size} ids": {"input_ids": each, "style": style, "speed": speed} for each in ids}
    return {key: {"image": picture} for key, picture in np.load(model.with_suffix(".npz")).items()}


def with_durations_and_pitch(model: Path, folder: Path) -> Path:
    """Kokoro with two more outputs. Its waveform adds up the pitch to a phase, and so magnifies every rounding."""
    proto = onnx.load(model)
    pitch = next(node.output[0] for node in proto.graph.node if "F0_proj" in node.name)
    durations = next(node.output[0] for node in proto.graph.node if node.op_type == "Round")
    proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, [durations, pitch]))
    onnx.save(proto, folder / model.name)
    return folder / model.name


def in_matching_order(ours: list[Array], theirs: list[Array]) -> list[Array]:
    """Detections whose scores differ by a rounding may swap places. The first three outputs tell which is which."""
    if not len(theirs[0]) or len(ours[0]) != len(theirs[0]):
        return ours
    mine, other = (np.column_stack(outputs[:3]) for outputs in (ours, theirs))
    order = np.abs(other[:, None] - mine[None]).sum(2).argmin(1)
    return [output[order] for output in ours]


def error_of(name: str, ours: list[Array], theirs: list[Array]) -> float:
    """The largest relative error of any output; infinite if a shape differs."""
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return np.inf
    if name == "kokoro":
        ours, theirs = ours[1:], theirs[1:]
    elif name != "piper":
        ours = in_matching_order(ours, theirs)
    return float(np.max([relative_error(a, b) if b.size else 0 for a, b in zip(ours, theirs, strict=True)]))


def transcribe(audio: Array, rate: int) -> str:
    """What Whisper hears, in lower case and without punctuation."""
    import transformers

    count = len(audio) * 16000 // rate
    audio = np.fft.irfft(np.fft.rfft(audio)[: count // 2 + 1], count).astype(np.float32)
    recognize = transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny")
    return re.sub("[^a-z ]", "", recognize(audio / np.abs(audio).max())["text"].lower()).strip()


def check(name: str, model: Path, ours: Model) -> bool:
    """Print the error on each sample."""
    session = onnxruntime_session(model, 1)
    passed = True
    for label, feeds in samples(name, model).items():
        theirs = session.run(None, feeds)
        error = error_of(name, ours(feeds), theirs)
        is_close = error <= MAX_ERROR
        passed &= is_close
        print(f"  {label:10} {theirs[0].shape!s:20} error {error:.1e}{'' if is_close else '  FAILED'}")
    if name == "piper":
        heard = transcribe(ours(piper_feeds(model, PHONEMES, noise=True))[0].ravel(), 22050)
        passed &= heard == SENTENCE
        print(f"  with noise, Whisper hears: {heard}{'' if heard == SENTENCE else '  FAILED'}")
    return passed


def measure(name: str, model: Path, ours: Model, rounds: int) -> None:
    """Print both times on the first sample, and their ratio."""
    session = onnxruntime_session(model, 1)
    feeds = next(iter(samples(name, model).values()))
    times = interleave({"nncc": lambda: ours(feeds)[0], "onnxruntime": lambda: session.run(None, feeds)[0]}, rounds)
    medians = ", ".join(f"{engine} {1e3 * statistics.median(each):.1f} ms" for engine, each in times.items())
    print(f"  {medians}: {speedup(times, 'nncc', ['onnxruntime']):.2f} times as fast")


def fetch(name: str, folder: Path) -> Path:
    """Download or export the model, unless the folder has it."""
    model = folder / f"{name}.onnx"
    if not model.exists() and model.name not in DOWNLOADS:
        subprocess.run([sys.executable, Path(__file__).with_name("export_detectors.py"), folder, name], check=True)
    for file, source in DOWNLOADS.items():
        if file.startswith(name) and not (folder / file).exists():
            from huggingface_hub import hf_hub_download

            shutil.copyfile(hf_hub_download(*source), folder / file)
    return model


def main() -> int:
    """Check or time every chosen model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--time", type=int, metavar="ROUNDS", help="time them instead")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    passed = True
    for name in args.names or FLAGS:
        with tempfile.TemporaryDirectory() as scratch:
            model, library = fetch(name, args.folder), Path(scratch) / "net.so"
            model = with_durations_and_pitch(model, library.parent) if name == "kokoro" else model
            seconds = compile_shared(model, library, *FLAGS[name])
            workspace = header_number(library, "WORKSPACE_SIZE") / 2**20
            print(f"{name}: compiled in {seconds:.1f} s, workspace {workspace:.1f} MiB", flush=True)
            if args.time:
                measure(name, model, load(library), args.time)
            else:
                passed &= check(name, model, load(library))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
