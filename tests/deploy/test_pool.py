"""The thread pool, apart from any model."""

import pytest
from deploy.common import HERE, STRICT
from support import ROOT, run

# The pool starts no more threads than there are processors. This makes any machine seem to have eight.
EIGHT_PROCESSORS = """
#include <sched.h>
int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    (void)pid;
    CPU_ZERO_S(size, set);
    for (int cpu = 0; cpu < 8; cpu++)
        CPU_SET_S(cpu, size, set);
    return 0;
}
"""


def build(folder, *flags):
    (folder / "processors.c").write_text(EIGHT_PROCESSORS)
    sources = (HERE / "pool_client.c", ROOT / "runtime/pool.c", "processors.c")
    run("clang-19", "-O1", "-D_GNU_SOURCE", *STRICT, *flags, f"-I{ROOT}", *sources, "-pthread", cwd=folder)
    return folder / "a.out"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pool"))


def test_survives_fork(client):
    run(client, "fork")


def test_never_waits_for_a_worker_that_has_not_begun(client):
    run(client, "stall")


def test_two_callers_under_thread_sanitizer(tmp_path):
    result = run("setarch", "-R", build(tmp_path, "-fsanitize=thread"), "callers")
    assert "ThreadSanitizer" not in result.stderr
