"""The bar chart of docs/performance.md."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#1f5fa8", "#8fb8e3", "#c9c9c9")


def draw_speedups(speedups: Mapping[int, Mapping[str, float]], path: Path) -> None:
    """One group of bars for each model, with a bar for each number of threads."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "nncc", "font.size": 9})
    first = next(iter(speedups.values()))
    models = sorted(first, key=lambda name: -first[name])
    figure = Figure(figsize=(7, 1 + 0.4 * len(models)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(speedups)
    for place, (threads, ratios) in enumerate(speedups.items()):
        rows = [row - 0.4 + height * (place + 0.5) for row in range(len(models))]
        label = f"{threads} thread{'s' if threads > 1 else ''}"
        bars = axes.barh(rows, [ratios[name] for name in models], height, label=label, color=COLOURS[place % 3])
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="#444444", linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as the faster of onnxruntime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})
