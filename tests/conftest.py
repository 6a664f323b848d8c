import gc
import os
from pathlib import Path

# Test processes run side by side, and their small products gain nothing from threads.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_rnn as tr

pytest_plugins = ["tests.browser"]

# By default the cycle collector runs after every 700 new objects, and now and then walks all that torch has made.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    tr.manual_seed(0)


@pytest.fixture(autouse=True, scope="module")
def earlier_objects_are_frozen():
    """What is alive by now is mostly imports, which stay to the end. The cycle collector need not look at it again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def subprocesses_run_the_checkout():
    """A command or a kernel started in another folder would otherwise import an installed copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).resolve().parents[1]), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def pytest_configure(config):
    """With no path and no -m, the end-to-end tests are left out. `python -m pytest tests` runs them too."""
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = "not end_to_end"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Each worker takes a long stretch of the tests, so that few files build their fixtures twice."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None


def pytest_collection_modifyitems(items):
    for item in items:
        if {"browser", "firefox"} & set(item.fixturenames):
            item.add_marker(pytest.mark.end_to_end)
        # The lessons, the gradient kit and the character model make none of the classic mistakes.
        if item.path.parent.name in ("examples", "testing", "lm"):
            item.add_marker(pytest.mark.filterwarnings("error::tinygrad_rnn.MistakeWarning"))
