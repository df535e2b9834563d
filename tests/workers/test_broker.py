import sqlite3
import warnings
from contextlib import closing

import pytest

from keepgate import broker
from keepgate.local import free_port
from tests.support.certificates import self_signed
from tests.support.servers import Redis
from tests.support.waiting import eventually


@pytest.fixture(params=["sqlite", "redis"])
def url(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis_url")
    (tmp_path / "my lab; #1 100%").mkdir()
    return broker.embedded_url(tmp_path / "my lab; #1 100%")


def waiting(app, device):
    with app.connection_for_read() as connection:
        return connection.default_channel.queue_declare(broker.queue_name(device)).message_count


def test_each_device_has_a_queue_that_cannot_grow_without_end(url):
    app = broker.celery_app(url)
    for _ in range(broker.MOST_WAITING + 3):
        broker.publish(app, "cuda")
    assert (waiting(app, "cuda"), waiting(app, "host")) == (broker.MOST_WAITING, 0)


def test_the_embedded_broker_forgets_what_it_delivered(tmp_path):
    app = broker.celery_app(broker.embedded_url(tmp_path))
    for _ in range(3):
        broker.publish(app, "host")
        with app.connection_for_read() as connection:
            assert connection.default_channel.basic_get(broker.queue_name("host"), no_ack=True)
    with closing(sqlite3.connect(tmp_path / "broker.sqlite")) as file:
        assert file.execute("SELECT count(*) FROM messages").fetchone() == (0,)


def test_looking_at_an_empty_embedded_queue_waits_for_no_writer(tmp_path):
    app = broker.celery_app(broker.embedded_url(tmp_path))
    broker.publish(app, "cuda")
    assert waiting(app, "host") == 0
    with closing(sqlite3.connect(tmp_path / "broker.sqlite")) as writer, app.connection_for_read() as reader:
        writer.execute("BEGIN IMMEDIATE")
        assert reader.default_channel.basic_get(broker.queue_name("host"), no_ack=True) is None


def test_a_dead_broker_is_logged_and_raises_nothing(caplog):
    waker = broker.Waker(f"redis://127.0.0.1:{free_port()}/0")
    waker.wake("host")
    eventually(lambda: "took no wake-up" in caplog.text)
    waker.close()


def test_celerys_own_variables_redirect_nothing(url, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", f"redis://127.0.0.1:{free_port()}/0")
    with warnings.catch_warnings(action="error"):
        app = broker.celery_app(url)
        broker.publish(app, "host")
    assert waiting(app, "host") == 1


def test_rediss_checks_the_certificate_and_its_name(tmp_path):
    certificate, port = self_signed(tmp_path / "redis.pem"), free_port()

    class SecureRedis(Redis):
        def command(self):
            files = ["--tls-cert-file", certificate, "--tls-key-file", certificate]
            return [*super().command(), "--tls-port", str(port), "--tls-auth-clients", "no", *files]

    with SecureRedis():
        trusting = f"{port}/0?ssl_ca_certs={certificate}"
        broker.publish(broker.celery_app(f"rediss://127.0.0.1:{trusting}"), "host")
        for url in (f"rediss://127.0.0.1:{port}/0", f"rediss://localhost:{trusting}"):
            with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
                broker.publish(broker.celery_app(url), "host")
