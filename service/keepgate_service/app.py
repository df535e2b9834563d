"""The HTTP application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from keepgate_service import problems
from keepgate_service.context import Service
from keepgate_service.dashboard import mounting as dashboard
from keepgate_service.limits import BodyLimit
from keepgate_service.operations.traffic import Traffic
from keepgate_service.routes import (
    board,
    claims,
    code,
    datasets,
    ledger,
    members,
    operations,
    pods,
    releases,
    runs,
    sheets,
    uploads,
)
from keepgate_service.sweeper import sweeping
from keepgate_service.turns import Turns


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Reading this starts the broker's thread, so that the first release does not wait for it.
        assert service.waker
        with sweeping(service):
            yield
        service.close()

    # FastAPI's own documentation pages load their scripts from other hosts.
    app = FastAPI(
        title="Keepgate", version=version("keepgate"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.state.service = service
    app.add_middleware(BodyLimit)
    # A second request can use the time that the first spends waiting for a database on the network.
    app.add_middleware(Turns, at_once=1 if service.reads_at_once else 2)
    app.add_middleware(Traffic)
    problems.install(app)
    # Routes are tried in order, so the busiest come first.
    for noun in (
        claims,
        runs,
        pods,
        uploads,
        sheets,
        code,
        releases,
        members,
        datasets,
        board,
        ledger,
        operations,
    ):
        app.include_router(noun.router, responses=problems.DOCUMENTED)
    dashboard.install(app)
    return app
