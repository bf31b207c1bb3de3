"""Tree ensembles give onnxruntime's results, by the plain nest and by the tuned kernel."""

import numpy as np
import onnx
import pytest
from ml_models import MlNet, tensor
from support import check_cases, run, write_case

CASES = []


def case(**variants):
    def add(build):
        CASES.extend((f"{build.__name__}_{name}", build, options) for name, options in variants.items())
        return build

    return add


@case(
    one_row={"rows": 1},
    one_tree={"trees": 1, "depth": 12},
    three_trees={"trees": 3},
    deep={"depth": 12, "trees": 19},
    all_leaves={"depth": 0},
    several_blocks={"rows": 700, "features": 40},
    doubles={"dtype": np.float64, "targets": 3},
    average={"aggregate_function": "AVERAGE", "targets": 11},
    minimum={"aggregate_function": "MIN", "targets": 3},
    maximum={"aggregate_function": "MAX"},
)
def regressor(net, rows=37, features=5, trees=11, depth=5, targets=1, dtype=np.float32, **attributes):
    def votes(tree):
        """Every target gets a vote, since onnxruntime's average leaves out the base value of one that has none."""
        share = 1 if targets == 1 or (tree == 0 and attributes.get("aggregate_function") == "AVERAGE") else 0.4
        return [(target, net.rng.normal()) for target in range(targets) if net.rng.random() < share]

    attributes |= net.trees(trees, depth, features, "target", votes)
    x = net.rows(rows, features, dtype)
    return [net.ml("TreeEnsembleRegressor", x, n_targets=targets, base_values=net.floats(targets), **attributes)]


