import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.core import yaml_document
from contract_guard.core.yaml_document import editable
from contract_guard.core.yaml_splice import as_text, spliced

TEXT = """\
---
# Ordérs 😀
version:   1.0.0  # bump me
flags: {country: NO,  code: 010}
shared: &money
  type: "DECIMAL(9,2)"
  required: yes
codes: &codes [a, b]
properties:
    # The key
    - name: id
      tags: [
        a,  # first
        b
      ]

    # Old
    - name: legacy  # unused
      values: *codes
    - {name: 'net', <<: *money}
    - <<: *money
      name: gross
      query: |  # kept
        select count(*)
          from {object} where gross < 0
# The end
"""


def edited(text, edit):
    root = yaml_document.parse(text, "c.yml")
    value = editable(root.value)
    edit(value)
    return spliced(text, root, value, "c.yml")


def at(document, index):
    return document["properties"][index]


EDITS = {
    "value": (lambda d: d.put("VERSION", "2.0"), "1.0.0  #", "'2.0'  #"),
    "quotes": (lambda d: at(d, 2).put("name", "nett"), "'net'", "'nett'"),
    "flow key": (lambda d: d["flags"].put("t", "A(1,2)"), "010}", "010,  t: 'A(1,2)'}"),
    "flow item": (lambda d: at(d, 0)["tags"].append("no"), " b\n", " b,\n        'no'\n"),
    "first key": (lambda d: at(d, 1).discard("name"), "name: legacy  # unused\n      v", "v"),
    "removed": (
        lambda d: d["properties"].pop(1),
        "    - name: legacy  # unused\n      values: *codes\n",
        "",
    ),
    "added": (
        lambda d: d["properties"].append({"name": "on", "quality": [{"mustBe": 0}]}),
        "# The end",
        "    - name: 'on'\n      quality:\n        - mustBe: 0\n# The end",
    ),
    "alias": (lambda d: at(d, 1)["values"].append("c"), "*codes", "[a, b, c]"),
    "override": (lambda d: at(d, 2).put("type", "INT"), "<<: *money}", "<<: *money, type: INT}"),
    "unmerged": (
        lambda d: at(d, 2).discard("type"),
        "<<: *money}",
        "required: yes}",
    ),
    "block text": (
        lambda d: at(d, 3).put("query", at(d, 3)["query"].replace("gross", "total")),
        "where gross",
        "where total",
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_only_its_own_text(name, newline):
    edit, old, new = EDITS[name]
    assert TEXT.count(old) == 1
    text, expected = (t.replace("\n", newline) for t in (TEXT, TEXT.replace(old, new)))
    assert edited(text, edit) == expected


def test_editing_an_anchor_leaves_its_other_uses_as_they_were():
    result = edited(TEXT, lambda d: d["codes"].append("c"))
    assert result == TEXT.replace("[a, b]", "[a, b, c]").replace("*codes", "[a, b]")


def test_a_moved_entry_takes_its_comments_along():
    text = "l:\n  # one\n  - a  # 1\n  # two\n  - b\n"
    assert edited(text, lambda d: d["l"].reverse()) == "l:\n  # two\n  - b\n  # one\n  - a  # 1\n"


def test_json_stays_json():
    text = json.dumps({"l": [{"name": "a"}]}, indent=2)
    result = edited(text, lambda d: d["l"].append({"name": "b", "required": True}))
    assert json.loads(result) == {"l": [{"name": "a"}, {"name": "b", "required": True}]}


WORDS = st.text(" \n:#-?,[]{}'\"&*|aN0é", max_size=4)
VALUES = st.recursive(
    WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


def collections(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from collections(item)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(VALUES, VALUES, st.sampled_from([True, False, None]), st.data())
def test_any_edit_of_any_layout_gives_the_wanted_values(shared, new, is_flow, data):
    text = yaml.safe_dump({"x": shared, "y": [shared, {"z": shared}]}, default_flow_style=is_flow)
    root = yaml_document.parse(text, "c.yml")
    wanted = editable(root.value)
    for _ in range(2):
        holder = data.draw(st.sampled_from([*collections(wanted)]))
        places = [*holder] if isinstance(holder, dict) else range(len(holder))
        action = data.draw(st.sampled_from(["add", "set", "remove"] if places else ["add"]))
        if action == "add" and isinstance(holder, list):
            holder.insert(0, editable(new))
        elif action == "remove":
            holder.pop(data.draw(st.sampled_from(places)))
        else:
            holder["n" if action == "add" else data.draw(st.sampled_from(places))] = editable(new)
    wanted["end"] = "1"
    assert yaml.safe_load(spliced(text, root, wanted, "c.yml")) == as_text(wanted)
