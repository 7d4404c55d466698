"""Made-up orders with growth, a weekly and a monthly rhythm, and days that differ by chance."""

from __future__ import annotations

import math
from datetime import date, timedelta
from random import Random

from drift_accuracy_series import Connection

DAYS = 70
_NORMAL = "sqrt(-2 * ln(random())) * cos(2 * pi() * random())"


def generate(warehouse: Connection, chance: Random) -> list[date]:
    """Fills the table `source`, and returns the days on which it is built."""
    start = date(2025, 1, 1) + timedelta(days=chance.randrange(365))
    size = math.exp(chance.uniform(math.log(100), math.log(3000)))
    growth, inflation = chance.uniform(-0.003, 0.015), chance.uniform(0, 0.003)
    weekend, weekend_price = chance.choice([1, 0.8, 0.6, 0.3, 1.4]), chance.uniform(0.9, 1.2)
    wave, noise = chance.uniform(0, 0.1), chance.uniform(0.02, 0.08)
    days, plans = [start + timedelta(days=number) for number in range(DAYS)], []
    for number, day in enumerate(days):
        is_weekend = day.weekday() >= 5
        rows = size * math.exp(growth * number + chance.gauss(0, noise))
        rows *= (weekend if is_weekend else 1) * (1 + wave * math.sin(2 * math.pi * number / 30))
        price = 40 * math.exp(inflation * number + chance.gauss(0, noise / 2))
        price *= weekend_price if is_weekend else 1
        web = 0.5 + 0.001 * number + 0.08 * is_weekend + chance.gauss(0, 0.015)
        plans.append(
            f"(date '{day}', {round(chance.gauss(rows, math.sqrt(rows)))}, {price}, {web})"
        )
    warehouse.execute(f"select setseed({chance.random()})")
    warehouse.execute(f"""
        create or replace table source as
        select
            row_number() over () as order_id,
            day + to_seconds(floor(random() * 86400)::int) as placed_at,
            price * exp({chance.uniform(0.3, 1)} * {_NORMAL}) as amount,
            1 + floor(-2 * ln(random()))::int as quantity,
            if(random() < 0.6, null, round(random() * 0.3, 2)) as discount,
            if(random() < web, 'web', if(random() < 0.7, 'app', 'store')) as channel,
            ['PAID', 'OPEN', 'SENT', 'VOID', 'HELD'][1 + floor(pow(random(), 3) * 4.01)::int]
                as status,
            if(random() < {chance.choice([0, 0.02, 0.1])}, null,
                'user' || floor(random() * 50000)::int || '@example.com') as email,
            'Town ' || floor(pow(random(), 2) * 300)::int as city,
            random() < 0.1 as is_gift
        from (select *, unnest(range(n)) from (values {", ".join(plans)}) plans(day, n, price, web))
    """)
    skipped = chance.choice([0, 0, 0.1])
    return [day for day in days if chance.random() >= skipped]
