"""Where a token may travel, and whom a client trusts."""

import os
import ssl

import pytest

from keepgate.client import Client, Unreachable
from keepgate.errors import KeepgateError
from keepgate.network import parse_address, proxy_for
from tests.support.canned import Canned
from tests.support.certificates import self_signed

ME = (200, b'{"name": "me"}')
PROXY = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        *[(f"http://{host}:8765", None) for host in ("0.0.0.0", "[::]", "127.1", "10.1.2.3", "lab.example")],
        *[(f"https://{host}", None) for host in ("127.0.0.2", "LOCALHOST.", "[::1]", "a.inside.example")],
        ("https://lab.example", PROXY),
    ],
)
def test_only_a_tunnel_goes_through_the_environments_proxy(monkeypatch, url, expected):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, PROXY)
    monkeypatch.setenv("NO_PROXY", "::1/128, .inside.example")
    assert proxy_for(parse_address(url)) == expected


def test_a_proxy_sees_a_token_only_if_it_is_named_for_keepgate(monkeypatch):
    with Canned(ME) as service, Canned(ME) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
        Client(service.url, "secret").me()
        assert (len(service.seen), proxy.seen) == (1, [])
        monkeypatch.setenv("KEEPGATE_PROXY", proxy.url)
        Client(service.url, "secret").me()
        assert (len(service.seen), len(proxy.seen)) == (1, 1)


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hidden@127.0.0.1:1")
    with pytest.raises(KeepgateError, match="ALL_PROXY") as refusal:
        Client("https://lab.example", "secret")
    assert "hidden" not in str(refusal.value)


def test_ssl_cert_file_counts_on_loopback_and_a_stale_one_is_named(monkeypatch, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed(tmp_path / "lab.pem"))
    with Canned(ME, context=context) as service:
        monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path / "other.pem")))
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            Client(service.url, "secret").me()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "lab.pem"))
        assert Client(service.url, "secret").me() == {"name": "me"}
        (tmp_path / "lab.pem").unlink()
        with pytest.raises(KeepgateError, match=r"SSL_CERT_FILE, .*lab\.pem"):
            Client(service.url, "secret")
