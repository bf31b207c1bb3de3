"""The files that nncc-run reads, and what it prints and writes."""

import csv
import io
import json

import numpy as np
import onnx
import pytest
from lite import Lite
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageOps
from support import Net, run

VALUES = np.float32([[1.5, -2, 30], [0.25, 5, -6]])


def identity(folder, shape, dtype="float32"):
    elem = dtype if isinstance(dtype, int) else helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = helper.make_tensor_value_info("x", elem, shape), helper.make_empty_tensor_value_info("y")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), folder / "identity.onnx")
    return folder / "identity.onnx"


def loaded(model, source, *flags):
    """What a model that changes nothing is given."""
    run("nncc-run", model, "-input", source, "-output-dir", model.parent / "out", *flags)
    return np.load(next((model.parent / "out").iterdir()))


def refusal(model, source, *flags):
    return run("nncc-run", model, "-input", source, *flags, status=1).stderr


def written(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [
        ("<f4", "F", 1),
        (">f4", "C", 2),
        (">f8", "F", 3),
        (">i8", "F", 1),
        (">f2", "C", 1),
        ("u1", "F", 2),
        ("?", "C", 3),
    ],
)
def test_npy_in_any_order_and_version(tmp_path, dtype, order, version):
    value = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, value, (version, 0))
    native = value.dtype.newbyteorder("=")
    assert_same(loaded(identity(tmp_path, value.shape, native), tmp_path / "x.npy"), value.astype(native))


def test_pb_raw_and_types_that_numpy_lacks(tmp_path):
    model = identity(tmp_path, ["n", 3])
    proto = numpy_helper.from_array(VALUES).SerializeToString()
    assert_same(loaded(model, written(tmp_path / "x.pb", proto)), VALUES)
    assert_same(loaded(model, f"x={written(tmp_path / 'a=b.bin', VALUES.tobytes())}"), VALUES)
    np.save(tmp_path / "x.npy", VALUES)
    assert_same(loaded(identity(tmp_path, [2, 3], TensorProto.BFLOAT16), tmp_path / "x.npy"), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1.5,-2,30\r\n\r\n0.25,5,-6,\r\n",
        "sep=;\na;b;c\n1,5;-2;30\n0,25;5;-6\n;;\n",
        '"1.5" "-2" "3e1"\r.25\t+5\t\u22126',
        "# saved by numpy 2\n[[ 1.5  -2.  30. ]\n [0.25 5. -6.]]  # done",
        "1.5\t-2\t30\r\n0.25\t5\t-6\r\n".encode("utf-16"),
        b"\xfe\xff" + "\U0001f600\n1.5 -2 30 0.25 5 -6".encode("utf-16-be"),
        b"Gr\xf6\xdfe\n" + "1.5 \u22122 30 0.25 5 -6".encode(),
        "\ud800\n1.5 -2 30 0.25 5 -6".encode("utf-16", "surrogatepass") + b"\n",
        "0,1,2\n1.5,-2,30\n0.25,5,-6",
        "1.5\t\t-2\t30\n0.25\t5\t\t-6",
        "1.5\n-2\n30\n0.25\n5\n-6",
        "Gr\u00f6\u00dfe\n1.5\u00a0-2 30 0.25 5 -6".encode("latin-1"),
    ],
)
def test_numbers_as_people_save_them(tmp_path, text):
    assert_same(loaded(identity(tmp_path, [2, 3]), written(tmp_path / "x.csv", text)), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\n0,1.5,-2,30\n1,0.25,5,-6\n",
        ",0,1,2\n7,1.5,-2,30\n9,0.25,5,-6\n",
        '"","a","b","c"\n"Smith, J",1.5,-2,30\n"2024-01-02 10:00",0.25,5,-6\n',
        "\ta\tb\tc\nfirst row\t1,5\t-2\t30\nsecond row\t0,25\t5\t-6\n",
        ",a,b,c\n,1.5,-2,30\n,0.25,5,-6\n",
        "[[1.5, -2,\n  30], [0.25, 5, -6]]",
    ],
)
def test_a_table_gives_its_rows_without_an_index(tmp_path, text):
    assert_same(loaded(identity(tmp_path, ["n", 3]), written(tmp_path / "x.csv", text)), VALUES)


