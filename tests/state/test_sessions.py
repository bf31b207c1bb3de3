"""A state as its callers see it, from C and from Python."""

import copy
import pickle
import sys

import numpy as np
import onnx
import pytest
from deploy.common import EXAMPLES, STRICT, build_and_run
from streams import CACHES, OpenNet, decoder, fed_back, genai_attention, prompts
from support import BUILD, ROOT, run

sys.path.insert(0, str(ROOT / "tools/python"))
import nncc


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch):
    monkeypatch.setenv("NNCC", str(BUILD / "bin/nncc"))


def assert_goes_on(session, model, before, after):
    expected = list(fed_back(model, before + after, batch=len(after[0]["ids"])))[len(before) :]
    for feeds, (logits,) in zip(after, expected, strict=True):
        np.testing.assert_allclose(session(**feeds), logits, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("options", [[], ["-mcpu=x86-64,x86-64-v3", "-io=workspace"]])
def test_sessions_of_a_decoder(options):
    proto = decoder(genai_attention, layers=1)
    model = nncc.compile(
        proto, dims={"batch": (1, 2), "new": (1, 8), "past": (0, 9)}, state={"present.*": "past.*"}, options=options
    )
    assert [x.name for x in model.inputs + model.outputs] == ["ids", "mask", "logits"]
    start, other_end = prompts((5, 1, 2)), prompts((1, 3), past=5)
    with pytest.raises(TypeError, match=r"model\.session"):
        model(**start[0])

    session = model.session()
    assert_goes_on(session, proto, [], start[:1])
    for twin in (copy.copy(session), pickle.loads(pickle.dumps(session))):
        assert_goes_on(twin, proto, start[:1], other_end)
    assert_goes_on(session, proto, start[:1], start[1:])
    assert session.length == 8
    with pytest.raises(nncc.SizeError):
        session.truncate(9)
    session.truncate(5)

    too_many_keys = other_end[0] | {"mask": 2 * other_end[0]["mask"]}
    for refused in (start[0], too_many_keys, prompts((1,), batch=2, past=5)[0]):
        with pytest.raises(nncc.SizeError):
            session(**refused)
    assert_goes_on(session, proto, start[:1], other_end + prompts((2,), past=9))
    with pytest.raises(nncc.SizeError, match="of length 11, is full"):
        session(**prompts((1,), past=11)[0])

    session.reset()
    assert_goes_on(session, proto, [], prompts((3, 1), batch=2))


def test_a_run_that_the_data_refuses_leaves_the_state():
    """The scatter could be done in place, but the length of the range is checked only after it."""
    net = OpenNet()
    count = net.declare("count", 1)
    counts = net.give("present", net.ScatterND(net.declare("past", 3), net.constant([[1]]), count, reduction="none"))
    end = net.Cast(net.ReduceSum(counts, keepdims=0), to=onnx.TensorProto.INT64)
    net.give("y", net.Range(net.constant(0), end, net.constant(1)))
    session = nncc.compile(net.finish(), max_size=5, state={"present": "past"}).session()
    assert session([4.0]).tolist() == [0, 1, 2, 3]
    before = pickle.dumps(session)
    with pytest.raises(nncc.SizeError):
        session([9.0])
    assert pickle.dumps(session) == before
    with pytest.raises(TypeError, match="no state that grows"):
        session.truncate(0)


CLIENT = """
#include <stdio.h>
#include <string.h>
#include "net.h"

static _Alignas(64) unsigned char workspace[NET_WORKSPACE_SIZE], state[NET_STATE_SIZE], twin[NET_STATE_SIZE];

static void step(void *on, int64_t count, float first)
{
    net_sizes sizes = {count};
    float x[] = {first, first + 1, first + 2}, sum = 0;
    int status = net_run(&sizes, x, &sum, on, workspace);
    printf("%d:%g:%d ", status, sum, (int)net_state_length(on));
}

int main(void)
{
    memset(state, 0xff, sizeof state);
    net_reset(state);
    step(state, 3, 1);
    memcpy(twin, state, sizeof state);
    step(state, 2, 10);
    step(twin, 1, 100);
    memcpy(twin, state, sizeof state);
    step(state, 1, 7);
    printf("%d ", memcmp(twin, state, sizeof state));
    printf("%d %d ", net_truncate(state, 6), net_truncate(state, -1));
    printf("%d ", net_model.truncate(state, 2));
    step(state, 1, 50);
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, (const void *[]){state}, (void *[]){twin}, workspace};
    static _Alignas(64) unsigned char for_test[NET_SELF_TEST_WORKSPACE_SIZE];
    printf("%d ", net_self_test(memset(for_test, 0xff, sizeof for_test)));
    printf("%d %d", net_model.run(&call), net_model.state_size == sizeof state && NET_STATE_LENGTH_MAX == 4);
}
"""


@pytest.mark.parametrize(("flag", "file"), [("-emit-obj", "net.o"), ("-emit-c", "net.c")])
def test_the_functions_of_the_header(tmp_path, flag, file):
    net = OpenNet()
    x = net.declare("x", "count")
    joined = net.give("present.all", net.Concat(net.declare("past.all", "past"), x, axis=0))
    net.give("sum", net.ReduceSum(joined))
    onnx.save(net.finish(), tmp_path / "net.onnx")
    run("nncc", "net.onnx", CACHES, "-dim=count=1..3", "-dim=past=0..4", "-self-test", flag, cwd=tmp_path)
    assert build_and_run(tmp_path, CLIENT, file) == "0:6:3 0:27:5 0:106:4 4:0:5 0 4 4 0 0:53:3 0 2 1"


def test_the_decoding_loop_of_the_example(tmp_path):
    model = decoder(genai_attention, layers=1)
    onnx.save(model, tmp_path / "chat.onnx")
    shapes = ("-input-shape=ids=1,sequence_length", "-input-shape=mask=1,total_sequence_length", "-dim=batch=1")
    ranges = ("-dim=sequence_length=1..4", "-dim=total_sequence_length=1..12", "-dim=past=0..11")
    run("nncc", "chat.onnx", "-emit-obj", CACHES, *shapes, *ranges, "-output-slice=logits=1:-1", cwd=tmp_path)
    run("gcc", *STRICT, "-I.", EXAMPLES / "chat/generate.c", "chat.o", "-lm", "-o", "generate", cwd=tmp_path)
    tokens = [3, 1, 4, 1, 5, 9]
    result = run(tmp_path / "generate", 20, *tokens, status=1)
    while len(tokens) <= 12:
        feeds = {"ids": np.array([tokens]), "mask": np.ones((1, len(tokens)), np.int64)}
        tokens.append(int(next(fed_back(model, [feeds], batch=1))[0][0, -1].argmax()))
    assert (result.stdout.split(), result.stderr) == ([str(token) for token in tokens[6:]], "the context is full\n")
