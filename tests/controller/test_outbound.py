"""Proxies and redirects, which all outgoing requests treat alike."""

import json
import traceback

import pytest

from controller.api.driver import DriverSpec
from controller.drivers.webhook import Webhook
from controller.kube.client import ApiError, connect
from controller.kube.credentials import load_credentials
from controller.kube.resources import NODES
from controller.outbound import NotSent, Request, Tls, send
from controller.proxy import proxy_for
from simulator.local.credentials import write_certificate, write_key
from tests.support.bmcs import ScriptedServer

PROXY = "http://127.0.0.1:1"


@pytest.fixture
def proxied(monkeypatch):
    def set_proxy(no_proxy="", proxy=PROXY):
        for name in ("https_proxy", "http_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {"HTTPS": proxy, "HTTP": proxy, "NO": no_proxy}.items():
            monkeypatch.setenv(f"{name}_PROXY", value)

    return set_proxy


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://forecast.example/v1", PROXY),
        ("https://192.0.3.7", PROXY),
        ("http://forecast.example", None),
        ("https://bmc-1.rack.example:8443/redfish", None),
        ("https://192.0.2.7:6443", None),
        ("https://[2001:db8::7]", None),
    ],
)
def test_no_proxy_holds_for_names_and_networks(proxied, url, expected):
    proxied(".rack.example, 192.0.2.0/24,2001:db8::/32")
    assert proxy_for(url) == expected


def kubeconfig(folder, server, **more):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **more}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


@pytest.mark.parametrize(
    ("host", "expected"), [("api.example", PROXY), ("api.rack.example", None), ("[::1]", None)]
)
def test_a_kubeconfig_s_server_is_proxied_as_by_kubectl(proxied, tmp_path, host, expected):
    proxied(".rack.example")
    credentials = load_credentials(kubeconfig(tmp_path, f"https://{host}:6443"))
    assert credentials.configuration.proxy == expected


async def test_the_api_server_is_reached_directly_when_no_proxy_names_it(cluster, proxied):
    proxied("127.0.0.1")
    async with connect(cluster.kubeconfig) as api:
        assert await api.items(NODES.path()) == []


async def test_the_password_of_a_proxy_that_refuses_the_api_server_is_not_shown(tmp_path):
    with ScriptedServer(lambda *_: {}) as proxy, ScriptedServer(lambda *_: {}) as target:
        through = {"proxy-url": proxy.url.replace("//", "//me:hush@")}
        path = kubeconfig(tmp_path, target.url.replace("http", "https"), **through)
        async with connect(path) as api:
            with pytest.raises(ApiError) as caught:
                await api.get(NODES.path())
    assert "hush" not in "".join(traceback.format_exception(caught.value))
    assert "its proxy answered 501" in str(caught.value)


async def test_a_driver_is_never_proxied(proxied, tmp_path):
    tls = tmp_path / "bmc.crt", tmp_path / "bmc.key"
    write_certificate(tls[0], write_key(tls[1]))
    with (
        ScriptedServer(lambda *_: {}) as proxy,
        ScriptedServer(lambda *_: {"power": "on"}, tls) as switch,
    ):
        proxied(proxy=proxy.url)
        spec = DriverSpec.model_validate(
            {"type": "Webhook", "url": switch.url, "insecureSkipVerify": True}
        )
        assert (await Webhook(spec, "a").read()).powered


def test_in_a_pod_the_api_server_is_never_proxied(proxied, monkeypatch, tmp_path):
    proxied()
    for name in ("TOKEN", "CERT"):
        (tmp_path / name).write_text("unused")
        setting = f"kubernetes.config.incluster_config.SERVICE_{name}_FILENAME"
        monkeypatch.setattr(setting, str(tmp_path / name))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    credentials = load_credentials()
    assert (credentials.server, credentials.configuration.proxy) == ("https://[::1]:1", None)


async def test_a_proxy_that_refuses_is_named(proxied):
    with ScriptedServer(lambda *_: {}) as proxy, ScriptedServer(lambda *_: {}) as target:
        proxied(proxy=proxy.url)  # it knows no CONNECT
        with pytest.raises(NotSent, match="belongs in NO_PROXY"):
            await send(Request(target.url.replace("http", "https")), Tls(), 30, 1)


@pytest.mark.parametrize(
    ("method", "status", "location", "paths"),
    [
        ("GET", 301, "/b", ["/a", "/b"]),
        ("POST", 308, "{url}/b", ["/a", "/b"]),
        ("POST", 302, "/b", ["/a"]),
        ("GET", 308, "/a", ["/a"] * 4),
        ("GET", 308, "{other}/b", ["/a"]),
        ("GET", 308, "{secure}/b", ["/a"]),
    ],
)
async def test_a_redirect_is_followed_only_within_the_origin(method, status, location, paths):
    def answer(_, path, body):
        return (status, b"", {"Location": target}) if path == "/a" else {}

    with ScriptedServer(answer) as server, ScriptedServer(answer) as other:
        secure = server.url.replace("http", "https")
        target = location.format(url=server.url, other=other.url, secure=secure)
        request = Request(f"{server.url}/a", {}, {"Authorization": "key"}, method, {"n": 1})
        reply = await send(request, Tls(), 30, 1)
    assert server.requests == [(method, path, {"n": 1}, "key") for path in paths]
    assert (reply.status, other.requests) == (200 if "/b" in paths else status, [])