@case(integers={})
def classifier_of(net):
    x = net.feed(net.rng.integers(-3, 4, (20, 3)))
    trees = net.trees(4, 4, 3, "class", lambda _: enumerate(net.floats(3)))
    label, scores = net.ml("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=range(3), **trees)
    return [label, net.Relu(scores)]


@case(**{name.lower(): {"transform": name} for name in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")})
def boosted(net, transform):
    trees = net.trees(29, 4, 6, "class", lambda tree: [(tree % 3, net.rng.normal())])
    labels = {"classlabels_int64s": [7, -2, 40], "base_values": net.floats(3), "post_transform": transform}
    return net.ml("TreeEnsembleClassifier", net.rows(21, 6), outputs=2, **labels, **trees)


@case(votes={"transform": "NONE"}, probit={"transform": "PROBIT"})
def forest(net, transform):
    trees = net.trees(10, 10, 6, "class", lambda _: enumerate(net.rng.dirichlet([1] * 5) / 10))
    labels = {"classlabels_int64s": range(5), "post_transform": transform}
    return net.ml("TreeEnsembleClassifier", net.rows(21, 6), outputs=2, **labels, **trees)


@case(
    tied_votes={"weights": [0, 0.1]},
    margin={"weights": [-0.7, 0.2, 0.4]},
    logistic={"weights": [-0.7, 0.2, 0.4], "post_transform": "LOGISTIC"},
    base={"weights": [-0.7, 0.2, 0.4], "post_transform": "LOGISTIC", "base_values": [0.33]},
)
def binary(net, weights, **attributes):
    attributes |= net.trees(10, 4, 6, "class", lambda _: [(0, net.rng.choice(weights))])
    return net.ml("TreeEnsembleClassifier", net.rows(60, 6), outputs=2, classlabels_int64s=[3, 8], **attributes)


@case(floats={"dtype": np.float32}, doubles={"dtype": np.float64}, maximum={"dtype": np.float32, "aggregate": 3})
def sets(net, dtype, aggregate=1):
    net.ml_opset = 5
    attributes = {
        "tree_roots": [0, 2],
        "nodes_modes": tensor([6, 0, 6, 3], np.uint8),
        "nodes_featureids": [0, 1, 1, 0],
        "nodes_splits": tensor([0, 0.1, 0, -0.3], dtype),
        "membership_values": tensor([3, -2, 70, 1, 3, np.nan, 1, np.nan], dtype),
        "nodes_missing_value_tracks_true": [1, 0, 0, 1],
        "nodes_truenodeids": [1, 0, 3, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 5],
        "nodes_falseleafs": [1, 1, 0, 1],
        "leaf_targetids": [0, 1, 1, 0, 0, 2],
        "leaf_weights": tensor(net.floats(6), dtype),
    }
    return [net.ml("TreeEnsemble", net.rows(90, 2, dtype), n_targets=3, aggregate_function=aggregate, **attributes)]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trees")
    for seed, (name, build, options) in enumerate(CASES):
        net = MlNet(seed=seed)
        net.save(folder / name, *build(net, **options))
    return folder


@pytest.mark.parametrize(("backend", "flag"), [("Interpreter", "-verify"), ("CPU", "-verify"), ("CPU", "-Os")])
def test_results(cases, backend, flag):
    check_cases(cases, flag, backends=[backend])


@pytest.mark.parametrize("name", ["regressor_deep", "regressor_doubles", "forest_votes"])
def test_results_as_c(cases, name):
    check_cases(cases / name, backends=["C"])


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("regressor_one_tree", "-O2"),
        ("regressor_three_trees", "-Os"),
        ("regressor_several_blocks", "-threads=3"),
        ("binary_logistic", "-O2"),
        ("forest_votes", "-O0"),
    ],
)
def test_results_for_any_number_of_rows(tmp_path, name, flag):
    build, options = next(case[1:] for case in CASES if case[0] == name)
    net = MlNet()
    net.save_varying(tmp_path, *build(net, **options))
    check_cases(tmp_path, flag, backends=["CPU", "C"])
    text = run("nncc", tmp_path / "model.onnx", "-dim=N=0..700", flag, "-backend=CPU", "-dump-ir").stdout
    assert ("8-byte nodes" in text) == (flag != "-O0")


def test_threads_share_the_rows(cases):
    model = cases / "regressor_several_blocks/model.onnx"
    assert "dispatch" in run("nncc", model, "-backend=CPU", "-threads=3", "-dump-loops").stdout
    check_cases(model.parent, "-threads=3", backends=["CPU"])


def test_a_microcontroller_walks_one_small_tree_at_a_time(cases):
    flags = ["-target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-backend=CPU", "-dump-ir"]
    text = run("nncc", cases / "boosted_none/model.onnx", *flags).stdout
    assert "trees, 1 rows x 1 trees, blocks of 1 rows, 8-byte nodes" in text


def comb(length):
    """Node 2i asks whether x <= i, and then gives i. Past the last, it gives the length."""
    count = 2 * length + 1
    is_branch = [node % 2 == 0 and node < count - 1 for node in range(count)]
    leaves = [node for node in range(count) if not is_branch[node]]
    return {
        "n_targets": 1,
        "nodes_treeids": [0] * count,
        "nodes_nodeids": list(range(count)),
        "nodes_modes": ["BRANCH_LEQ" if branch else "LEAF" for branch in is_branch],
        "nodes_featureids": [0] * count,
        "nodes_values": [float(node // 2) for node in range(count)],
        "nodes_truenodeids": [node + 1 for node in range(count)],
        "nodes_falsenodeids": [node + 2 for node in range(count)],
        "target_treeids": [0] * len(leaves),
        "target_nodeids": leaves,
        "target_ids": [0] * len(leaves),
        "target_weights": [float(node // 2) for node in leaves],
    }


def test_a_tree_may_be_very_deep_and_need_wide_offsets(tmp_path):
    length = 40000
    tree = comb(length)
    tree["nodes_truenodeids"][0] = 2 * length - 2  # a second way to the last branch, across the whole tree
    net = MlNet()
    x = net.feed(np.array([[-1], [17], [39000.5], [1e9]], np.float32))
    expected = np.array([[length - 1], [17], [39001], [length]], np.float32)
    write_case(tmp_path, net.model(net.ml("TreeEnsembleRegressor", x, **tree)), net.feeds.values(), [expected])
    check_cases(tmp_path, backends=["CPU", "Interpreter"])
    assert "12-byte nodes" in run("nncc", tmp_path / "model.onnx", "-backend=CPU", "-dump-ir").stdout


def test_a_threshold_between_two_floats_is_compared_exactly(tmp_path):
    tree = comb(1)
    del tree["nodes_values"]
    tree["nodes_values_as_tensor"] = tensor([0.1, 0, 0], np.float64)  # float32(0.1) is larger
    net = MlNet()
    x = net.feed(np.array([[0.1], [np.nextafter(np.float32(0.1), np.float32(0))]], np.float32))
    expected = np.array([[1], [0]], np.float32)
    write_case(tmp_path, net.model(net.ml("TreeEnsembleRegressor", x, **tree)), net.feeds.values(), [expected])
    check_cases(tmp_path, backends=["CPU"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [2, 0, 2, 0, 0]}, "a tree has a cycle"),
        ({"nodes_falsenodeids": [2, 0, 9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "two nodes with the number 3"),
        ({"nodes_featureids": [0, 0, 2, 0, 0]}, "reads feature 2, but the input has 2"),
        ({"nodes_values": [0.0]}, "nodes_values has 1 entries where 5 are needed"),
        ({"nodes_modes": ["BRANCH_ODD"] * 5}, "'BRANCH_ODD' is not a mode"),
        ({"target_ids": [0, 0, 1]}, "the target or class of a leaf"),
        ({"base_values": [1.0, 2.0]}, "base_values has 2 entries"),
    ],
)
def test_a_broken_tree_is_refused(tmp_path, change, message):
    net = MlNet()
    onnx.save(net.model(net.ml("TreeEnsembleRegressor", net.input(3, 2), **comb(2) | change)), tmp_path / "m.onnx")
    assert message in run("nncc", tmp_path / "m.onnx", "-dump-graph", status=1).stderr
