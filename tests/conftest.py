import os
import signal
from contextlib import ExitStack

import environment
import pytest
from hypothesis import HealthCheck, settings
from support.github import GitHub
from support.registry import Registry
from support.systems import IS_WINDOWS
from support.world import NEW, OLD, SHARED, UsedWorld, World

from dsh_pm.system import context

settings.register_profile(
    "quick", max_examples=250, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", settings.get_profile("quick"), max_examples=3000, derandomize=False)
settings.load_profile("quick")

# Elsewhere, scripts/wine.py runs this tier.
collect_ignore = [] if IS_WINDOWS else ["windows"]


@pytest.fixture(autouse=True)
def scratch_environment(monkeypatch, tmp_path):
    """For tests that call the code directly."""
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "unused-home"))
    monkeypatch.setenv("DSHPM_CACHE_DIR", str(tmp_path.parent / "direct-cache"))


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    started = Registry(tmp_path_factory.mktemp("registry"))
    yield started
    started.close()


@pytest.fixture(scope="session")
def github(tmp_path_factory):
    started = GitHub(tmp_path_factory.mktemp("github"))
    yield started
    started.close()


@pytest.fixture
def world(request, tmp_path, registry, github):
    is_used = request.node.get_closest_marker("used_home") and not request.node.get_closest_marker("fresh_home")
    kind = UsedWorld if is_used else World
    return kind(tmp_path, tmp_path.parent / "machine", registry, github)


@pytest.fixture
def utf8_console(world):
    """For a test that reads Chinese or an arrow in the output. A pipe on Windows has the console's code page."""
    world.env["PYTHONIOENCODING"] = "utf-8"


@pytest.fixture(params=[OLD, NEW])
def each_host(request, world):
    return world.use(host=request.param)


@pytest.fixture(params=[11, 12], ids=["pnpm11", "pnpm12"])
def each_pnpm(request, world):
    return world.use(pnpm=request.param)


@pytest.fixture(scope="session")
def gitbash(registry):
    """The real package, served by the loopback registry."""
    registry.publish(next(environment.TOOLS.glob("icelily-dsh-gitbash-preset-*.tgz")).read_bytes())
    return "@icelily/dsh-gitbash-preset"


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared/data is absent: it holds other people's files, which this project does not copy")
    return SHARED / "data"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the cases that are marked as slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]


def is_slow(item):
    case = item.name.partition("[")[2]
    return any(not mark.args or any(word in case for word in mark.args) for mark in item.iter_markers("slow"))


def pytest_configure(config):
    config.addinivalue_line("markers", "slow(*words): only --slow runs it, or its cases whose id has one of the words")
    config.addinivalue_line("markers", "used_home: the world has a home that DSH and a person have used")
    config.addinivalue_line("markers", "fresh_home: the world has an empty home, though the file asks for a used one")
    # Tests that call the code directly have no operation around them to hand in the environment.
    config.add_cleanup((stack := ExitStack()).close)
    stack.enter_context(context.use(context.Context(os.environ)))
    # A shell ignores SIGINT in background jobs, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
