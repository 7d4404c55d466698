"""Tells what a user's hooks might do to the rows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from contract_guard.manifest.project import Asset

Hook = Mapping[str, Any]
"""As dbt gives it: `sql`, and whether it runs in the model's `transaction`."""

ENFORCE = "{{ contract_guard.enforce() }}"
_ENFORCE = re.compile(r"\s*\{\{-?\s*contract_guard\.enforce\(\s*\)\s*-?\}\}\s*")
_PLAIN_NAME = re.compile(r"\{\{\s*(this|target)(\.\w+)?\s*\}\}")
_HARMLESS = re.compile(
    r"\s*(analyze|checkpoint|comment|create\s+(unique\s+)?index|grant|install|load|reset|revoke"
    r"|set|vacuum)\b[^;{]*;?\s*",
    re.IGNORECASE,
)
_PLAIN_SQL = re.compile(r"\s*(alter|create|delete|drop|insert|merge|update)\b[^;{]*;?\s*", re.I)
_FOR_THE_SESSION = re.compile(
    r"(\s*(set|load|create\s+(or\s+replace\s+)?temp(orary)?)\s[^;]*(;|\Z))+\s*", re.I
)


def is_enforce(hook: Hook) -> bool:
    return _ENFORCE.fullmatch(hook["sql"]) is not None


def needs_its_build(asset: Asset) -> bool:
    """Whether its query may run only after its pre-hooks or header, or inside a microbatch."""
    config = asset.config
    has_own_hook = not all(map(is_enforce, config.get("pre-hook") or ()))
    return has_own_hook or bool(config.get("sql_header") or config.get("batch_size"))


def may_change_rows(hooks: Sequence[Hook]) -> bool:
    return not all(_HARMLESS.fullmatch(_PLAIN_NAME.sub("name", hook["sql"])) for hook in hooks)


def is_plain_sql(hook: Hook) -> bool:
    """Whether it is one statement, written out, that cannot end the transaction."""
    return bool(_PLAIN_SQL.fullmatch(_PLAIN_NAME.sub("name", hook["sql"]))) or not may_change_rows(
        [hook]
    )


def may_alter_results(hook: Hook) -> bool:
    """A setting changes no row itself, but can change what the query returns."""
    is_setting = re.match(r"\s*(re)?set\b", hook["sql"], re.IGNORECASE) is not None
    return not is_enforce(hook) and (is_setting or may_change_rows([hook]))


def altering(asset: Asset) -> list[str]:
    """The templates of its hooks and header that could alter rows, in the order that they run."""
    before, after = (
        [hook["sql"] for hook in asset.config.get(key) or () if may_alter_results(hook)]
        for key in ("pre-hook", "post-hook")
    )
    return [*before, *filter(None, [asset.config.get("sql_header")]), *after]


def session_setup(asset: Asset) -> list[str]:
    """Its pre-hooks and header, where they only prepare the connection for its query."""
    texts = [hook["sql"] for hook in asset.config.get("pre-hook") or ()]
    texts += filter(None, [asset.config.get("sql_header")])
    return [text for text in texts if _FOR_THE_SESSION.fullmatch(text)]


def commits_a_change(pre_hooks: Sequence[Hook]) -> bool:
    """Whether a pre-hook may change the model's table in a way that no rollback undoes."""
    escaping = (
        pre_hooks
        if any(map(_commits, pre_hooks))
        else [h for h in pre_hooks if not h["transaction"]]
    )
    return may_change_rows([hook for hook in escaping if re.search(r"\bthis\b", hook["sql"])])


def _commits(hook: Hook) -> bool:
    return re.search(r"\bcommit\b", hook["sql"], re.IGNORECASE) is not None


def split_at_commit(hooks: Sequence[Hook]) -> tuple[list[Hook], list[Hook]]:
    """The post-hooks that a rollback undoes, and the rest, in the order that dbt runs them."""
    ordered = sorted(hooks, key=lambda hook: not hook["transaction"])
    for index, hook in enumerate(ordered):
        if not hook["transaction"] or _commits(hook):
            return ordered[:index], ordered[index:]
    return ordered, []
