"""What Celery and its brokers are known to do to a job."""

import contextlib
import signal

import pytest
from redis import RedisError

from keepgate import broker
from tests.support.forking import children
from tests.support.lab import ALERT, StockedLab
from tests.support.servers import Redis
from tests.support.small import sheet_text

PATIENT = {f"keepgate_workers.{module}.HAND_OVER_SECONDS": 10 for module in ("pod", "wakeups")}


class Touches:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_message_that_dies_with_its_worker_is_sent_again_and_a_pickle_is_never_read(tmp_path):
    with StockedLab(tmp_path, lease_seconds=2, sweep_seconds=0.3) as lab:
        workers = {f"pod-{number}": lab.start_worker(wait=False) for number in (1, 2)}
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
        assert children(busy.process) == []
        busy.kill()
        lab.eventually(
            lambda: [each["pod"] for each in lab.owner.run(run["id"])["attempts"][1:]] == [*workers]
        )


def test_a_redis_that_hangs_holds_no_publisher_for_ever(monkeypatch):
    monkeypatch.setitem(broker.REDIS_OPTIONS, "socket_timeout", 0.1)
    with Redis() as redis:
        redis.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(Exception, match="Timeout"):
                broker.publish(broker.celery_app(redis.url), "host")
        finally:
            redis.process.send_signal(signal.SIGCONT)


def test_celery_shows_the_sheet_commands_nobody_and_work_goes_on_without_redis(tmp_path):
    with Redis() as redis, StockedLab(tmp_path, broker_url=redis.url, sweep_seconds=0.3) as lab:
        # Or on a slow machine the worker would give up on Celery, and train by itself.
        worker = lab.start_worker(constants=ALERT | PATIENT)
        lab.eventually(lambda: "listening for wake-ups" in worker.output())
        control = broker.celery_app(redis.url).control

        def inspect():
            # A connection from before Redis was killed fails once.
            with contextlib.suppress(RedisError):
                return control.inspect(timeout=2, limit=1).active()

        def active():
            answers = inspect() or {}
            return [task["kwargs"] for tasks in answers.values() for task in tasks if task["kwargs"]]

        def launch_endless(name):
            lab.launch(sheet_text(name, config={"batches": 2**31 - len(name)}, seeds=[1]))
            lab.eventually(lambda: active() == [{"sheet": name, "kind": "train"}])

        launch_endless("first")
        control.shutdown()
        lab.eventually(lambda: "KeyError('shutdown')" in worker.output())
        redis.kill()
        lab.owner.stop("first")
        assert lab.decide(sheet_text("no-broker", seeds=[1]))["runs"] == {"finished": 1}
        redis.start()
        lab.eventually(inspect)
        launch_endless("second")
