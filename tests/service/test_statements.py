"""How often the busy routes ask the database, which is most of what they cost."""

from sqlalchemy import event, text

from tests.support.desk import ok, on_both_databases, point


def statements(desk, request):
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.append(statement.split()[0])

    event.listen(desk.service.engine, "before_cursor_execute", note)
    try:
        request()
    finally:
        event.remove(desk.service.engine, "before_cursor_execute", note)
    return seen


@on_both_databases
def test_a_checkpoint_and_a_run_take_few_statements_and_postgresql_keeps_them_prepared(desk):
    desk.launch(checkpoints=[50])
    pod = desk.pod()
    claim = pod.claim()
    ok(pod.each(claim, checkpoints=[point(0, 0)]))

    reported = statements(desk, lambda: ok(pod.each(claim, checkpoints=[point(50, 9)])))
    assert [each for each in reported if each != "UPDATE"] == ["SELECT", "BEGIN", "SELECT", "INSERT"]
    ok(pod.finish(claim))
    for _ in range(7):
        assert statements(desk, lambda: desk.get("runs/1")) == ["SELECT", "SELECT"]
    if desk.service.engine.name == "postgresql":
        with desk.service.connect() as connection:
            prepared = connection.scalars(text("SELECT statement FROM pg_prepared_statements")).all()
        assert any("cell_counts" in each for each in prepared)


@on_both_databases
def test_more_sheets_take_no_more_statements(desk):
    def counts():
        paths = ("runs", "sheets", "sheets/waits", "inbox", "pods")
        for path in paths:
            desk.get(path)
        return [len(statements(desk, lambda path=path: desk.get(path))) for path in paths]

    desk.fit("waits")
    desk.decide("first")
    before = counts()
    desk.decide("second")
    desk.fit("another")
    assert counts() == before