@pytest.mark.parametrize(
    ("shape", "text", "message"),
    [
        (["n", 2], "a,b,target\n5,2,1\n3,4,0", "2 rows of 3 columns"),
        ([3, 2], "5,2,1\n3,4,0", "swap its rows and columns"),
        (["n", 2], "5,2,setosa\n3,4,setosa", "such as an index or a target"),
        (["n", 1], "5,2\n3,4", "such as an index or a target"),
        (["n", 2], "a,b,c,d\n5,2,3,4", "1 row of 4 columns"),
        (["n", 2], "[[5,2,1],[3,4,0]]", "2 rows of 3 columns"),
        (["n"], "0,1.5\n1,2.5\n2,3.5", "such as an index"),
        (["n", 2], "0,1\n5,2\n3,4", "may be a header"),
        (["n", 2], "2019,2020\n5.5,2.5", "may be a header"),
        (["n", 2], "5,\n3,4\n6,", "line 1 has an empty field"),
        (["n", 2], "5,2,\n,3,4", "line 2 has an empty field"),
        (["n", 3], "5,2,\n3,4,\n6,7,", "line 1 has an empty field"),
        (["n", 3], "5\t\t2\n3\t\t4\n6\t\t7", "line 1 has an empty field"),
        (["n"], 'a\n5\n""\n6', "line 3 has an empty field"),
        ([2, 3], "5,2\n3,4,5,6", "line 2 has a row of 4 numbers, but line 1 has one of 2"),
        (["n", 3], '"1,200.5",2\n"1,300.5",4', "'1,200.5' on line 1 has a decimal comma or a thousands separator"),
    ],
)
def test_a_table_that_would_shift_its_numbers_is_explained(tmp_path, shape, text, message):
    assert message in refusal(identity(tmp_path, shape), written(tmp_path / "x.csv", text))


@pytest.mark.parametrize(("shape", "width"), [([1, 100], 7), ([1, "n"], 7), ([10, 10], 16), (["n", 5, 2], 10)])
def test_a_list_may_be_wrapped_into_lines(tmp_path, shape, width):
    lines = [", ".join(map(str, range(100)[start : start + width])) for start in range(0, 100, width)]
    actual = loaded(identity(tmp_path, shape), written(tmp_path / "x.txt", ",\n".join(lines)))
    assert actual.ravel().tolist() == list(range(100))


@pytest.mark.parametrize(
    ("dtype", "text", "values"),
    [
        ("int64", "9007199254740993,-9223372036854775808", [2**53 + 1, -(2**63)]),
        ("uint64", "18446744073709551615,1e3", [2**64 - 1, 1000]),
        ("bool", "True,0", [True, False]),
        ("float32", "nan,-inf", [np.nan, -np.inf]),
        ("float16", "0.1", [0.1, 0.1]),
    ],
)
def test_numbers_on_the_command_line_are_exact(tmp_path, dtype, text, values):
    assert_same(loaded(identity(tmp_path, [2], dtype), text), np.array(values, dtype))


