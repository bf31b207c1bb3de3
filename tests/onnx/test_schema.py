"""Our subset of the protobuf schema and our table of operators, against those of the onnx package and the manual."""

import csv
import io
import os
import re

import onnx
from support import ROOT, run

WIRE_TYPES = {"string": "bytes", "message": "bytes", "enum": "int32"}
OUTSIDE_ONNX = ("ImageScaler", "SimplifiedLayerNormalization")  # in the default domain, but in no opset
MESSAGES = {"Tensor": onnx.TypeProto.Tensor, "Dimension": onnx.TensorShapeProto.Dimension}


def declared_fields():
    open_messages = []
    for line in (ROOT / "frontend/onnx/onnx.proto").read_text().splitlines():
        if match := re.match(r"\s*message (\w+)", line):
            open_messages.append(match[1])
        elif line.strip() == "}":
            open_messages.pop()
        elif match := re.match(r"\s*(optional|repeated) (\w+) (\w+) = (\d+);", line):
            yield open_messages[-1], *match.groups()


def test_field_numbers_and_types():
    fields = list(declared_fields())
    assert len(fields) > 60
    for message, label, kind, name, number in fields:
        field = (MESSAGES.get(message) or getattr(onnx, message)).DESCRIPTOR.fields_by_name[name]
        theirs = next(
            key[5:].lower() for key in dir(field) if key.startswith("TYPE_") and getattr(field, key) == field.type
        )
        ours = "message" if kind[0].isupper() else kind
        assert (int(number), label == "repeated") == (field.number, field.is_repeated), name
        assert WIRE_TYPES.get(ours, ours) == WIRE_TYPES.get(theirs, theirs), name


def operator_rows():
    rows = csv.DictReader(io.StringIO(run("nncc", "-list-ops", "-format=csv").stdout))
    return [row for row in rows if row["format"] == "onnx"]


def standard_rows():
    return [row for row in operator_rows() if "." not in row["op"] and row["op"] not in OUTSIDE_ONNX]


def classical_rows():
    return [row | {"op": row["op"].split(".")[-1]} for row in operator_rows() if row["op"].startswith("ai.onnx.ml.")]


def test_every_classical_operator_has_one_row():
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == "ai.onnx.ml"]
    assert [row["op"] for row in classical_rows()] == sorted({schema.name for schema in schemas})
    assert max(schema.since_version for schema in schemas) == 5


def test_every_operator_has_one_row_that_reaches_back_to_opset_6():
    rows = standard_rows()
    first = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            first[schema.name] = min(first.get(schema.name, 99), schema.since_version)
    assert [row["op"] for row in rows] == sorted(first)
    for row in rows:
        if row["supported"] == "yes":
            assert int(row["opsets"].split()[0]) <= max(first[row["op"]], 6), row


PAGE = """# ONNX operators

nncc compiles {count} of the {total} operators of ONNX's default domain, each with the meaning that it has at the
model's opset. [Models](models.md) says how well that is tested, and what to do about a refused operator.
Every size may [vary at run time](sizes.md), unless the operator's limits say that it must not.

This page is generated from the table that `nncc -list-ops` prints. To renew it, run
`NNCC_UPDATE_DOCS=1 pytest tests/onnx/test_schema.py`.

## Supported

| Operator | Opsets | Limits |
|---|---|---|
{supported}
## Refused

| Operator | Reason |
|---|---|
{refused}
## ai.onnx.ml

[Classical models](classical-models.md) describes these, in every version up to opset 5. The number of rows may
vary, and that of features must not.

| Operator | Supported | Limits |
|---|---|---|
{classical}
## Other domains

onnxruntime's optimiser and quantisers and the builder of onnxruntime-genai write these. Each compiles to the same code
as the standard operators that it stands for, such as the [QDQ form](int8.md). MatMulNBits and GatherBlockQuantized have
[weights in blocks](blocks.md), and [language models](language-models.md#the-two-forms) has the limits of
GroupQueryAttention. Attention and MultiHeadAttention take no shared buffer for their past, and no packed heads. The two
names without a domain are in the default one, though no current opset has them.

{others}"""


def test_the_page_of_operators_is_current():
    rows = standard_rows()
    names = [row["op"] for row in operator_rows()]
    others = "".join(f"- {name}\n" for name in names if name.startswith("com.") or name in OUTSIDE_ONNX)
    classical = "".join(f"| {row['op']} | {row['supported']} | {row['limit']} |\n" for row in classical_rows())
    supported = [f"| {row['op']} | {row['opsets']} | {row['limit']} |\n" for row in rows if row["supported"] == "yes"]
    refused = [f"| {row['op']} | {row['limit']} |\n" for row in rows if row["supported"] == "no"]
    tables = {"supported": "".join(supported), "refused": "".join(refused), "others": others}
    page = PAGE.format(count=len(supported), total=len(rows), classical=classical, **tables)
    if os.environ.get("NNCC_UPDATE_DOCS"):
        (ROOT / "docs/operators.md").write_text(page)
    assert (ROOT / "docs/operators.md").read_text() == page
