"""Run the libFuzzer targets of a build, starting from the small files that the tests write.

Each target keeps its corpus in BUILD/corpus/NAME, and leaves an input that it fails on in BUILD/findings.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT, run

# For each target: its seconds, and the files that it starts from.
TARGETS = {
    "onnx": (600, ["*.onnx"]),
    "tflite": (600, ["*.tflite"]),
    "tensor": (120, ["*.npy", "*.npz", "*_0.pb", "*.txt", "*.csv", "*.png", "*.jpg"]),
    "graph": (120, ["*.graph"]),
    "profile": (120, ["digits.profile"]),
}
MOST_BYTES = 16384  # of a starting file, unless it is named in full
OPTIONS = ["-timeout=30", "-rss_limit_mb=6000", "-print_final_stats=1", "-entropic_scale_per_exec_time=1"]
# Every object of an arena is a malloc here, so whole stack traces for them would take much of the time.
ENVIRONMENT = {"ASAN_OPTIONS": "malloc_context_size=2:quarantine_size_mb=32", **os.environ}


def small_files(folder, patterns):
    paths = (path for pattern in patterns for path in sorted(folder.rglob(pattern)))
    return [path for path in paths if path.is_file() and (path.name in patterns or path.stat().st_size <= MOST_BYTES)]


def ranges_of(model):
    """The flags of a case whose sizes vary."""
    flags = model.with_name("flags")
    found = re.findall(r"(-dim|-input-shape|-max-size)[ =](\S+)", flags.read_text() if flags.exists() else "")
    return [f"{flag}={value}" for flag, value in found]


def write_samples(folder):
    run(sys.executable, "-m", "pytest", "-n", "auto", f"--basetemp={folder}", cwd=ROOT, status=None)
    models = small_files(folder, ["*.onnx"])
    for number, model in enumerate(dict.fromkeys(models[::10] + [path for path in models if ranges_of(path)])):
        dump = run("nncc", "-dump-graph", "-backend=CPU", *ranges_of(model), model, status=None)
        (folder / f"{number}.graph").write_text(dump.stdout)
    picture = ROOT / "examples/classifier/seven.png"
    run("nncc-run", ROOT / "examples/digits/digits.onnx", "-input", picture, f"-dump-profile={folder}/digits.profile")


def fuzz(build, samples, name, seconds):
    corpus, findings = build / "corpus" / name, build / "findings"
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    for path in small_files(samples, TARGETS[name][1]):
        (corpus / hashlib.sha1(path.read_bytes()).hexdigest()).write_bytes(path.read_bytes())
    command = [build / "tests" / f"fuzz_{name}", corpus, *OPTIONS, f"-max_total_time={seconds}"]
    log = build / f"{name}.log"
    with log.open("w") as output:
        status = subprocess.run(
            [*command, f"-artifact_prefix={findings}/{name}-"], stderr=output, cwd=ROOT, env=ENVIRONMENT, check=False
        ).returncode
    print(f"{name}: {'FAILED' if status else f'nothing found in {seconds} s'}; see {log}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", action="append", choices=TARGETS, help="a target; repeatable")
    parser.add_argument("--seconds", type=int, help="for each target, in place of its own time")
    args = parser.parse_args()
    samples = args.build.resolve() / "samples"
    if not samples.exists():
        print("running the tests, for their files", flush=True)
        write_samples(samples)
    passed = [fuzz(samples.parent, samples, name, args.seconds or TARGETS[name][0]) for name in args.only or TARGETS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
