"""Changes to a model's columns, each in a small family of models, all in one build."""

from dataclasses import dataclass, field

import pytest

FULL = "select 1 as id, 'north' as region, 10 as total, {'zip': '1', 'city': 'a'} as address"
DROPPED = FULL.replace(" 'north' as region,", "")
RENAMED = FULL.replace("as region", "as area")
INCREMENTAL = "{{ config(materialized='incremental') }}"
VIEW = "{{ config(materialized='view') }}"
HEADER = "{{ config(sql_header='create temp macro f(x) as x;') }}"
DBT_CONTRACT = """
models:
  - name: dbt_contract_c
    config: {contract: {enforced: true}}
    columns:
      - {name: id, data_type: int}
      - {name: region, data_type: text}
      - {name: total, data_type: int}
"""
ONLY_A_BUILD_CAN_TELL = ("hook_drops_p", "fixed_with_header_c")
BROKEN, AFFECTED, POSSIBLY = "broken", "affected", "possibly_affected"
MACROS = """
{% macro every_column(relation) %}
  {{ adapter.get_columns_in_relation(relation) | map(attribute='name') | join(', ') if execute }}
{% endmacro %}
{% macro in_the_north() %} region = 'north' {% endmacro %}
"""


@dataclass
class Case:
    """`<x>` refers to the family's model x. `p` is the parent, and is selected with `selected`."""

    models: dict
    parent: str
    outcome: str
    reached: dict
    edits: dict = field(default_factory=dict)
    selected: tuple = ()
    exposures: dict = field(default_factory=dict)
    contracts: dict = field(default_factory=dict)


