"""Small pipelines that are added to a project, so that it has every channel to edit.

Each lane has its own macros, package macro, var, seed, staging model, mart and incremental model.
Lanes share only source tables, so one build can hold an edit to each.
"""

from __future__ import annotations

import json

import yaml

from judgement_copies import Copy

KIT = "planted_kit"
FUNCTION = "create or replace macro planted_rounded(x) as round(x, 2)"
_STAGING = ("table", "view", "ephemeral")
_EVENTS = """
select id::int as id, ['card', 'cash', 'wire'][1 + id % 3] as kind,
       (1 + (id * 7 + {day}) % 9)::int as quantity,
       if(id % 11 = 0, null, (id * 37 + {day}) % 200 + 0.25)::decimal(12, 2) as amount,
       {day} as loaded_on
from range({first}, {last}) as ids (id)
"""
SOURCES = f"""
create schema planted;
create table planted.events as {_EVENTS.format(day=1, first=1, last=61)};
create table planted.arrivals as from planted.events
"""
# Half of them update stored keys.
NEW_ROWS = f"insert into planted.arrivals {_EVENTS.format(day=2, first=51, last=71)}"

_MACROS = {
    "net": "{% macro planted_net_N(x) %}({{ x }} * 3 - 2){% endmacro %}",
    "fee": "{% macro planted_fee_N(x) %}"
    "{{ return(adapter.dispatch('planted_fee_N')(x)) }}{% endmacro %}\n"
    "{% macro default__planted_fee_N(x) %}coalesce({{ x }} + 5, 0){% endmacro %}",
    "batch": "{% macro planted_batch_N(x) %}({{ x }} * 1 + 0){% endmacro %}",
    "strategy": """{% macro get_incremental_planted_N_sql(arguments) %}
delete from {{ arguments.target_relation }}
where id in (select id from {{ arguments.temp_relation }});
insert into {{ arguments.target_relation }}
select id, kind, quantity * 1, amount, loaded_on from {{ arguments.temp_relation }}
{% endmacro %}""",
}
_TAX = """{% macro planted_tax_N(x) %}\
{{ return(adapter.dispatch('planted_tax_N', 'planted_kit')(x)) }}{% endmacro %}
{% macro default__planted_tax_N(x) %}\
(case when {{ x }} > 50 then {{ x }} * 0.2 else 0 end){% endmacro %}
"""
_MODELS = {
    "staged": """{{ config(materialized='STAGING') }}
with priced as (
    select e.id, e.kind, e.quantity, e.amount, r.rate
    from {{ source('planted', 'events') }} as e
    join {{ ref('planted_rates_N') }} as r on e.kind = r.kind
    where e.quantity >= {{ var('planted_floor_N') }} and e.id > 2
)
select id, kind, quantity, rate,
    {{ planted_net_N('amount') }} as net,
    {{ planted_fee_N('amount') }} as fee,
    {{ planted_kit.planted_tax_N('amount') }} as tax
from priced
""",
    "mart": """{{ config(materialized='table') }}
select kind, count(*) as events, sum(net * rate) as net, sum(fee) as fee, sum(tax) as tax,
    ROUNDED(sum(quantity / 4)::double) as boxes
from {{ ref('planted_staged_N') }}
group by kind
""",
    "log": """{{ config(
    materialized='incremental', unique_key='id', incremental_strategy='STRATEGY'
) }}
select id, kind, quantity,
    {% if is_incremental() %}{{ planted_batch_N('amount') }}{% else %}amount{% endif %}
        ::decimal(12, 2) as amount,
    loaded_on
from {{ source('planted', 'arrivals') }}
{% if is_incremental() %}where loaded_on > (select max(loaded_on) from {{ this }}){% endif %}
""",
}
_RATES = "kind,rate,note\ncard,1.25,online\ncash,1.5,counter\nwire,0.75,bank\ngift,2.5,unused\n"


def plant(project: Copy, lanes: int) -> None:
    settings = yaml.safe_load((project.path / "dbt_project.yml").read_text())
    models, macros, seeds = (
        settings.get(f"{kind}-paths", [f"{kind}s"])[0] for kind in ("model", "macro", "seed")
    )
    tables = [{"name": "events"}, {"name": "arrivals"}]
    files = {
        f"{models}/planted/sources.yml": json.dumps(
            {"sources": [{"name": "planted", "tables": tables}]}
        ),
        f"{KIT}/dbt_project.yml": f"name: {KIT}\nversion: 1.0.0\non-run-start:\n- {FUNCTION}\n",
    }
    settings["vars"] = settings.get("vars") or {}
    for lane in range(lanes):
        texts = {f"{macros}/planted_{name}_N.sql": text for name, text in _MACROS.items()}
        texts |= {f"{models}/planted/planted_{name}_N.sql": sql for name, sql in _MODELS.items()}
        texts |= {f"{KIT}/macros/planted_tax_N.sql": _TAX, f"{seeds}/planted_rates_N.csv": _RATES}
        if lane % 2:
            del texts[f"{macros}/planted_strategy_N.sql"]
        for name, text in texts.items():
            files[name.replace("_N", f"_{lane}")] = (
                text.replace("STAGING", _STAGING[lane % 3])
                .replace("STRATEGY", "delete+insert" if lane % 2 else "planted_N")
                .replace("ROUNDED", "" if lane else "planted_rounded")
                .replace("_N", f"_{lane}")
            )
        settings["vars"][f"planted_floor_{lane}"] = 3
    files["dbt_project.yml"] = yaml.safe_dump(settings, sort_keys=False, width=1000)
    listing = project.path / "dependencies.yml"
    if not (listing.exists() and "packages:" in listing.read_text()):
        listing = project.path / "packages.yml"
    packages = (listing.exists() and yaml.safe_load(listing.read_text())) or {}
    packages["packages"] = [*(packages.get("packages") or []), {"local": KIT}]
    project.write({**files, listing.name: yaml.safe_dump(packages)})
    with project.connect() as connection:
        connection.execute(SOURCES)
