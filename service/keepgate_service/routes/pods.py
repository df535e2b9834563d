"""Routes for pods and what they cost."""

import time
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from keepgate import protocol
from keepgate.protocol import Id
from keepgate_service.paging import Page
from keepgate_service.pods import places
from keepgate_service.runs import queue, transient_files
from keepgate_service.web import Reader, ServiceDep, Worker, answer

router = APIRouter(prefix="/v1", tags=["pods"])


@router.get("/pods", response_model=places.Pods)
def list_pods(service: ServiceDep, _: Reader) -> Response:
    """The pods that have a place, with the caps on their number and price."""
    with service.read() as db:
        return answer(places.list_pods(db))


@router.post("/pods")
def join(service: ServiceDep, caller: Worker, body: protocol.Join) -> protocol.Joined:
    """Give a pod a place, if the caps allow."""
    with service.write() as db:
        return places.join(db, caller, body)


@router.delete("/pods/{pod}", status_code=204)
def leave(service: ServiceDep, caller: Worker, pod: Id) -> None:
    """Free a pod's place, and put the runs that it holds back in the queue."""
    with service.write() as db:
        places.leave(db, caller, pod)


@router.post("/pods/{pod}/heartbeat", response_model=protocol.Directions)
def heartbeat(service: ServiceDep, caller: Worker, pod: Id, body: protocol.Heartbeat) -> Response:
    """Renew a pod's leases, and tell it which runs to stop or drop."""
    logs = transient_files.store_logs(service, body.logs)
    with service.write() as db:
        return answer(places.heartbeat(db, caller, pod, body, logs))


@router.get("/pods/{pod}/work")
async def wait_for_work(
    service: ServiceDep,
    caller: Worker,
    pod: Id,
    wait: Annotated[float, Query(ge=0, le=protocol.MAX_WAIT_SECONDS)] = 0,
) -> protocol.Waited:
    """Answer as soon as there is work for this pod to claim, or after `wait` seconds."""

    def look() -> protocol.Waited:
        with service.read() as db:
            found = places.find_pod(db, caller, pod)
            idle_seconds = places.idle_seconds(db, found)
            return protocol.Waited(has_work=queue.may_have_work(db, found), idle_seconds=idle_seconds)

    until = time.monotonic() + wait
    with service.bell.listening() as rung:
        while True:
            rung.clear()
            waited = await run_in_threadpool(look)
            if waited.has_work or service.bell.is_closed or (left := until - time.monotonic()) <= 0:
                return waited
            with anyio.move_on_after(left):
                await rung.wait()


@router.get("/costs")
def list_costs(service: ServiceDep, _: Reader) -> Page[places.LabCost]:
    """Each lab's runs, seconds and cost."""
    with service.read() as db:
        return Page(items=places.costs_by_lab(db), next_cursor=None)
