"""Fixtures for every test: the backends, small blocks and confinement."""

import sys

import pytest
from hypothesis import HealthCheck, settings

from course_lib.core import blocks
from tests.support.backends import Backend
from tests.support.requirements import require

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=["numpy", "strict", "cupy"],
        help="where the numerical tests run (default: numpy and strict, a stand-in for CuPy)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "backend: runs once on each backend")
    config.addinivalue_line("markers", "device_only: NumPy is not among its backends")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("--backend") or ["numpy", "strict"]
        if metafunc.definition.get_closest_marker("device_only"):
            names = [name for name in names if name != "numpy"]
        cases = [pytest.param(name, marks=pytest.mark.backend) for name in names]
        metafunc.parametrize("backend", cases, indirect=True)


@pytest.fixture
def strict_backend(monkeypatch):
    """The stand-in for CuPy alone. Its `host_copies` lists the size of each copy to the host."""
    from tests.support import strict_cupy

    for name, module in strict_cupy.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    backend = Backend("strict")
    backend.host_copies = strict_cupy.host_copies
    backend.host_copies.clear()
    return backend


@pytest.fixture
def backend(request):
    if request.param == "strict":
        return request.getfixturevalue("strict_backend")
    return Backend(request.param)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small inputs take the many-block path that large ones take."""
    monkeypatch.setattr(blocks, "CPU_BLOCK_ENTRIES", 512)
    monkeypatch.setattr(blocks, "GPU_BLOCK_ENTRIES", 512)


@pytest.fixture(scope="session")
def confinement_faults():
    from course_lib.grading.sandbox.process import Settings
    from course_lib.grading.sandbox.selftest import faults

    return faults(Settings())


@pytest.fixture
def confinement(confinement_faults):
    require(not confinement_faults, f"code cannot be confined here: {confinement_faults}")
