"""What is learned from earlier profiles, and which builds depart from it."""

import math
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import fmean

import pytest

from contract_guard.checks.profiles.learning import assess, describe, wanted
from contract_guard.core.profiles import (
    ROW_COUNT,
    Acceptance,
    ColumnProfile,
    Family,
    Metric,
    Profile,
    Sensitivity,
)

MONDAY = datetime(2026, 3, 2, 6, tzinfo=UTC)
DAY = 86_400
MEAN, SUM = Metric("amount", "mean"), Metric("amount", "sum")
NULLS, MIX = Metric("email", "null_share"), Metric("status", "mix")
STATUSES = {"paid": 0.7, "open": 0.2, "void": 0.1}


def number(name, values):
    mean = fmean(values)
    return ColumnProfile(
        name=name,
        family=Family.NUMBER,
        null_share=0.0,
        distinct_count=len(set(values)),
        sum=sum(values),
        mean=mean,
        stddev=math.sqrt(fmean((value - mean) ** 2 for value in values)),
        min=min(values),
        max=max(values),
    )


def orders(day, rows, *, seed=None, times=1.0, nulls=0.0, statuses=STATUSES, apart=DAY, **fields):
    """With the same `seed`, a longer table begins with the rows of a shorter one."""
    at = MONDAY + timedelta(seconds=day * apart)
    if fields.get("is_batch"):
        fields.setdefault("covers_seconds", apart)
    if not rows:
        return Profile(at=at, row_count=0, **fields)
    seed = day if seed is None else seed
    amounts = random.Random(seed)
    mix = Counter(random.Random(-seed - 1).choices([*statuses], [*statuses.values()], k=rows))
    first = round(day * 10_000) if fields.get("is_batch") else 0
    columns = [
        number("line", range(first, first + rows)),
        number("amount", [amounts.uniform(10, 100) * times for _ in range(rows)]),
        ColumnProfile(
            name="email",
            family=Family.TEXT,
            null_share=nulls,
            distinct_count=round(rows * (1 - nulls)),
            mean_length=20.0,
            upper_share=0.0,
        ),
        ColumnProfile(
            name="status",
            family=Family.TEXT,
            null_share=0.0,
            distinct_count=len(mix),
            mix={value: count / rows for value, count in mix.items()},
        ),
    ]
    return Profile(at=at, row_count=rows, columns={c.name: c for c in columns}, **fields)


def noisy(days, rows=1000, **options):
    counts = random.Random(1)
    return [orders(day, round(rows * counts.uniform(0.95, 1.05)), **options) for day in range(days)]


def judge(profile, history):
    return assess(profile, history, Sensitivity.MEDIUM)


def told(profile, history):
    return [departure.metric for departure in judge(profile, history).departures]


def publish(history, profile, acceptance=Acceptance.WARNED):
    drifted = judge(profile, history).drifted
    history.append(replace(profile, drifted=drifted, acceptance=acceptance if drifted else None))
    return drifted


def with_column(profile, name, **figures):
    column = profile.columns.get(name) or ColumnProfile(name=name, family=Family.NUMBER)
    return replace(profile, columns={**profile.columns, name: replace(column, **figures)})


