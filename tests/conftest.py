"""Fixtures for tests of every floor."""

import contextlib
from pathlib import Path

import pytest

from controller import background
from simulator.local.binaries import Binaries
from simulator.local.control_plane import ControlPlane
from simulator.local.kubelets.fleet import Fleet
from simulator.local.processes import Processes
from tests.support.cluster import Cluster
from tests.support.operator import Operator
from tests.support.prometheus import Prometheus

LOG_LINES = 80


def pytest_addoption(parser):
    parser.addoption(
        "--kubeconfig", type=Path, help="run tests/e2e/test_installed.py on this throwaway cluster"
    )
    parser.addoption(
        "--forbid-skips",
        action="store_true",
        help="fail a test that would be skipped, unless it is marked needs_kernel",
    )
    parser.addoption(
        "--list-skips", type=Path, help="write the skipped tests to this file, for `pytest @FILE`"
    )


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-skips"):
        skipped = terminalreporter.stats.get("skipped", ())
        path.write_text("".join(f"{report.nodeid}\n" for report in skipped))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs_kubernetes"):
        minor, feature = marker.args
        if Binaries().minor_version() < minor:
            pytest.skip(f"{feature} needs Kubernetes 1.{minor}")


@pytest.fixture(autouse=True)
def _forget_logged_failures():
    """A repeated failure is not logged, and one in an earlier test must not count as that."""
    background._logged_at.clear()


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
    may_skip = not item.config.getoption("--forbid-skips") or "needs_kernel" in item.keywords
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