CHAIN = {
    "b": "select * from <p>",
    "c": "select id from <b> where region = 'north'",
    "d": "select id from <b>",
}
READER = {"c": "select id, region from <p>"}
FIX = {"c": "select id, area as region from <p>"}
CASES = {
    "unread": Case({"c": "select id from <p>"}, DROPPED, "allowed", {}),
    "read": Case(
        READER | {"g": "select id from <c>"},
        DROPPED,
        "escalated",
        {"c": BROKEN, "g": BROKEN, "board": BROKEN},
        exposures={"board": ("c", None, {})},
    ),
    "star": Case(CHAIN, DROPPED, "escalated", {"b": AFFECTED, "c": BROKEN}),
    "star_unread": Case(
        {"b": VIEW + CHAIN["b"], "d": CHAIN["d"]}, DROPPED, "allowed", {"b": AFFECTED}
    ),
    "by_macro": Case(
        {"c": "select id from <p> where {{ in_the_north() }}"}, DROPPED, "escalated", {"c": BROKEN}
    ),
    "adaptive": Case(
        {"c": "select {{ every_column(ref('NAME_p')) }} from <p>"},
        DROPPED,
        "allowed",
        {"c": AFFECTED},
    ),
    "qualified": Case({"c": "select NAME_p.id from <p>"}, DROPPED, "allowed", {}),
    "ephemeral": Case(
        {
            "e": "{{ config(materialized='ephemeral') }} select * from <p>",
            "c": "select region from <e>",
        },
        DROPPED,
        "escalated",
        {"e": AFFECTED, "c": BROKEN},
    ),
    "other_branch": Case(
        {
            "c": INCREMENTAL
            + "select id from <p> {% if is_incremental() %} where region = '' {% endif %}"
        },
        DROPPED,
        "escalated",
        {"c": BROKEN},
    ),
    "stored_star": Case(
        {"c": INCREMENTAL + "select * from <p>"}, DROPPED, "escalated", {"c": BROKEN}
    ),
    "struct_field": Case(
        {"c": "select address.zip from <p>", "d": "select address.city from <p>"},
        FULL.replace("'zip': '1', ", ""),
        "escalated",
        {"c": BROKEN, "d": AFFECTED},
    ),
    "retyped": Case(
        {"c": "select total + 1 as n from <p>", "d": "select total from <p>"},
        FULL.replace("10", "'ten'"),
        "escalated",
        {"c": BROKEN, "d": AFFECTED},
    ),
    "ambiguous": Case(
        {"c": "select id, note from <p>, (select 'n' as note)"},
        FULL + ", 'x' as note",
        "escalated",
        {"c": BROKEN},
    ),
    "union": Case(
        {"c": f"select * from <p> union all {FULL}"}, DROPPED, "escalated", {"c": BROKEN}
    ),
    "child_contract": Case(
        {"c": "select * from <p>"},
        DROPPED,
        "escalated",
        {"c": BROKEN},
        contracts={"c": "properties: [{name: id}, {name: region}, {name: total}, {name: address}]"},
    ),
    "fixed": Case(READER, RENAMED, "allowed", {"c": AFFECTED}, FIX, ("c",)),
    "fix_unselected": Case(READER, RENAMED, "escalated", {"c": BROKEN}, FIX),
    "fix_fails": Case(
        READER, RENAMED, "blocked", {"c": BROKEN}, {"c": "select aera from <p>"}, ("c",)
    ),
    "fix_breaks_next": Case(
        READER | {"g": "select region from <c>"},
        RENAMED,
        "escalated",
        {"c": AFFECTED, "g": BROKEN},
        {"c": "select id, area from <p>"},
        ("c",),
    ),
    "fixed_all_the_way": Case(
        READER | {"g": "select region from <c>"},
        RENAMED,
        "allowed",
        {"c": AFFECTED, "g": AFFECTED},
        {"c": "select id, area from <p>", "g": "select area as region from <c>"},
        ("c", "g"),
    ),
    "two_parents": Case(
        {"q": "select 1 as id, 2 as n", "c": "select region, n from <p> join <q> using (id)"},
        RENAMED,
        "allowed",
        {"c": AFFECTED},
        {
            "q": "select 1 as id, 2 as m",
            "c": "select area as region, m as n from <p> join <q> using (id)",
        },
        ("q", "c"),
    ),
    "other_parent_refused": Case(
        {
            "q": "select 1 as id, 2 as n",
            "c": "select region, n from <p> join <q> using (id)",
            "d": "select n from <q>",
        },
        RENAMED,
        "escalated",
        {"c": AFFECTED},
        {
            "q": "select 1 as id, 2 as m",
            "c": "select area as region, m as n from <p> join <q> using (id)",
        },
        ("q", "c"),
    ),
    "reader_unhooked": Case(READER, DROPPED, "escalated", {"c": BROKEN}, {"c": "select 1 as id"}),
    "needs_header": Case(
        {"c": HEADER + "select f(region) as r from <p>"},
        DROPPED,
        "escalated",
        {"c": BROKEN},
    ),
    "exposures": Case(
        {},
        DROPPED,
        "escalated",
        {"needs": BROKEN, "silent": POSSIBLY},
        exposures={
            "needs": ("p", ["Region"], {}),
            "other": ("p", ["id"], {}),
            "silent": ("p", None, {}),
        },
    ),
    "exposure_elsewhere": Case({}, DROPPED, "allowed", {}, exposures={"other": ("p", ["id"], {})}),
    "exposure_silent": Case(
        {}, DROPPED, "escalated", {"silent": POSSIBLY}, exposures={"silent": ("p", None, {})}
    ),
    "exposure_type": Case(
        {"b": CHAIN["b"]},
        FULL.replace("10", "'10'"),
        "escalated",
        {"b": AFFECTED, "typed": BROKEN},
        exposures={"typed": ("b", ["total"], {"expected_types": {"total": "number"}})},
    ),
    "new_values": Case(
        {"c": "select total from <p>", "d": "select id from <p>"},
        FULL.replace("10", "11"),
        "allowed",
        {"c": AFFECTED},
    ),
    "new_filter": Case(
        {"d": "select id from <p>"}, FULL + " where 1 > 0", "allowed", {"d": AFFECTED}
    ),
    "refactor": Case(READER, f"with same as ({FULL}) select * from same", "allowed", {}),
    "moved": Case(READER, "{{ config(schema='mart') }}" + DROPPED, "escalated", {"c": BROKEN}),
    "reordered": Case(
        {"c": "select a from <p> as t (a, b)"},
        FULL.replace("1 as id, 'north' as region", "'north' as region, 1 as id"),
        "allowed",
        {"c": AFFECTED},
    ),
    "hook_drops": Case(
        READER,
        "{{ config(post_hook='alter table {{ this }} drop region') }}" + FULL,
        "escalated",
        {"c": BROKEN},
    ),
    "hook_reads": Case(
        {"c": """{{ config(pre_hook="select region from <p>") }} select id from <p>"""},
        DROPPED,
        "escalated",
        {"c": BROKEN},
    ),
    "indexed": Case(
        {"c": "{{ config(indexes=[{'columns': ['region']}]) }} select * from <p>"},
        DROPPED,
        "escalated",
        {"c": BROKEN},
    ),
    "dbt_contract": Case(
        {"c": "select * exclude (address) from <p>"}, DROPPED, "escalated", {"c": BROKEN}
    ),
    "stored_type": Case(
        {"c": INCREMENTAL + "select total from <p>"},
        FULL.replace("10", "'ten'"),
        "escalated",
        {"c": BROKEN},
    ),
    "fixed_with_header": Case(
        {"c": HEADER + "select f(region) as r from <p>"},
        RENAMED,
        "allowed",
        {"c": AFFECTED},
        {"c": HEADER + "select f(area) as r from <p>"},
        ("c",),
    ),
    "blocked_first": Case(
        READER,
        DROPPED.replace("1 as id", "null::int as id"),
        "blocked",
        {"c": BROKEN},
        contracts={
            "p": "properties: [{name: id, required: true}]\n"
            "customProperties: [{property: extraColumns, value: allow}]"
        },
    ),
}


