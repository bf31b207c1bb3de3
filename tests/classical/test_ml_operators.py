"""Linear models, support vector machines, preprocessing and labels, against onnxruntime."""

import csv

import numpy as np
import onnx
import pytest
from ml_models import MlNet, tensor
from onnx import TensorProto
from support import check_cases, reference, run, write_case

CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


@case
def linear_models(net):
    x = net.input(9, 4)
    three = {"coefficients": net.floats(12), "intercepts": net.floats(3)}
    one = {"coefficients": net.floats(4), "intercepts": net.floats(1)}
    return [
        net.ml("LinearRegressor", x, targets=3, **three),
        net.ml("LinearRegressor", x, coefficients=net.floats(4)),
        *net.ml("LinearClassifier", x, outputs=2, classlabels_ints=[10, 20, 5], post_transform="SOFTMAX", **three),
        *net.ml("LinearClassifier", net.input(4), outputs=2, classlabels_ints=[0, 1, 2], multi_class=1, **three),
        *net.ml("LinearClassifier", x, outputs=2, classlabels_ints=[-1, 1], **one),
    ]


@case
def support_vector_regressors(net):
    x = net.input(9, 3)
    common = {"n_supports": 5, "support_vectors": net.floats(15), "coefficients": net.floats(5), "rho": [0.3]}
    common["kernel_params"] = [0.4, 0.5, 3.0]
    return [
        *(net.ml("SVMRegressor", x, kernel_type=kind, **common) for kind in ("LINEAR", "POLY", "RBF", "SIGMOID")),
        net.ml("SVMRegressor", x, kernel_type="RBF", one_class=1, **common),
        net.ml("SVMRegressor", x, coefficients=net.floats(3), rho=[0.3], kernel_params=[0.0, 0.0, 0.0]),
    ]


@case
def radial_kernel_of_unscaled_features(net):
    vectors = (net.rng.standard_normal((6, 3)) * 3000).astype(np.float32)
    x = net.feed(vectors + net.rng.standard_normal((6, 3)).astype(np.float32))
    machine = {"n_supports": 6, "support_vectors": vectors.ravel().tolist(), "coefficients": net.floats(6)}
    return [net.ml("SVMRegressor", x, kernel_type="RBF", kernel_params=[0.3, 0.0, 0.0], rho=[0.1], **machine)]


@case
def support_vector_classifiers(net):
    x, outputs = net.input(15, 3), []
    for counts in ([3, 2], [2, 1, 3, 2]):
        pairs = len(counts) * (len(counts) - 1) // 2
        machine = {
            "classlabels_ints": [3 * i + 1 for i in range(len(counts))],
            "vectors_per_class": counts,
            "support_vectors": net.floats(3 * sum(counts)),
            "coefficients": net.floats((len(counts) - 1) * sum(counts)),
            "rho": [0.1 * value for value in net.floats(pairs)],
            "kernel_type": "RBF",
            "kernel_params": [0.3, 0.0, 3.0],
        }
        outputs += net.ml("SVMClassifier", x, outputs=2, **machine)
        outputs += net.ml("SVMClassifier", x, outputs=2, prob_a=net.floats(pairs), prob_b=net.floats(pairs), **machine)
    linear = {"coefficients": net.floats(9), "rho": [0.2], "kernel_params": [0.0, 0.0, 0.0]}
    return outputs + net.ml("SVMClassifier", x, outputs=2, classlabels_ints=[4, 5, 6], **linear)


@case
def scaling(net):
    x = net.feed(np.array([[1, -2, 3], [0, 0, 0], [-4, -1, -0.5]], np.float32))
    integers = net.feed(np.array([[1, -2, 3], [0, 5, 0]]))
    return [
        *(net.ml("Normalizer", x, norm=norm) for norm in ("MAX", "L1", "L2")),
        net.ml("Normalizer", integers, norm="L1"),
        net.ml("Scaler", x, offset=net.floats(3), scale=net.floats(3)),
        net.ml("Scaler", integers, offset=[1.5], scale=[2.0]),
        net.ml("Binarizer", x, threshold=1.0),
    ]


@case
def filling_and_picking(net):
    x = net.feed(np.array([[1, np.nan, 3], [np.nan, 0, 2]], np.float32))
    filled = net.ml("Imputer", x, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan)
    integers = net.feed(np.array([[1, -1, 3], [-1, 5, 0]]))
    return [
        filled,
        net.ml("Imputer", x, imputed_value_floats=[7.0]),
        net.ml("Imputer", integers, imputed_value_int64s=[2**40, 8, 9], replaced_value_int64=-1),
        net.ml("ArrayFeatureExtractor", x, net.constant([[2], [0]], np.int64)),
        net.ml("ArrayFeatureExtractor", net.input(5), net.feed(np.array([4, 4, 1]))),
        net.ml("FeatureVectorizer", filled, net.Neg(filled), inputdimensions=[2, 4]),
    ]


