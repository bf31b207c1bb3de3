import sys

import pytest
from deploy.common import NETWORKS, functions, rankings, save, save_ranged, signals
from support import ROOT, run


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    return [save(network, folder / network.__name__).parent for network in NETWORKS] + [*save_ranged(folder)]


@pytest.fixture(scope="session")
def all_cases(tmp_path_factory, networks):
    folder = tmp_path_factory.mktemp("field")
    run(sys.executable, ROOT / "tests/onnx/regression_cases.py", folder)
    field = sorted(folder.iterdir())
    assert len(field) >= 42
    return (
        networks
        + [save(network, folder / network.__name__).parent for network in (functions, rankings, signals)]
        + field
    )
