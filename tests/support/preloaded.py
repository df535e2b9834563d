"""What a service or a worker loads, at its start or on first use. `forking.py` does it once for them all."""

import gc
import importlib

from sqlalchemy.orm import configure_mappers

from keepgate_kernels.trainers import TRAINERS

MODULES = [
    "alembic.command",
    "anyio._backends._asyncio",
    "celery.app.amqp",
    "celery.app.control",
    "celery.apps.worker",
    "celery.backends.base",
    "celery.worker.components",
    "celery.worker.consumer",
    "httpcore2",
    "keepgate.cli.demo",
    "keepgate.cli.lab",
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
    "sqlalchemy.dialects.mysql",
    "uvicorn.protocols.http.auto",
]

gc.disable()
for module in MODULES:
    importlib.import_module(module)
for trainer in TRAINERS.values():
    trainer.job_class()
    _ = trainer.code_digest
configure_mappers()
# Or each child's collector would walk, and so copy, all of it.
gc.freeze()
gc.enable()
