from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from contract_guard.core.yaml_editor import as_yaml, edited, load, remove, styled

CONTRACT = """\
---
# Orders
version:   1.0.0  # bump me
flags: {country: NO,  code: 010}
schema:
- name: orders
  properties:
      # The key
      - name: id
        required: yes

      - name: legacy  # unused
        required: true
      # Money
      - name: amount
        tags: [a, b]
# The end
"""


def columns(document):
    return document["schema"][0]["properties"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (lambda d: None, "", ""),
        (lambda d: d.update(version=styled("2.0")), "version:   1.0.0  #", "version: '2.0'    #"),
        (lambda d: columns(d)[2]["tags"].append(styled("no")), "[a, b]", "[a, b, 'no']"),
        (
            lambda d: columns(d).append(styled({"name": "on", "enum": [1, 2]})),
            "# The end\n",
            "      - name: 'on'\n        enum: [1, 2]\n# The end\n",
        ),
        (
            lambda d: remove(columns(d), 1),
            "      - name: legacy  # unused\n        required: true\n",
            "",
        ),
        (lambda d: remove(columns(d)[2], "tags"), "        tags: [a, b]\n", ""),
    ],
    ids=["nothing", "value", "inline item", "new entry", "removed entry", "removed key"],
)
def test_an_edit_changes_only_its_own_lines(edit, old, new, newline):
    text, expected = (t.replace("\n", newline) for t in (CONTRACT, CONTRACT.replace(old, new)))
    assert edited(text, "c.yml", edit) == expected


def test_a_key_can_be_removed_from_a_mapping_that_another_merges():
    text = "a: &a\n  x: 1\n  y: 2\nb:\n  <<: *a\n"
    assert edited(text, "c.yml", lambda d: remove(d["a"], "x")) == text.replace("  x: 1\n", "")


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(" \n\t:#-?,[]{}'\"&*!|>%@`=~aNOy01.é\x85", max_size=6))
def test_any_text_means_the_same_in_both_versions_of_yaml(text):
    document = {"value": text, "inline": [text, text], "nested": [{text: text}]}
    written = as_yaml(document)
    assert yaml.safe_load(written) == load(written, "c.yml") == document


def test_a_new_file_has_its_comments_and_plain_numbers():
    price = Decimal("1.50")
    written = as_yaml({"bounds": [price, price, 1e-07]}, ["Drafted"])
    assert written == "# Drafted\nbounds: [1.50, 1.50, 0.0000001]\n"