def npy(value):
    np.save(file := io.BytesIO(), value)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_numpys_default_types_are_narrowed(tmp_path):
    path = written(tmp_path / "x.npy", npy(np.array([0.1, -np.inf])))
    assert_same(loaded(identity(tmp_path, [2]), path), np.float32([0.1, -np.inf]))
    written(path, npy(np.array([200, 7])))
    assert_same(loaded(identity(tmp_path, [2], "int32"), path), np.int32([200, 7]))
    assert "element 0 is 200, which is not a value of int8" in refusal(identity(tmp_path, [2], "int8"), path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_each_input_its_array(tmp_path, save):
    model, path = identity(tmp_path, ["n", 3]), tmp_path / "x.npz"
    assert_same(loaded(model, written(path, npz(save, only=VALUES))), VALUES)
    assert_same(loaded(model, written(path, npz(save, a=VALUES * 3, x=VALUES))), VALUES)
    net = Net()
    onnx.save(net.model(net.Sub(net.input(2, 3, name="x"), net.input(2, 3, name="a"))), model)
    (tmp_path / "out/y.npy").unlink()
    assert_same(loaded(model, path), VALUES * -2)
    assert_same(loaded(model, path, "-input=a=1"), VALUES - 1)
    assert "input 'a', of type float32[2, 3], is not given" in refusal(model, written(path, npz(save, x=VALUES)))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("x.npy", npy(VALUES.T), "holds float32[3, 2], but the model takes float32[2, 3]"),
        ("x.npy", npy(VALUES.astype("u1")), "holds uint8[2, 3], but the model takes float32[2, 3]"),
        ("x.npy", npy(VALUES.astype("f8") * 2.0**125), "element 2 is 1.276"),
        ("x.npz", npz(a=VALUES, b=VALUES), "holds the arrays 'a', 'b'"),
        ("x.npz", npz(), "holds no .npy array"),
        ("x.npz", npz(x=VALUES)[:-30], "not a valid .npz"),
        ("x.npz", npz(x=VALUES).replace(VALUES.tobytes(), bytes(24)), "'x.npy' is damaged"),
        ("x.npy", npy(VALUES)[:-1], "23 bytes of data"),
        ("x.npy", npy(VALUES)[:40], "cut short"),
        ("x.npy", npy(VALUES).replace(b"(2,", b"(x,"), "damaged"),
        ("x.npy", npy(VALUES).replace(b"Y\x01", b"Y\x04"), "version 4"),
        ("x.npy", npy(VALUES.astype("c8")), "dtype '<c8'"),
        ("x.npy", "1 2 3 4 5 6 7 8 9", "not a .npy file"),
        ("x.bin", bytes(25), "25 bytes, but the model takes float32[2, 3], which is 24"),
        ("x.txt", "1 2 3 4 5", "5 numbers, but the model takes float32[2, 3], which is 6"),
        ("x.txt", "1 2 3\n4 five 6", "'five' on line 2"),
        ("x.txt", "1,2,3\n4,,5,6", "line 2 has an empty field"),
        ("x.txt", "1,2,3\n4,5,(6)", "'(6)' on line 2"),
        ("x.txt", "1,2,3\n4,5,#DIV/0!", "'#DIV/0!' on line 2"),
        ("x.txt", "", "no number"),
        ("x.gif", b"GIF89a\0\0", "PNG or JPEG"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_wrong_file_is_explained(tmp_path, name, data, message):
    assert message in refusal(identity(tmp_path, [2, 3]), written(tmp_path / name, data))


@pytest.mark.parametrize(("dtype", "text"), [("int8", "128"), ("uint8", "-1"), ("int32", "1.5"), ("bool", "2")])
def test_a_number_must_fit_its_type(tmp_path, dtype, text):
    assert f"not a value of {dtype}" in refusal(identity(tmp_path, [], dtype), f"x={text}")


def test_what_is_ambiguous_is_refused(tmp_path):
    assert "decimal commas" in refusal(identity(tmp_path, ["n"]), "1,5;2,5")
    assert "-dim" in refusal(identity(tmp_path, ["n", "m"]), "1,2,3,4")
    assert loaded(identity(tmp_path, ["n", "m"]), "1,2,3,4", "-dim", "m=2").tolist() == [[1, 2], [3, 4]]
    assert loaded(identity(tmp_path, [2, 2]), "1,2;3,4").tolist() == [[1, 2], [3, 4]]


def test_inputs_are_matched_by_name_and_may_decide_shapes(tmp_path):
    net = Net()
    model = net.model(net.Reshape(net.input(2, 3, name="a=b"), net.feed([3, 2], "shape"), name="../up"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(model, path := tmp_path / "m.onnx")
    np.save(x := tmp_path / "x.npy", VALUES)
    assert_same(loaded(path, f"a=b={x}", "-input", "shape=6,1"), VALUES.reshape(6, 1))
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["_._up_0.npy"]
    assert "needs a NAME=" in refusal(path, x)
    assert "its inputs are 'a=b', 'shape'" in refusal(path, f"c={x}")
    assert "twice" in refusal(path, "shape=1,6", "-input", "shape=6,1")
    assert "add -input x=FILE" in run("nncc-run", identity(tmp_path, [1]), status=1).stderr
    assert "absent.npy" in refusal(identity(tmp_path, [1]), "absent.npy")


def test_outputs_are_summarised(tmp_path):
    model = identity(tmp_path, [2, 2])
    text = run("nncc-run", model, "-input", "1,-4,inf,6").stdout
    assert text == "y: float32[2, 2], min -4, max 6, mean 1, 1 not finite\n  [1 -4 inf 6]\n"
    (row,) = csv.DictReader(io.StringIO(run("nncc-run", model, "-input", "1,-4,3,6", "-format=csv").stdout))
    assert (row["shape"], row["min"], row["mean"]) == ("2x2", "-4", "1.5")


def top(model, source, *flags):
    return json.loads(run("nncc-run", model, "-input", source, "-format=json", *flags).stdout)


def test_top_ranks_each_row(tmp_path):
    rows = top(identity(tmp_path, [2, 3, 1]), "0.2,0.1,0.7,1,3,3", "-top=2")
    assert [(row["row"], row["class"]) for row in rows] == [(0, 2), (0, 0), (1, 1), (1, 2)]
    assert [row["probability"] for row in rows] == pytest.approx([0.7, 0.2] + [1 / (2 + np.exp(-2))] * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "best"),
    [
        ("\ufeffcat\r\n\r\ndog\r\ntench, Tinca tinca\r\n\r\n", "tench, Tinca tinca"),
        ("cat, dog, sea lion", "sea lion"),
        ("cat;dog;sea lion, eared;\n", "sea lion, eared"),
        ("cat dog fox", "fox"),
        ('"cat","dog","a, b"', "a, b"),
        ('[\n"cat",\n"dog",\n"f\\u00f6x"\n]', "f\u00f6x"),
        ('{"2": "crane, bird", "0": "cat", "1": "dog"}', "crane, bird"),
        ('{"layers": 2, "id2label": {"0": "cat", "1": "dog", "2": "fox"}}', "fox"),
        ('{"fox": 2, "dog": 1, "cat": 0}', "fox"),
        ('{"0": ["n1", "cat"], "1": ["n2", "dog"], "2": ["n3", "fox"]}', "fox"),
        ("name,id\nfox,2\ncat,0\ndog,1", "fox"),
        ("2.0,fox\n0.0,cat\n1.0,dog", "fox"),
        ("background\ncat\ndog\nfox", "fox"),
        ('sep=;\n"id";"name"\n"2";"fox"\n"0";"cat"\n"1";"dog"', "fox"),
        ("{0: 'cat',\n 1: 'dog',\n 2: 'fox, red'}", "fox, red"),
        ("id,name\n0,cat\n1,dog\n2,fox", "fox"),
        ("cat\ndog\nf\u00f6x".encode("utf-16"), "f\u00f6x"),
    ],
)
def test_labels_as_people_save_them(tmp_path, text, best):
    rows = top(identity(tmp_path, [1, 3]), "2,1,3", f"-labels={written(tmp_path / 'labels.txt', text)}")
    assert [row["label"] for row in rows] == [best, "cat", "dog"]


def test_labels_must_be_as_many_as_the_classes(tmp_path):
    flag = f"-labels={written(tmp_path / 'labels.txt', 'ant bee cat dog')}"
    assert "4 labels, but the model has 3 classes" in refusal(identity(tmp_path, [1, 3]), "0", flag)
    written(tmp_path / "labels.txt", '{"0": "cat",\n"1": "dog", "2": "fox",}\n')
    assert "not valid JSON, near line 2" in refusal(identity(tmp_path, [1, 3]), "0", flag)
    written(tmp_path / "labels.txt", '{"0": "cat", "1": "dog", "5": "fox"}')
    assert "one label for each of 0, 1, 2" in refusal(identity(tmp_path, [1, 3]), "0", flag)


def picture(path, height=37, width=53, mode="RGB", **options):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(path, **options)
    return path


def pixels(image, mode="RGB"):
    return np.asarray(image.convert(mode), np.float32)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *[("x.png", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("x.jpg", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("x.jpg", "RGB", {"progressive": True}),
    ],
)
def test_pictures_decode_as_in_pillow(tmp_path, name, mode, options):
    path = picture(tmp_path / name, mode=mode, **options)
    actual = loaded(identity(tmp_path, ["n", "h", "w", 3], "uint8"), path)
    np.testing.assert_allclose(actual[0], pixels(Image.open(path)), atol=name == "x.jpg")


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("name", ["x.jpg", "x.png"])
def test_a_photograph_is_turned_upright(tmp_path, name, orientation):
    (exif := Image.Exif())[0x112] = orientation
    path = picture(tmp_path / name, exif=exif)
    actual = loaded(identity(tmp_path, ["h", "w", 3], "uint8"), path)
    np.testing.assert_allclose(actual, pixels(ImageOps.exif_transpose(Image.open(path))), atol=1)


def test_a_png_may_give_its_orientation_last(tmp_path):
    (exif := Image.Exif())[0x112] = 6
    data = picture(tmp_path / "x.png", exif=exif).read_bytes()
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    path = written(tmp_path / "late.png", data[:start] + data[end:-12] + data[start:end] + data[-12:])
    expected = np.rot90(pixels(Image.open(tmp_path / "x.png")), -1)
    np.testing.assert_array_equal(loaded(identity(tmp_path, ["h", "w", 3], "uint8"), path), expected)


def test_a_png_keeps_its_16_bits(tmp_path):
    depths = np.uint16([[1000, 200], [40000, 4]])
    Image.fromarray(depths).save(path := tmp_path / "x.png")
    assert_same(loaded(identity(tmp_path, [2, 2], "uint16"), path), depths)
    assert_same(loaded(identity(tmp_path, [2, 2]), path), np.float32(depths / 65535))
    assert_same(loaded(identity(tmp_path, [2, 2]), path, "-white=65535"), np.float32(depths))
    assert_same(loaded(identity(tmp_path, [2, 2], "uint8"), path), np.uint8([[4, 1], [156, 0]]))
    assert loaded(identity(tmp_path, [1, 1, 1, 1], "int32"), path).item() == depths.mean()
    assert "40000, which is not a value of int16" in refusal(identity(tmp_path, [2, 2], "int16"), path)


@pytest.mark.parametrize("batch", [1, 2, "n"])
def test_a_folder_of_samples_may_have_classes_and_stray_files(tmp_path, batch):
    for name, level in {"cats/1.png": 102, "cats/2.png": 51, "dogs/old/1.png": 204}.items():
        (path := tmp_path / "s" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), level).save(path)
    (tmp_path / "s/dogs/cycle").symlink_to(tmp_path / "s")
    for name, data in {"README": "Pets", "Thumbs.db": b"\xd0\xcf\0", "cats/labels.txt": "0\n0\n1"}.items():
        written(tmp_path / "s" / name, data)
    model, dump = identity(tmp_path, [batch, 1, 2, 2]), f"-dump-profile={tmp_path}/p.json"
    assert "skipped 3 files" in run("nncc-run", model, "-input", tmp_path / "s", dump).stderr
    profile = json.loads((tmp_path / "p.json").read_text())
    seen = profile["tensors"]["x"]
    assert (profile["samples"], seen["min"], seen["max"]) == pytest.approx((3, 0.2, 0.8))
    written(tmp_path / "s/dogs/2.png", b"\0")
    assert "dogs/2.png" in refusal(model, tmp_path / "s", dump)


@pytest.mark.parametrize(
    ("flags", "size", "corner", "resample"),
    [
        ([], (20, 14), (3, 0), Image.BILINEAR),
        (["-resize=19"], (27, 19), (6, 2), Image.BILINEAR),
        (["-resize=60x70", "-crop=14", "-filter=bicubic"], (70, 60), (28, 23), Image.BICUBIC),
        (["-crop=none"], (14, 14), (0, 0), Image.BILINEAR),
    ],
)
def test_resize_and_crop_match_pillow(tmp_path, flags, size, corner, resample):
    path = picture(tmp_path / "x.png")
    expected = pixels(Image.open(path).resize(size, resample))[corner[1] :, corner[0] :][:14, :14]
    actual = loaded(identity(tmp_path, [1, 3, 14, 14]), path, *flags)
    np.testing.assert_allclose(actual[0].transpose(1, 2, 0) * 255, expected, atol=1.001)


def test_channels_are_ordered_and_normalised(tmp_path):
    path = picture(tmp_path / "x.png", 3, 3)
    rgb, grey = pixels(Image.open(path)), pixels(Image.open(path), "L")
    for shape, dtype, flags, expected in [
        ([3, 3, 3], "f4", ["-layout=NHWC", "-imagenet"], (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        (
            [3, 3, 3],
            "f4",
            ["-layout=NHWC", "-channel-order=BGR", "-mean=104,117,123"],
            rgb[..., ::-1] - [104, 117, 123],
        ),
        ([3, 3, 3], "f4", ["-mean=0.5", "-std=0.5"], rgb.transpose(2, 0, 1) / 127.5 - 1),
        ([1, 1, 3, 3], "f4", ["-white=16"], grey[None, None] / 255 * 16),
        ([1, 9], "i1", [], grey.reshape(1, 9) - 128),
    ]:
        np.testing.assert_allclose(loaded(identity(tmp_path, shape, dtype), path, *flags), expected, atol=1e-5)


def test_a_picture_that_does_not_fit_is_explained(tmp_path):
    path = picture(tmp_path / "x.png")
    assert "37x53 pixels, but the model takes float32[2, 3, 8, 8]" in refusal(identity(tmp_path, [2, 3, 8, 8]), path)
    model = identity(tmp_path, [1, 3, 8, 8])
    for flag, message in [
        ("-crop=6", "holds float32[1, 3, 6, 6], but the model takes float32[1, 3, 8, 8]"),
        ("-resize=4", "smaller than the crop"),
        ("-resize=big", "N or HxW"),
        ("-mean=1,2", "each of the input's 3 channels"),
        ("-std=0", "cannot be 0"),
    ]:
        assert message in refusal(model, path, flag)
    for kind in ("PNG", "JPEG"):
        whole = picture(tmp_path / f"x.{kind}").read_bytes()
        assert f"not a valid {kind}" in refusal(model, written(tmp_path / "cut", whole[:-200]))


def test_real_numbers_are_quantised_for_a_quantised_input(tmp_path):
    m = Lite("int8")
    x = m.tensor([1, 2, 2, 1], "int8", 0.25, -3)
    m.graph.inputs = m.graph.outputs = [x.number]
    model = m.save(tmp_path)
    np.save(tmp_path / "x.npy", np.float32([0.5, -1, 0.125, 99]).reshape(1, 2, 2, 1))
    Image.fromarray(np.uint8([[0, 255], [51, 128]])).save(tmp_path / "x.png")
    for source, flags, expected in [
        (tmp_path / "x.npy", [], [-1, -7, -3, 127]),
        ("0.5,-1,0.125,99", [], [-1, -7, -3, 127]),
        ("1,2,3,4", [], [1, 2, 3, 4]),
        (tmp_path / "x.png", [], [-128, 127, -77, 0]),
        (tmp_path / "x.png", ["-std=0.2"], [-3, 17, 1, 7]),
    ]:
        assert loaded(model, source, *flags).ravel().tolist() == expected
    assert "[1 1.25 1.5 1.75]" in run("nncc-run", model, "-input", "1,2,3,4").stdout
