"""What Celery and its brokers are known to do to a job."""

import signal

import psutil
import pytest
from redis import StrictRedis

from keepgate import broker
from tests.support.lab import Lab
from tests.support.servers import Redis
from tests.support.small import sheet_text


class Touches:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_message_that_dies_with_its_worker_is_sent_again_and_a_pickle_is_never_read(tmp_path):
    with Lab(tmp_path, lease_seconds=2, sweep_seconds=0.1) as lab:
        # Neither asks for work unprompted.
        workers = {f"pod-{number}": lab.start_worker(ask_seconds=3600, wait=False) for number in (1, 2)}
        lab.add_dataset()
        lab.eventually(lambda: all("listening for wake-ups" in each.output() for each in workers.values()))
        app = broker.celery_app(broker.embedded_url(lab.home))
        pickled = [Touches(tmp_path / "unpickled")]
        app.send_task(broker.WAKE_TASK, pickled, queue=broker.queue_name("host"), serializer="pickle")
        lab.eventually(lambda: "ContentDisallowed" in "".join(each.output() for each in workers.values()))
        assert not (tmp_path / "unpickled").exists()

        name = lab.launch(sheet_text("endless", config={"batches": 2**31 - 1}, seeds=[1]))
        (run,) = lab.eventually(lambda: [run for run in lab.runs(name).values() if run["checkpoints"]])
        busy = workers.pop(run["attempts"][0]["pod"])
        # CUDA does not survive a fork, so the training must be in the worker's own process.
        assert psutil.Process(busy.process.pid).children() == []
        busy.kill()
        lab.eventually(
            lambda: [each["pod"] for each in lab.owner.run(run["id"])["attempts"][1:]] == [*workers]
        )


def test_a_redis_that_hangs_holds_no_publisher_for_ever(monkeypatch):
    monkeypatch.setattr(broker, "SOCKET_TIMEOUT_SECONDS", 0.1)
    with Redis() as redis:
        redis.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(Exception, match="Timeout"):
                broker.publish(broker.celery_app(redis.url), "host")
        finally:
            redis.process.send_signal(signal.SIGCONT)


def test_a_busy_worker_takes_no_wake_up_and_hears_again_after_an_ack_that_redis_missed(tmp_path):
    with Redis() as redis, Lab(tmp_path, broker_url=redis.url, sweep_seconds=0.1) as lab:
        worker = lab.start_worker(ask_seconds=3600)
        lab.add_dataset()
        lab.eventually(lambda: "listening for wake-ups" in worker.output())
        endless = lab.launch(sheet_text("endless", config={"batches": 2**31 - 1}, seeds=[1]))
        lab.eventually(lambda: any(run["checkpoints"] for run in lab.runs(endless).values()))
        waiting = lab.launch(sheet_text("waiting"))
        with StrictRedis.from_url(redis.url) as client:
            lab.eventually(lambda: client.llen(broker.queue_name("host")) >= 3)

        redis.kill()
        lab.owner.stop(endless)
        lab.decided(waiting)
        lab.eventually(lambda: "Couldn't ack" in worker.output())
        redis.start()
        assert lab.decided(lab.launch(sheet_text("later")), seconds=30)["runs"] == {"finished": 2}
