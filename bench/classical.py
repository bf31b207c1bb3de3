"""Compares nncc with onnxruntime on default exports of scikit-learn, XGBoost and LightGBM: results, then speed.

Usage: classical.py export FOLDER    trains and exports the estimators
       classical.py check FOLDER     compiles them for 1 and for 256 rows, and compares the results
       classical.py time FOLDER [NAME...]
"""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from peers import onnxruntime_session
from timing import MAX_ERROR, Array, Engine, compile_shared, interleave, load_shared, relative_error, speedup

ROWS = (1, 256)
TRAINING_ROWS = 4000
NAMES = ["ash", "birch", "cedar", "elm"]


def estimators() -> Iterator[tuple[str, Any, str]]:
    """Each with its defaults, and the task that it is trained on."""
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn import ensemble, linear_model, neural_network, svm, tree
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from xgboost import XGBClassifier, XGBRegressor

    yield "decision_tree", tree.DecisionTreeClassifier(), "names"
    yield "random_forest", ensemble.RandomForestClassifier(), "classes"
    yield "random_forest_binary", ensemble.RandomForestClassifier(), "binary"
    yield "random_forest_regressor", ensemble.RandomForestRegressor(), "values"
    yield "extra_trees", ensemble.ExtraTreesClassifier(), "names"
    yield "gradient_boosting", ensemble.GradientBoostingClassifier(), "binary"
    yield "gradient_boosting_regressor", ensemble.GradientBoostingRegressor(), "values"
    yield "xgboost", XGBClassifier(), "classes"
    yield "xgboost_missing", XGBClassifier(), "missing"
    yield "xgboost_regressor", XGBRegressor(), "values"
    yield "lightgbm", LGBMClassifier(verbose=-1), "classes"
    yield "lightgbm_missing", LGBMClassifier(verbose=-1), "missing"
    yield "lightgbm_regressor", LGBMRegressor(verbose=-1), "values"
    yield "logistic", make_pipeline(SimpleImputer(), StandardScaler(), linear_model.LogisticRegression()), "missing"
    yield "ridge", linear_model.Ridge(), "values"
    yield "linear_svc", svm.LinearSVC(), "classes"
    yield "svc", svm.SVC(), "names"
    yield "svr", svm.SVR(), "values"
    yield "perceptrons", neural_network.MLPClassifier(), "names"


def task(kind: str) -> tuple[Array, Array]:
    """Seeded rows of 30 features. The last rows are kept out of the training."""
    from sklearn import datasets

    shape = {"n_samples": TRAINING_ROWS + max(ROWS), "n_features": 30, "n_informative": 12, "random_state": 0}
    if kind == "values":
        x, y = datasets.make_regression(**shape, noise=10)
    else:
        x, y = datasets.make_classification(**shape, n_classes=2 if kind in ("binary", "missing") else 4)
    if kind == "missing":
        x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return x.astype(np.float32), np.array(NAMES)[y] if kind == "names" else y


def export(folder: Path) -> None:
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    folder.mkdir(parents=True, exist_ok=True)
    for name, estimator, kind in estimators():
        x, y = task(kind)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=0)
        estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
        if name.startswith(("xgboost", "lightgbm")):
            convert = getattr(onnxmltools, f"convert_{name.split('_')[0]}")
            model = convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
        else:
            model = skl2onnx.to_onnx(estimator, x[:1])
        onnx.save(model, folder / f"{name}.onnx")
        np.save(folder / f"{name}.npy", x[TRAINING_ROWS:])


def as_tensor(result: Any) -> Array:
    """A result of onnxruntime as nncc gives it: maps as rows of scores, and a name as its place in NAMES."""
    if isinstance(result, list):
        return np.array([list(row.values()) for row in result], np.float32)
    if result.dtype == object:
        return np.asarray(np.searchsorted(NAMES, result.astype(str)))
    return np.asarray(result)


def check(path: Path, rows: int) -> float:
    """Compiles the export as it is, and returns the largest relative error of any output."""
    x = np.load(path.with_suffix(".npy"))[:rows]
    expected = [as_tensor(result) for result in onnxruntime_session(path, 1).run(None, {"X": x})]
    library = path.with_name(f"{path.stem}_{rows}.so")
    compile_shared(path, library, f"-input-shape=X={rows}x{x.shape[1]}")
    errors = []
    for i, wanted in enumerate(expected):
        actual = load_shared(library, [x], expected, result=i)()
        errors.append(0.0 if np.array_equal(actual, wanted) else relative_error(actual, wanted))
    return float(np.max(errors))


def without_zip_map(path: Path) -> Path:
    """Building the maps would take onnxruntime longer than most models do."""
    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
            output = next(output for output in model.graph.output if output.name == node.output[0])
            output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, None))
    if all(opset.domain for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("", 13))
    plain = path.with_suffix(".plain")
    onnx.save(model, plain)
    return plain


def engines(session: Any, path: Path, rows: int) -> dict[str, Engine]:
    feeds = {"X": np.load(path.with_suffix(".npy"))[:rows]}
    outputs = [as_tensor(result) for result in session.run(None, feeds)]
    ours = load_shared(path.with_name(f"{path.stem}_{rows}.so"), [feeds["X"]], outputs)
    return {"nncc": ours, "onnxruntime": lambda: session.run(None, feeds)[0]}


def time_models(paths: list[Path]) -> None:
    print("| Model | " + " | ".join(f"Batch {rows}, µs | onnxruntime, µs | Speed-up" for rows in ROWS) + " |")
    print("|---" * (1 + 3 * len(ROWS)) + "|")
    tree_ratios = []
    for path in paths:
        session = onnxruntime_session(without_zip_map(path), 1)
        cells, ratios = [], []
        for rows in ROWS:
            times = interleave(engines(session, path, rows), rounds=5, seconds=0.02)
            ratios.append(speedup(times, "nncc", ["onnxruntime"]))
            cells += [*(f"{statistics.median(each) * 1e6:.1f}" for each in times.values()), f"{ratios[-1]:.1f}"]
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
        if any(node.op_type.startswith("TreeEnsemble") for node in onnx.load(path).graph.node):
            tree_ratios.append(ratios)
    if tree_ratios:
        means = [f" | | {statistics.geometric_mean(column):.1f}" for column in zip(*tree_ratios, strict=True)]
        print(f"| geometric mean of the trees |{' |'.join(means)} |")


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in ("export", "check", "time"):
        sys.exit(__doc__)
    step, folder, names = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
    paths = [folder / f"{name}.onnx" for name in names] or sorted(folder.glob("*.onnx"))
    if step == "export":
        export(folder)
    elif step == "time":
        time_models(paths)
    else:
        errors = {path.stem: float(np.max([check(path, rows) for rows in ROWS])) for path in paths}
        for name, error in errors.items():
            print(f"{name}: relative error {error:.1e}")
        sys.exit(0 if all(error <= MAX_ERROR for error in errors.values()) else "some results differ")


if __name__ == "__main__":
    main()
