"""Guesses ranges for a model's inputs from the shapes that it has been given so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Shapes = Mapping[str, tuple[int, ...]]
History = tuple[int, ...]  # the size of one axis, each time

LEAST_BOUND = 16


def bounds(history: History) -> tuple[int, int]:
    """An axis that has varied gets room to double, so a size that keeps growing is compiled for only a few times."""
    low, high = min(history), max(history)
    return (low, high) if low == high else (min(low, 1), max(LEAST_BOUND, 1 << (2 * high - 1).bit_length()))


@dataclass(frozen=True)
class Ranges:
    """Only an axis that has varied gets a range, as a fixed size makes faster code and suits every operator.

    Axes that have always been equal share a dimension, whatever the model calls them: its names are often wrong.
    """

    seen: tuple[Shapes, ...] = ()

    def widened(self, shapes: Shapes) -> "Ranges":
        return Ranges((*self.seen, shapes))

    def history(self, name: str, axis: int) -> History:
        return tuple(shapes[name][axis] for shapes in self.seen)

    def cover(self, shapes: Shapes) -> bool:
        """For the inputs and ranks that have been seen."""
        sizes: dict[History, int] = {}
        for name, shape in shapes.items():
            for axis, size in enumerate(shape):
                history = self.history(name, axis)
                low, high = bounds(history)
                if not low <= size <= high or sizes.setdefault(history, size) != size:
                    return False
        return True

    def keywords(self) -> dict[str, Any]:
        """For nncc.compile."""
        names: dict[History, str] = {}

        def size(history: History) -> int | str:
            return history[0] if len(set(history)) == 1 else names.setdefault(history, f"varying_{len(names)}")

        shapes = {
            name: [size(self.history(name, axis)) for axis in range(len(shape))] for name, shape in self.seen[0].items()
        }
        return {
            "input_shapes": shapes,
            "dims": {name: (*bounds(history), max(history)) for history, name in names.items()},
        }
