from fastapi import APIRouter, Response

from keepgate import protocol
from keepgate.protocol import Id
from keepgate_service.paging import Page
from keepgate_service.pods import places
from keepgate_service.web import Reader, Running, Worker, answer

router = APIRouter(prefix="/v1", tags=["pods"])


@router.get("/pods")
def list_pods(service: Running, _: Reader) -> places.Pods:
    with service.read() as db:
        return places.list_pods(db)


@router.post("/pods")
def join(service: Running, caller: Worker, body: protocol.Join) -> protocol.Joined:
    with service.write() as db:
        return places.join(db, caller, body)


@router.delete("/pods/{pod}", status_code=204)
def leave(service: Running, caller: Worker, pod: Id) -> None:
    with service.write() as db:
        places.leave(db, caller, pod)


@router.post("/pods/{pod}/heartbeat", response_model=protocol.Directions)
def heartbeat(service: Running, caller: Worker, pod: Id, body: protocol.Heartbeat) -> Response:
    with service.write() as db:
        return answer(places.heartbeat(db, caller, pod, body))


@router.get("/costs")
def list_costs(service: Running, _: Reader) -> Page[places.LabCost]:
    with service.read() as db:
        return Page(items=places.costs_by_lab(db), next_cursor=None)