@case
def encoding(net):
    net.ml_opset = 4
    keys = net.rng.permutation(40)[:13].tolist()
    integers = net.feed(np.arange(-1, 41).reshape(6, 7))
    floats = net.feed(np.array([0.5, np.nan, 2, -0.0, 7], np.float32))
    tensors = {"keys_tensor": tensor(keys, np.int64), "values_tensor": tensor(net.floats(13), np.float64)}
    return [
        net.ml("OneHotEncoder", integers, cats_int64s=keys),
        net.ml("OneHotEncoder", net.feed(np.array([2.5, 1], np.float32)), cats_int64s=[1, 2], zeros=0),
        net.ml("LabelEncoder", integers, keys_int64s=keys, values_floats=net.floats(13), default_float=9.0),
        net.ml("LabelEncoder", integers, default_tensor=tensor([4], np.float64), **tensors),
        net.ml("LabelEncoder", floats, keys_floats=[2.0, np.nan, 0.0, 0.5], values_int64s=[1, 2, 3, 4]),
    ]


@pytest.mark.parametrize("name", CASES)
def test_results(tmp_path, name):
    net = MlNet()
    net.save(tmp_path, *CASES[name](net))
    check_cases(tmp_path, "-verify", backends=["CPU", "Interpreter"])


@pytest.mark.parametrize("name", CASES)
def test_results_for_any_number_of_rows(tmp_path, name):
    net = MlNet()
    net.save_varying(tmp_path, *CASES[name](net))
    check_cases(tmp_path, "-verify", backends=["CPU"])


def test_an_unknown_category_fails_the_run_if_the_model_says_so(tmp_path):
    net = MlNet()
    onnx.save(net.model(net.ml("OneHotEncoder", net.feed([3]), cats_int64s=[1, 2], zeros=0)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", [3])
    assert "out of range" in run("nncc-run", tmp_path / "m.onnx", "-input", tmp_path / "x.npy", status=1).stderr


NAMES = ["oak", 'a "*/ ??/ b\\', "größe"]


def named_classifier(net):
    weights = {"coefficients": net.floats(12), "intercepts": net.floats(3)}
    return net.ml("LinearClassifier", net.input(8, 4), outputs=2, classlabels_strings=NAMES, **weights)


def test_strings_become_indices_and_maps_become_scores(tmp_path):
    net = MlNet()
    label, scores = named_classifier(net)
    picked = net.ml("ArrayFeatureExtractor", net.constant(NAMES, object), net.ArgMin(scores, axis=1))
    outputs = [
        net.Cast(net.Identity(label), to=TensorProto.STRING, name="label"),
        net.Reshape(picked, net.constant([-1])),
        net.ml(
            "LabelEncoder", net.feed([5, 9, 6]), keys_int64s=[6, 5], values_strings=NAMES[:2], default_string="größe"
        ),
        net.ml("ZipMap", scores, classlabels_strings=NAMES, name="scores"),
    ]
    model = net.model(*outputs)
    *strings, maps = reference(model, net.feeds)
    expected = [np.array([NAMES.index(name) for name in each]) for each in strings]
    expected.append(np.array([[row[name] for name in NAMES] for row in maps], np.float32))
    path = write_case(tmp_path, model, net.feeds.values(), expected)
    check_cases(tmp_path, backends=["CPU"])

    run("nncc", path, "-emit-c", "-name=net", "-o", tmp_path / "net.c")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "net.h"\n'
        "static const char *const labels[] = NET_LABEL_0_LABELS, *const keys[] = NET_SCORES_0_LABELS;\n"
        "int main(void) { for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) puts(labels[i]), puts(keys[i]); }\n"
    )
    np.save(tmp_path / "x.npy", net.feeds["x0"])
    shown = ["nncc-run", path, "-input", f"x0={tmp_path}/x.npy", "-input-value=x1=5,9,6"]
    assert "[" + " ".join([NAMES[1], NAMES[2], NAMES[0]]) + "]" in run(*shown, encoding="utf-8").stdout.replace(
        "\\\\", "\\"
    )
    best = csv.DictReader(run(*shown, "-top=1", "-format=csv", encoding="utf-8").stdout.splitlines())
    assert [row["label"] for row in best] == list(strings[0])

    run("cc", "-std=c99", "-Wall", "-Werror", tmp_path / "main.c", "-o", tmp_path / "main")
    assert run(tmp_path / "main", encoding="utf-8").stdout.splitlines() == [name for name in NAMES for _ in range(2)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda net: net.Cast(named_classifier(net)[0], to=TensorProto.INT64), "cannot compute on strings"),
        (lambda net: net.Equal(named_classifier(net)[0], net.constant("oak", object)), "cannot compute on strings"),
        (lambda net: net.ml("LinearRegressor", net.input(2, 4), coefficients=[1.0] * 5), "coefficients has 5 values"),
        (lambda net: net.ml("Scaler", net.input(2, 4), offset=[1.0] * 3, scale=[1.0]), "3 values for 4 features"),
        (lambda net: net.ml("ZipMap", net.input(2, 4), classlabels_int64s=[1, 2]), "2 labels for 4 scores"),
        (lambda net: net.ml("SVMClassifier", net.input(2, 4), coefficients=[1.0]), "either classlabels_ints or"),
        (lambda net: net.ml("DictVectorizer", net.input(2)), "its input is a map"),
    ],
)
def test_refusals_name_their_cause(tmp_path, build, message):
    net = MlNet()
    onnx.save(net.model(build(net)), tmp_path / "m.onnx")
    assert message in run("nncc", tmp_path / "m.onnx", "-dump-graph", status=1).stderr