@pytest.mark.parametrize("apart", [3, DAY])
@pytest.mark.parametrize("builds", [5, 7])
@pytest.mark.parametrize("rows", [40, 2000])
@pytest.mark.parametrize("kind", ["identical", "noisy", "growing", "batches"])
def test_gross_failures_are_caught_early_and_told_once(kind, rows, builds, apart):
    options = {"apart": apart, "is_batch": kind == "batches"}
    if kind in ("identical", "growing"):
        options["seed"] = 0
        step = rows // (builds + 1) if kind == "growing" else 0
        history = [orders(day, rows - step * (builds - day), **options) for day in range(builds)]
    else:
        history = noisy(builds, rows, **options)
    assert told(orders(builds, rows + 1, **options), history) == []
    assert told(orders(builds, rows // 2, **options), history) == [ROW_COUNT]
    assert told(orders(builds, rows, times=2, **options), history) == [MEAN]
    assert told(orders(builds, rows, nulls=0.9, **options), history) == [NULLS]


def test_echoes_count_as_drifted_and_departures_are_told_in_plain_figures():
    history = [orders(day, 4870 + 10 * (day * 7 % 18)) for day in range(18)]
    assessment = judge(orders(18, 2501, nulls=0.9), history)
    assert assessment.drifted >= {ROW_COUNT, SUM, NULLS}
    assert [describe("orders", departure) for departure in assessment.departures] == [
        "orders has 2,501 rows; the last 14 builds had 4,880 to 5,040",
        "orders.email is null in 90% of rows; the last 14 builds had none",
    ]
    assert {e.metric for e in assessment.expectations if e.is_met and e.basis} == set()


def test_too_little_history_says_so():
    assessment = judge(orders(3, 1), noisy(3))
    assert assessment.why_not == "it has 3 earlier builds, and needs 5"
    assert (assessment.builds, assessment.drifted) == (3, frozenset())


def test_reruns_are_not_drift_and_do_not_narrow_the_bands():
    history = [orders(day, rows) for day, rows in enumerate([700, 1300, 900, 1500, 800, 1100])]
    reruns = [replace(history[-1], at=history[-1].at + timedelta(minutes=n)) for n in range(30)]
    after = judge(orders(6, 1450), history + reruns)
    assert after.expectations == judge(orders(6, 1450), history).expectations
    assert after.drifted == set()
    publish(history, orders(6, 10), Acceptance.ONE_OFF)
    jittered = with_column(history[-1], "amount", sum=history[-1].columns["amount"].sum + 1e-10)
    assert told(jittered, history) == []


@pytest.mark.parametrize("apart", [3, DAY])
def test_a_growing_table_may_pause_or_catch_up_but_not_shrink_or_double(apart):
    history = [orders(day, 200 * (day + 1), seed=0, apart=apart) for day in range(7)]
    verdicts = {
        rows: told(orders(7, rows, seed=0, apart=apart), history)
        for rows in (1250, 1400, 1600, 1800, 2800)
    }
    assert verdicts == {1250: [ROW_COUNT], 1400: [], 1600: [], 1800: [], 2800: [ROW_COUNT]}


def test_a_growing_table_catches_up_after_a_week_without_builds():
    history = [orders(day, 200 * (day + 1), seed=0) for day in range(7)]
    assert told(orders(13, 2800, seed=0), history) == []


def test_a_growing_table_is_judged_by_its_new_rows():
    history = [orders(day, 200 * (day + 1), seed=0) for day in range(20)]
    today = orders(20, 4200, seed=0)
    doubled_today = today.columns["amount"].mean * 22 / 21
    assert told(with_column(today, "amount", mean=doubled_today), history) == [MEAN]


@pytest.mark.parametrize("apart", [3, DAY])
def test_a_weekly_rhythm_is_learned_from_one_warned_weekend(apart):
    history, alarms = [], []
    for day in range(31):
        rows = (200 if day % 7 >= 5 else 1000) + day * 13 % 40
        if publish(history, orders(day, rows, is_batch=True, apart=apart)):
            alarms.append(day)
    assert alarms == [5]
    assert told(orders(31, 500, is_batch=True, apart=apart), history) == [ROW_COUNT]


def test_a_daily_rhythm_is_learned_from_the_wanted_hours():
    def hour(number):
        rows = (300 if 8 <= number % 24 < 20 else 60) + number * 7 % 11
        return orders(number, rows, apart=3600, is_batch=True)

    moments = [MONDAY + timedelta(hours=number) for number in range(24 * 70 + 9)]
    chosen = wanted(moments[:-1], moments[-1])
    now = len(moments) - 1
    assert len(chosen) <= 70
    assert {now - 1, now - 24, now - 24 * 7, now - 24 * 28} <= set(chosen)
    history = [hour(number) for number in chosen]
    assert told(hour(now), history) == []
    assert told(replace(hour(now), row_count=150), history) == [ROW_COUNT]
    assert wanted([], MONDAY) == []


def test_the_length_of_a_batch_explains_but_never_alarms():
    history = noisy(10, is_batch=True)
    late = {"is_batch": True, "covers_seconds": 3 * DAY}
    assert told(orders(12, 3000, **late), history) == []
    assert told(orders(12, 1000, **late), history) == []
    assert told(orders(10, 3000, is_batch=True), history) == [ROW_COUNT]
    assert told(orders(10, 30, is_batch=True, covers_seconds=3600), history) == []
    (departure,) = judge(orders(12, 9000, **late), history).departures
    assert describe("orders", departure).endswith(
        "even allowing for its 3 days against the usual 1 day"
    )


def test_the_dates_in_a_batch_tell_its_length_when_the_clock_does_not():
    def batch(run, rows, last_day):
        profile = orders(run, rows, is_batch=True, apart=3)
        return with_column(profile, "placed_at", family=Family.TIME, max=last_day * DAY)

    history = [batch(day, 1000 + day % 3, day) for day in range(8)]
    assert told(batch(8, 3000, 10), history) == []
    assert told(batch(8, 3000, 8), history) == [ROW_COUNT]


def test_an_empty_batch_departs_only_for_a_period_that_always_had_rows():
    history = noisy(8, is_batch=True)
    assert told(orders(8, 0, is_batch=True), history) == [ROW_COUNT]
    assert publish(history, orders(7.01, 0, is_batch=True, covers_seconds=600, seed=0)) == set()
    assert told(orders(8, 1000, is_batch=True), history) == []
    assert told(orders(8, 500, is_batch=True), history) == [ROW_COUNT]
    history.insert(3, orders(3, 0, is_batch=True))
    assert told(orders(8, 0, is_batch=True), history[:-1]) == []


def test_a_backfill_is_judged_by_the_periods_around_it():
    history = [orders(day, round(100 * 1.1**day), is_batch=True) for day in range(25)]
    assert told(orders(2, 125, is_batch=True, seed=99), history) == []
    assert told(orders(2, 30, is_batch=True, seed=99), history) == [ROW_COUNT]


def test_a_rare_new_value_passes_and_a_shifted_or_respelled_mix_does_not():
    history = noisy(10)
    assert told(orders(10, 1000, statuses={**STATUSES, "held": 0.02}), history) == []
    assert told(orders(10, 1000, statuses={"paid": 3, "open": 6, "void": 1}), history) == [MIX]
    respelled = orders(10, 1000, statuses={**STATUSES, "Paid": 0.03, "Open": 0.03})
    (departure,) = judge(respelled, history).departures
    assert describe("orders", departure).endswith("never had 'Open' or 'Paid'")


def test_calendar_columns_and_rough_distinct_counts_pass():
    def batch(day, month, error):
        profile = orders(day, 1000, is_batch=True)
        profile = with_column(profile, "email", distinct_count=round(1000 * error))
        return with_column(profile, "order_month", mean=month, min=month, max=month, stddev=0.0)

    assert told(batch(9, 2, 1.2), [batch(day, 1, 0.8) for day in range(9)]) == []


@pytest.mark.parametrize("odd", [None, math.nan, math.inf, -math.inf, 0.0, 1e308, -1e308])
@pytest.mark.parametrize("name", ["mean", "sum", "stddev", "min", "max", "null_share"])
def test_odd_figures_do_not_stop_the_others_being_judged(name, odd):
    history = noisy(8, 50)
    history[6] = with_column(history[6], "amount", **{name: odd})
    assessment = judge(with_column(orders(8, 50, nulls=0.9), "amount", **{name: odd}), history)
    assert NULLS in assessment.drifted
    assert all(math.isfinite(e.low) and math.isfinite(e.high) for e in assessment.expectations)


def test_a_column_that_appears_or_changes_family_is_not_judged():
    today = with_column(with_column(orders(8, 1000), "tax", mean=1.0), "email", family=Family.OTHER)
    assessment = judge(today, noisy(8))
    assert (sorted(assessment.unjudged), assessment.drifted) == (["email", "tax"], set())


def test_a_reset_drops_the_history_of_its_columns_only():
    history = noisy(8)
    changed = orders(8, 300, times=100, resets=frozenset({"amount", None}))
    assert judge(changed, history).drifted == set()
    history.append(changed)
    assessment = judge(orders(9, 300, times=100, nulls=0.9), history)
    assert (assessment.unjudged, assessment.drifted) == (
        ["amount"],
        {NULLS, Metric("email", "distinct_count")},
    )


@pytest.mark.parametrize("is_batch", [False, True])
@pytest.mark.parametrize(
    ("metric", "change", "further"),
    [
        (ROW_COUNT, {"rows": 500}, {"rows": 240}),
        (MEAN, {"times": 2}, {"times": 4}),
        (NULLS, {"nulls": 0.4}, {"nulls": 0.9}),
        (MIX, {"statuses": {"paid": 1, "new": 1}}, {"statuses": {"new": 1}}),
    ],
)
class TestAcceptance:
    @pytest.fixture
    def day(self, is_batch):
        return lambda number, **change: orders(
            number, **{"rows": 1000, **change}, is_batch=is_batch
        )

    def test_a_one_off_departs_again(self, day, is_batch, metric, change, further):
        history = noisy(10, is_batch=is_batch)
        for number in range(10, 20):
            assert metric in publish(history, day(number, **change), Acceptance.ONE_OFF)
        assert told(day(20), history) == []

    def test_a_new_normal_is_checked_at_once(self, day, is_batch, metric, change, further):
        history = noisy(10, is_batch=is_batch)
        publish(history, day(10, **change), Acceptance.NEW_NORMAL)
        assert told(day(11, **change), history) == []
        assert told(day(11, **further), history) == [metric]
        assert told(day(11), history) == [metric]

    def test_a_warning_is_given_once(self, day, is_batch, metric, change, further):
        history = noisy(10, is_batch=is_batch)
        days = [change] * 3 + [{}] * 2 + [change, further]
        drifted = [metric in publish(history, day(10 + n, **each)) for n, each in enumerate(days)]
        assert drifted == [True, False, False, False, False, True, True]


def test_the_same_stores_in_each_batch_are_judged_by_their_history_and_not_their_spread():
    def batch(day, times=1.0):
        sales = [1.2**store * (1 + day % 3 / 100) * times for store in range(30)]
        return replace(orders(day, 30, is_batch=True), columns={"amount": number("amount", sales)})

    history = [batch(day) for day in range(7)]
    assert (told(batch(7), history), told(batch(7, times=2), history)) == ([], [MEAN])


def test_a_change_of_unit_shows_in_values_on_both_sides_of_zero():
    def build(day, times=1):
        chance = random.Random(day)
        halves = [chance.gauss(0, 10) * times for _ in range(100)]
        column = number("amount", [*halves, *(-half for half in halves)])
        return replace(orders(day, 200), columns={"amount": column})

    history = [build(day) for day in range(8)]
    assert told(build(8), history) == []
    assert told(build(8, times=100), history) == [Metric("amount", "stddev")]


def test_a_value_that_the_mix_does_not_name_counts_as_new_in_a_settled_list():
    history = noisy(20, 20, is_batch=True, statuses={"paid": 1, "open": 1})
    today = orders(20, 20, is_batch=True)
    known = with_column(today, "status", mix={"paid": 0.95}, distinct_count=2)
    assert "new values" not in "".join(describe("t", d) for d in judge(known, history).departures)
    unknown = with_column(today, "status", mix={"paid": 0.5, "open": 0.4}, distinct_count=4)
    assert [describe("orders", d) for d in judge(unknown, history).departures] == [
        "orders.status has new values in 10% of rows; "
        "that is one batch, where the last 20 batches had only 'open' and 'paid'"
    ]


@pytest.mark.parametrize("is_batch", [False, True])
def test_any_history_gives_ordered_bands_and_a_reason_for_each_departure(is_batch):
    chance = random.Random(0)
    for _ in range(40):
        history, day = [], 0.0
        for _ in range(25):
            day += chance.choice([0, 1e-4, 0.04, 1, 1, 1, 9, -3 * is_batch])
            build = orders(
                day,
                chance.choice([0, 1, 3, 30, 30, 30, 31, 200]),
                seed=chance.randrange(3),
                times=chance.choice([1, 1, 1, 0, -1, 1e-9, 1e12]),
                nulls=chance.choice([0, 0, 0.5, 1]),
                statuses=chance.choice([STATUSES, STATUSES, {"new": 1}]),
                is_batch=is_batch,
                covers_seconds=chance.choice([None, 0, 5, DAY, 9 * DAY]) if is_batch else None,
                resets=frozenset(chance.choices([None, "amount"], k=chance.random() < 0.05)),
            )
            assessment = judge(build, history)
            assert all(-math.inf < e.low <= e.high < math.inf for e in assessment.expectations)
            assert bool(assessment.departures) == bool(assessment.drifted)
            assert all(d.basis in describe("t", d) and d.basis for d in assessment.departures)
            publish(history, build, chance.choice(list(Acceptance)))


def test_a_trend_is_not_followed_far_across_a_long_pause():
    history = [orders(n, 1000 - 40 * n + n % 2 * 50, apart=300, seed=0) for n in range(14)]
    rows = judge(orders(365, 500, seed=0), history).expectations[0]
    assert (rows.is_met, rows.high < 1000) == (True, True)
    assert told(orders(365, 20, seed=0), history) == [ROW_COUNT]


@pytest.mark.parametrize(
    ("shares", "warnings"), [((0.2, 0.6, 0.4, 0.5, 0.3), 3), ((0.5, 0.5, 0.5, 0.5, 0.5), 5)]
)
def test_a_figure_that_comes_and_goes_stops_warning_and_a_repeated_fault_does_not(shares, warnings):
    history = noisy(10)
    days = [share for spike in shares for share in (spike, 0, 0, 0, 0)]
    drifted = [publish(history, orders(10 + n, 1000, nulls=share)) for n, share in enumerate(days)]
    assert sum(NULLS in each for each in drifted) == warnings


def test_a_wide_table_alarms_no_more_than_a_narrow_one():
    chance = random.Random(0)

    def build(day):
        columns = {
            f"c{n}": ColumnProfile(
                name=f"c{n}", family=Family.NUMBER, mean=chance.gauss(0, 1), stddev=5.0, min=-20.0
            )
            for n in range(200)
        }
        return Profile(
            at=MONDAY + timedelta(days=day), row_count=25, columns=columns, is_batch=True
        )

    builds = [build(day) for day in range(45)]
    assert [day for day in range(5, 45) if told(builds[day], builds[:day])] == []


def test_sensitivity_sets_the_size_of_a_departure():
    history = noisy(20)
    caught = {
        sensitivity: [
            times
            for times in (1.25, 1.4, 2)
            if assess(orders(20, 1000, times=times), history, sensitivity).departures
        ]
        for sensitivity in Sensitivity
    }
    assert caught == {"high": [1.25, 1.4, 2], "medium": [1.4, 2], "low": [2]}
