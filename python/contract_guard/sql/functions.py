"""The functions that engines spell differently. Each dialect gives a template for those it has.

In a template, `{0}` is the first argument and `{all}` is every argument.
"""

from __future__ import annotations

FUNCTIONS = {
    "try_cast": "value, type, the type as a string: null where a cast would fail",
    "exact": "text: the same text, compared byte for byte whatever its collation",
    "same": "a, b: whether they are equal or both null, in a form that a join can hash",
    "hash": "value: any integer hash",
    "sha256": "text: its digest in hexadecimal",
    "uuid": "a new random one",
    "starts_with": "text, prefix",
    "matches": "text, pattern: whether the regular expression is found in it",
    "first_group": "text, pattern: the first group of the first match, or an empty text",
    "is_nan": "float",
    "is_finite": "float",
    "is_finite_moment": "date or timestamp",
    "parse_moment": "text, strptime format, JDK format: a timestamp, or null",
    "in_zone": "timestamp, zone: the instant at which that zone's clocks show it",
    "epoch": "timestamp: seconds since 1970",
    "field": "struct, name",
    "entry": "map, key",
    "size": "list",
    "first_item": "list",
    "filter": "list, a name for its item, a condition on that name",
    "count_pairs": "list, list, a condition on p.a and p.b: at how many positions it holds",
    "repeats_an_item": "list",
    "sum_of_squares": "list of doubles",
    "json_object": "name, text, name, text...: the object as text",
    "json_text": "JSON scalar: its text without quotes",
    "json_member": "JSON, name, the name as a JSON pointer",
    "json_member_text": "the same, giving text",
    "json_items": "JSON array: a list of JSON",
    "json_values": "JSON object: a list of JSON",
    "json_keys": "JSON object: a list of text",
    "json_kind": "JSON: VARCHAR, BIGINT, DOUBLE, BOOLEAN, OBJECT, ARRAY or NULL",
    # Shortcuts. Give one only where it was measured to be faster than the plain form.
    "glob": "text, glob pattern",
    "is_listed": "value, a comma-separated list: whether it is among them",
    "bitmap": "integer: an aggregate of which of 64 neighbours are there, as one number's bits",
    "count_nulls": "value: an aggregate",
}
