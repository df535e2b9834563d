"""What a service or a worker loads, at its start or on first use. `forking.py` does it once for them all."""

import contextlib
import gc
import importlib
import ssl

from pydantic import BaseModel
from sqlalchemy.orm import configure_mappers

from keepgate import broker
from keepgate_kernels.device import open_device
from keepgate_kernels.geometry import kernel_tables
from keepgate_kernels.trainers import TRAINERS
from keepgate_service.dashboard import verifier
from keepgate_workers.adapters.builtin import warm
from tests.support.forking import Forked

MODULES = [
    "alembic.command",
    "anyio._backends._asyncio",
    "celery.app.amqp",
    "celery.app.control",
    "celery.apps.worker",
    "celery.backends.base",
    "celery.app.events",
    "celery.events.dispatcher",
    "celery.worker.components",
    "celery.worker.consumer",
    "httpcore2",
    "keepgate.cli.demo",
    "keepgate.cli.lab",
    "keepgate.cli.ledger",
    "keepgate.verify.ledger",
    "keepgate_service.datasets.build",
    "keepgate_service.datasets.overlaps",
    "keepgate.embedded_broker",
    "keepgate.rows.stored",
    "keepgate_service.datasets.table",
    "keepgate_service.datasets.text",
    "keepgate_workers.adapters.lab_code",
    "keepgate_workers.replay",
    "keepgate_service.server",
    "keepgate_workers.main",
    "kombu.transport.redis",
    "numpy.ma",
    "psycopg",
    "rich.progress",
    "celery.concurrency.thread",
    "celery.worker.autoscale",
    "celery.worker.strategy",
    "redis",
    "sqlalchemy.dialects.mysql",
    "uvicorn.protocols.http.auto",
]


def build_models(base):
    """Keepgate leaves many of its own to be built on first use."""
    for model in base.__subclasses__():
        if model.__module__.startswith("keepgate"):
            model.model_rebuild(raise_errors=False)
        build_models(model)


for module in MODULES:
    # A machine with a GPU may lack the servers' drivers.
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(module)
for trainer in TRAINERS.values():
    trainer.job_class()
    _ = trainer.code_digest
verifier.Popen = Forked
configure_mappers()
build_models(BaseModel)
# The compiler's version and the kernels' sources are looked up once for each process.
warm(open_device("host"))
kernel_tables()
# OpenSSL sets up its ciphers for the first context.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# Celery loads much of itself only when an application first needs it.
app = broker.celery_app("memory://")
_ = app.amqp, app.backend, app.WorkController
# Or each child's collector would walk, and so copy, all of it.
gc.freeze()
gc.enable()
