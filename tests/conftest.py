"""Fixtures for tests of every floor."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest

from controller import background
from simulator.local.binaries import Binaries
from simulator.local.control_plane import ControlPlane
from simulator.local.kubelets.fleet import Fleet
from simulator.local.processes import Processes
from tests.support.cluster import ROOT, Cluster
from tests.support.operator import Operator
from tests.support.prometheus import Prometheus

LOG_LINES = 80
RELEASED_COMMIT = "cf7320d"
# A test that uses one of these starts a control plane or another program.
SLOW_FIXTURES = {"shared_cluster", "start_cluster", "processes"}
SLOW_MARKS = {"slow", "needs_kubernetes", "needs_kernel"}


def pytest_addoption(parser):
    parser.addoption(
        "--kubeconfig", type=Path, help="run tests/e2e/test_installed.py on this throwaway cluster"
    )
    parser.addoption(
        "--quick", action="store_true", help="leave out slow tests and those that start a program"
    )
    parser.addoption(
        "--forbid-skips",
        action="store_true",
        help="fail a test that would be skipped, unless for want of kernel features or history",
    )
    parser.addoption(
        "--list-skips", type=Path, help="write the skipped tests to this file, for `pytest @FILE`"
    )


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-skips"):
        skipped = terminalreporter.stats.get("skipped", ())
        path.write_text("".join(f"{report.nodeid}\n" for report in skipped))


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if _is_slow(item)])
        items[:] = [item for item in items if not _is_slow(item)]


def _is_slow(item):
    marks = {mark.name for mark in item.iter_markers()}
    return bool(marks & SLOW_MARKS or SLOW_FIXTURES.intersection(item.fixturenames))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs_kubernetes"):
        minor, feature = marker.args
        if Binaries().minor_version() < minor:
            pytest.skip(f"{feature} needs Kubernetes 1.{minor}")


@pytest.fixture(autouse=True)
def _forget_logged_failures():
    """A repeated failure is not logged, and one in an earlier test must not count as that."""
    background._logged_at.clear()


@pytest.fixture(scope="session", autouse=True)
def _no_fetched_programs_when_quick(pytestconfig):
    def refuse(binaries, name):
        pytest.fail(f"this test runs {name}, so mark it slow")

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("--quick"):
            patch.setattr(Binaries, "path", refuse)
        yield


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the files of the last release, from the repository's history."""
    command = ["git", "archive", RELEASED_COMMIT]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"needs git, and a clone whose history reaches commit {RELEASED_COMMIT}")
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def shared_cluster():
    """One control plane for each pytest worker. Tests ask for `cluster` instead."""
    with ControlPlane() as control_plane:
        yield _installed(control_plane)


@pytest.fixture
def cluster(shared_cluster):
    """The shared control plane, empty but for the CRDs and the operator's permissions."""
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def start_cluster():
    """Starts a private control plane, for a test that needs other flags or breaks it."""
    with contextlib.ExitStack() as stack:

        def start(install=True, **options):
            control_plane = stack.enter_context(ControlPlane(**options))
            if install:
                return _installed(control_plane)
            return Cluster(control_plane.kubeconfig, control_plane)

        yield start


@pytest.fixture
def processes():
    """Starts programs that end with the test. Their logs are shown if it fails."""
    with Processes() as started:
        yield started


@pytest.fixture
def kubelets(cluster):
    """A simulated kubelet for every Node that the test creates."""
    with Fleet(cluster.kubeconfig) as fleet:
        yield fleet


@pytest.fixture
def kube_scheduler(cluster):
    scheduler = cluster.control_plane.start_scheduler()
    yield scheduler
    scheduler.kill()


@pytest.fixture
def start_prometheus(processes):
    return lambda *targets, **options: Prometheus(processes, *targets, **options)


@pytest.fixture
def start_operator(cluster, processes):
    """Starts `wattshed run` with the token of deploy/'s ServiceAccount."""
    started = []

    def start(*flags, on=cluster, env=None, wait=True):
        kubeconfig = on.control_plane.kubeconfig_for("operator", on.operator_token())
        started.append(Operator(processes, kubeconfig, *flags, env=env))
        if wait:
            started[-1].wait_until_ready()
        return started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture
def operator(start_operator):
    return start_operator()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    excused = "needs_kernel" in item.keywords or "released" in item.fixturenames
    may_skip = excused or not item.config.getoption("--forbid-skips")
    if report.skipped and not may_skip and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (--forbid-skips)"
    started = getattr(item, "funcargs", {}).get("processes")
    if report.failed and started and call.when != "teardown":
        for child in started.children:
            tail = child.log().splitlines()[-LOG_LINES:]
            report.sections.append((f"Log of {child.name}", "\n".join(tail)))
    return report


def _installed(control_plane):
    started = Cluster(control_plane.kubeconfig, control_plane)
    started.install()
    return started
