from tests.support.desk import Pod, code, ok, on_both_databases, together


@on_both_databases
def test_the_caps_hold_under_a_race(desk):
    pods = [Pod(desk, usd_per_hour="1") for _ in range(8)]
    assert sorted(each.status_code for each in together(*[pod.join for pod in pods])) == [200] * 4 + [409] * 4
    assert desk.get("pods")["usd_per_hour"] == "4"


@on_both_databases
def test_the_price_cap_is_exact_and_a_dead_pods_place_lapses(desk):
    desk.pod(usd_per_hour="7.9")
    alive = desk.pod("pod-2", usd_per_hour="0.1")
    ok(alive.join())
    late = Pod(desk, usd_per_hour="0.000001")
    assert code(late.join()) == "pod_cap"
    desk.wait(20)
    ok(alive.beat())
    desk.wait(20)
    ok(late.join())
    assert [pod["id"] for pod in desk.get("pods")["items"]] == [alive.id, late.id]


def test_a_member_cannot_touch_anothers_pod(desk):
    desk.launch()
    pod = desk.pod()
    pod.claim()
    intruder = desk.pod("pod-2", replaces=pod.id)
    intruder.id = intruder.terms["id"] = pod.id
    assert code(intruder.join()) == "pod_id_taken"
    assert code(intruder.beat(), 410)
    intruder.leave()
    assert [each["busy"] for each in desk.get("pods")["items"]] == [True, False]
    pod.leave()
    assert desk.sheet()["runs"] == {"queued": 2}


def test_an_idle_pod_is_flagged_once_and_a_busy_one_never(desk):
    desk.service.settings.idle_seconds = 30
    desk.launch()
    busy, idle = desk.pod(usd_per_hour="2"), desk.pod("pod-2", usd_per_hour="2")
    claim = busy.claim()
    for _ in range(3):
        desk.wait(20)
        ok(busy.beat(claim))
        ok(idle.beat())
    assert desk.get("inbox")["idle_pods"] == ["pod-2"]
    assert [note for note in desk.notes if "idle" in note] == ["The pod pod-2 is idle"]
