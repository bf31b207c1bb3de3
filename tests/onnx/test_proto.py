"""Our onnx.proto declares each field as the onnx package does."""

import onnx
from google.protobuf import descriptor_pb2
from support import ROOT, run

Field = descriptor_pb2.FieldDescriptorProto
# On the wire, a string or a message is bytes, and an enum is an int32.
WIRE_TYPES = {
    Field.TYPE_STRING: Field.TYPE_BYTES,
    Field.TYPE_MESSAGE: Field.TYPE_BYTES,
    Field.TYPE_ENUM: Field.TYPE_INT32,
}


def fields(messages, prefix=""):
    for message in messages:
        yield from ((f"{prefix}{message.name}.{field.name}", field) for field in message.field)
        yield from fields(message.nested_type, f"{prefix}{message.name}.")


def test_fields_match_the_onnx_package(tmp_path):
    run("protoc-c", f"--descriptor_set_out={tmp_path / 'ours'}", "onnx.proto", cwd=ROOT / "frontend/onnx")
    ours = dict(
        fields(descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "ours").read_bytes()).file[0].message_type)
    )
    official = descriptor_pb2.FileDescriptorProto.FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    theirs = dict(fields(official.message_type))
    assert "TensorProto.raw_data" in ours
    for name, field in ours.items():
        assert (field.number, field.label) == (theirs[name].number, theirs[name].label), name
        assert field.type in (theirs[name].type, WIRE_TYPES.get(theirs[name].type)), name
        assert field.type_name in ("", theirs[name].type_name), name