@pytest.fixture(scope="module")
def story(shared_project):
    project = shared_project

    def write(name, models):
        for model, sql in models.items():
            for other in "pqbce":
                sql = sql.replace(f"<{other}>", f"{{{{ ref('NAME_{other}') }}}}")
            project.model(f"{name}_{model}", sql.replace("NAME", name))

    project.write("macros/helpers.sql", MACROS)
    project.write("models/schema.yml", DBT_CONTRACT)
    for name, case in CASES.items():
        write(name, {"p": FULL} | case.models)
        for exposure, (model, columns, settings) in case.exposures.items():
            project.exposure(f"{name}_{exposure}", f"{name}_{model}", columns, **settings)
        for model, contract in case.contracts.items():
            project.contract(f"{name}_{model}", contract)
    first = project.build()
    assert first.success, first.output
    for name, case in CASES.items():
        write(name, {"p": case.parent} | case.edits)
    selection = [
        f"{name}_{model}" for name, case in CASES.items() for model in ("p", *case.selected)
    ]
    checked = project.check("--read-only", "--select", " ".join(selection))
    return checked, project.build("--select", *selection)


@pytest.mark.parametrize("name", CASES)
def test_the_build_knows_who_breaks(shared_project, story, name):
    case, (_, build) = CASES[name], story
    assert build.outcome(f"{name}_p") == case.outcome, build.trace(f"{name}_p")["reason"]
    assert build.reached(f"{name}_p") == {f"{name}_{who}": how for who, how in case.reached.items()}
    expected = case.parent if case.outcome == "allowed" else FULL
    live, wanted = (
        shared_project.sql(f"from ({sql}) as t select t") for sql in (f"from {name}_p", expected)
    )
    assert live == wanted
    if case.outcome == "allowed":
        assert all(build.outcome(f"{name}_{model}") == "allowed" for model in case.selected)


def test_check_gave_the_same_decisions(story):
    checked, build = story

    def gist(report):
        return {
            d["asset"]: (
                d["outcome"],
                d["risk"],
                {(i["consumer"], i["status"]) for i in d["impacts"]},
            )
            for d in report["decisions"]
            if d["asset"] not in ONLY_A_BUILD_CAN_TELL
        }

    assert gist(checked) == gist(build.report)
    undecided = {d["asset"] for d in checked["decisions"] if d["outcome"] == "error"}
    assert "hook_drops_p" in undecided


def test_the_refusal_names_the_child_its_exposures_and_the_path(story):
    _, build = story
    message = build.output.split("contract_guard escalated read_p:")[1].split("Trace:")[0]
    assert 'read_c: it does not bind: Referenced column "region" not found' in message
    assert "Broken: 2 models: read_c, read_g" in message
    assert "Exposure: read_board, owned by read_board team: broken" in message
    paths = {row["consumer"]: row["path"] for row in build.impacts if row["asset"] == "star_p"}
    assert paths["star_c"] == "star_p.region -> star_b.region -> star_c"
    assert "not selected in this run" in build.trace("fix_unselected_p")["reason"]
    assert "fix_breaks_next_g: it does not bind" in build.trace("fix_breaks_next_p")["reason"]
