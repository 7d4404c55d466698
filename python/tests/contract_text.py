"""Writes contracts for tests."""

import textwrap

import yaml

from contract_guard.contracts import odcs
from contract_guard.core import yaml_tree
from contract_guard.warehouse.duckdb.dialect import DUCKDB

HEADER = "apiVersion: v3.2.0\nkind: DataContract\nid: {id}\nversion: 1.0.0\n"


def document(name, body, top=""):
    """`body` is the schema object below its name, and `top` holds keys of the contract."""
    body = body if isinstance(body, str) else yaml.safe_dump(body, sort_keys=False)
    return (
        HEADER.format(id=f"test.{name}")
        + f"schema:\n  - name: {name}\n"
        + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        + "\n"
        + textwrap.dedent(top)
    )


def read(text):
    return odcs.read_document(yaml_tree.parse(text, "c.odcs.yaml"), DUCKDB)
