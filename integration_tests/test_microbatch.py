import pytest

pytestmark = pytest.mark.slow

CONTRACT = """
properties:
  - {name: id, primaryKey: true}
  - {name: status, enum: [{value: ok}]}
  - {name: day, logicalType: timestamp}
quality: [{metric: rowCount, mustBeGreaterOrEqualTo: 4}]
"""
DAYS = ("--event-time-start", "2024-01-01", "--event-time-end", "2024-01-05")
GOOD = [(day, "ok") for day in range(1, 5)]


@pytest.fixture
def events(project):
    project.sql("""
        create table raw as
        select n::int as id, 'ok' as status, timestamp '2023-12-31 12:00' + to_days(n::int) as day
        from range(1, 5) as days (n)
    """)
    project.model(
        "events",
        "select * from raw where day >= '{{ model.batch.event_time_start }}' "
        "and day < '{{ model.batch.event_time_end }}'".join(
            ["{% if model.batch %}", "{% endif %}"]
        ),
        CONTRACT,
        materialized="incremental",
        incremental_strategy="microbatch",
        event_time="day",
        batch_size="day",
        begin="2024-01-01",
    )
    project.model("child", "select * from {{ ref('events') }}")
    return project


def test_each_batch_is_a_decision_and_a_refused_one_keeps_its_old_rows(events):
    first = events.build(*DAYS)
    assert first.success, first.output
    assert first.trace("events")["rows_audited"] == 4
    events.sql("update raw set id = id + 10; update raw set status = 'bad' where id = 12")
    build = events.build(*DAYS)
    assert sorted(trace["outcome"] for trace in build.traces_of("events")) == [
        *["allowed"] * 3,
        "blocked",
    ]
    assert "'bad' (1)" in build.output
    assert build.statuses["child"] == "skipped"
    assert events.rows("events", "id, status") == [(2, "ok"), (11, "ok"), (13, "ok"), (14, "ok")]


def test_a_key_cannot_repeat_across_batches(events):
    assert events.build(*DAYS).success
    events.sql("update raw set id = 9 where id in (2, 3)")
    assert events.build(*DAYS).failures("events") == {("primaryKey", "id")}
    assert events.sql("select count(*), count(distinct id) from events") == [(4, 4)]


def test_a_rebuild_is_published_whole_or_not_at_all_and_can_be_retried(events):
    events.writes_artifacts = True
    events.sql("update raw set status = 'bad' where id = 3")
    assert events.build(*DAYS).outcome("events") == "blocked"
    assert events.relations() == {"raw"}

    events.sql("update raw set status = 'ok'")
    retry = events.dbt("retry")
    assert retry.success, retry.output
    assert events.rows("child", "id, status") == GOOD

    events.sql("update raw set id = id + 10; update raw set status = 'bad' where id = 13")
    assert events.build("--full-refresh", *DAYS).outcome("events") == "blocked"
    assert events.rows("events", "id, status") == GOOD

    events.replace(
        "models/events.sql",
        "select *",
        "select * replace (if(id = 12, error('boom'), 'ok') as status)",
    )
    assert events.build("--full-refresh", *DAYS).outcome("events") == "error"
    assert events.rows("events", "id, status") == GOOD
    assert events.relations() == {"raw", "events", "child"}

    events.sql("update raw set status = 'ok'")
    events.replace("models/events.sql", "id = 12", "false")
    assert events.build("--full-refresh", *DAYS).success
    assert events.rows("events", "id") == [(11,), (12,), (13,), (14,)]
