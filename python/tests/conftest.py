import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import muster
import pytest
from harness import Gate, Site


@pytest.fixture(scope="session", autouse=True)
def no_other_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MUSTER_TOKEN", "MUSTER_SOCKET"):
            patch.delenv(name, raising=False)
        patch.setenv("MUSTER_CLUSTER_FILE", os.fspath(tmp_path_factory.mktemp("none") / "muster.cluster"))
        for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, os.fspath(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """After the shared cluster has started, so that its proxy is always in another."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cluster() -> Iterator[muster.LocalCluster]:
    with muster.LocalCluster(cpus=8, memory="8G", resources={"gpu": 0}, labels={"disk": "ssd"}) as cluster:
        yield cluster


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    with contextlib.closing(Site(tmp_path)) as site:
        yield site


@pytest.fixture
def gate(tmp_path: Path) -> Iterator[Gate]:
    gate = Gate(tmp_path)
    yield gate
    gate.open()
