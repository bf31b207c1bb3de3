"""Builds models of the domain ai.onnx.ml."""

import numpy as np
from onnx import numpy_helper
from support import Net, reference, write_case

ML = "ai.onnx.ml"
# Features and thresholds come from one short list, so that many rows lie exactly on a threshold.
LEVELS = np.array([-np.inf, -2, -0.3, -1e-45, -0.0, 0, 1e-45, 0.1, 0.7, 1, 3, np.inf], np.float32)
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


class MlNet(Net):
    """net.ml("Scaler", x, ...) adds an operator of that domain."""

    def __init__(self, ml_opset=3, seed=0):
        super().__init__(seed=seed)
        self.ml_opset = ml_opset

    def ml(self, op_type, *inputs, **attributes):
        return getattr(self, op_type)(*inputs, domain=ML, **attributes)

    def floats(self, count):
        return self.rng.standard_normal(count).astype(np.float32).tolist()

    def rows(self, count, features, dtype=np.float32):
        """With missing values."""
        return self.feed(self.rng.choice([*LEVELS, np.nan], (count, features)).astype(dtype))

    def model(self, *outputs):
        model = super().model(*outputs)
        for opset in model.opset_import:
            opset.version = self.ml_opset if opset.domain == ML else opset.version
        return model

    def save_varying(self, folder, *outputs):
        """Like save, but compiled for any number of rows of the first input, and with a data set for each of three."""
        model, (name, rows) = self.model(*outputs), next(iter(self.feeds.items()))
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
        for number, count in reversed(list(enumerate([1, len(rows) // 2 + 1, len(rows)]))):
            feeds = self.feeds | {name: rows[:count]}
            write_case(folder, model, feeds.values(), reference(model, feeds))
            (folder / "test_data_set_0").rename(folder / f"test_data_set_{number}")
        (folder / "flags").write_text(f"-dim N=0..{len(rows)}\n")

    def trees(self, count, depth, features, prefix, votes, modes=MODES):
        """The attributes of random trees of uneven depth. votes(tree) gives a leaf's (target, weight) pairs."""
        nodes, weights = [], []

        def grow(tree, first, level):
            place = len(nodes)
            nodes.append([tree, place - first, "LEAF", 0, 0.0, 0, 0, 0])
            if level == 0 or self.rng.random() < (0.1 if depth - level < 4 else 0.45):
                weights.extend((tree, place - first, target, float(weight)) for target, weight in votes(tree))
            else:
                test = [str(self.rng.choice(modes)), int(self.rng.integers(features)), float(self.rng.choice(LEVELS))]
                children = [grow(tree, first, level - 1), grow(tree, first, level - 1)]
                nodes[place][2:] = [*test, *children, int(self.rng.integers(2))]
            return place - first

        for tree in range(count):
            grow(tree, len(nodes), depth)
        names = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
        names = [f"nodes_{name}" for name in [*names, "missing_value_tracks_true"]]
        names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        return dict(zip(names, [*zip(*nodes, strict=True), *zip(*weights, strict=True)], strict=True))


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))
