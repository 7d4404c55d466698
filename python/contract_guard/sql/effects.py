"""What a hook's statement can do to the values that queries return."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sqlglot import exp

from contract_guard.sql.dialect import Dialect
from contract_guard.sql.parsing import UnreadableSqlError, parse_query
from contract_guard.sql.statements import spelling

_HARMLESS = re.compile(
    r"(grant|revoke|analy[sz]e|comment|vacuum|(force )?checkpoint|begin|commit|install|load|"
    r"describe|show|reindex|notify|create schema|(create|drop) (unique )?index|"
    r"(create( or replace)?|drop)( persistent| temporary)? secret|"
    r"alter default privileges|alter \w+ [^;]* owner to)\b"
)
_SETTING = re.compile(
    r"(?:set|reset|pragma) (?P<scope>global |session |local )?(?P<variable>variable )?(?P<name>\w+)"
)
# They change how fast a query runs, or whether it may, and not what it returns.
_HARMLESS_SETTING = re.compile(
    r"threads|worker_threads|(max_)?memory(_limit)?|(max_)?temp_\w+|\w*work_mem|\w+_timeout|"
    r"application_name|jit|max_parallel_\w+|\w+_cost|synchronous_commit|client_min_messages|"
    r"(enable|disable)_(progress_bar|profiling|object_cache|\w*scan|\w*join|nestloop)|"
    r"s3_\w+|checkpoint_threshold|wal_autocheckpoint|query_tag"
)
# Some engines apply these to every connection, whatever scope the statement gives.
_SHARED_SETTING = re.compile(r"default_(\w*order|collation)|null_order|old_implicit_casting")
_SERVER_SETTING = re.compile(r"alter (system|(database|role|user) .*?) (re)?set\b")
_WRITE = re.compile(
    r"(?:insert(?: or \w+)?(?: into| overwrite)?|update|delete from|merge into|copy|truncate|"
    r"refresh materialized view|(?:create|drop|alter)(?: or replace)?(?: temp\w*| unlogged)?"
    r"(?: materialized)? (?:table|view|macro|function|sequence|type))"
    r"(?: table)?(?: if(?: not)? exists)?(?: only)? (?P<rest>.*)",
    re.DOTALL,
)
_PART = r'(?:"[^"]*"|`[^`]*`|[^\s(),]+)'
_NAME = rf"{_PART}(?: \. {_PART})*"
_TARGETS = re.compile(rf"(?:^|\brename to ){_NAME}(?: , {_NAME})*")
_EXPORT = re.compile(rf"export database |copy (\(.*\)|{_NAME}( \([^()]*\))?) to ", re.DOTALL)
_ATTACH = re.compile(rf"attach .* as ({_PART})( \(.*\))?$", re.DOTALL)
_ALSO_WRITES = re.compile(r"\bcascade\b|\( (insert|update|delete|merge) ")


@dataclass(frozen=True)
class Effect:
    names: frozenset[str] = frozenset()
    """The tables, functions, variables and databases that it changes, in lower case."""
    is_unbounded: bool = False
    """Whether it may change any result on its own connection."""
    is_global: bool = False
    """Whether it does so on every connection."""

    def __bool__(self) -> bool:
        return bool(self.names or self.is_unbounded)


def effect_of(statement: str, dialect: Dialect) -> Effect:
    """A statement that is not known to be harmless, or to write certain objects, is unbounded."""
    text = " ".join(spelling(statement, dialect)).lower()
    if _HARMLESS.match(text) or only_reads(statement, dialect):
        return Effect()
    if _EXPORT.match(text) and not _ALSO_WRITES.search(text):
        return Effect()
    if attached := _ATTACH.match(text):
        return Effect(frozenset(re.findall(r"\w+", attached[1])))
    if setting := _SETTING.match(text):
        if setting["variable"]:
            return Effect(frozenset([setting["name"]]))
        is_harmful = not _HARMLESS_SETTING.fullmatch(setting["name"])
        is_global = setting["scope"] == "global " or _SHARED_SETTING.fullmatch(setting["name"])
        return Effect(is_unbounded=is_harmful, is_global=is_harmful and bool(is_global))
    if _SERVER_SETTING.match(text):
        return Effect(is_unbounded=True, is_global=True)
    if write := _WRITE.match(text):
        target = " ".join(_TARGETS.findall(write["rest"])).replace("rename to ", "")
        # A macro can be named after an operator, which no search for words would find.
        names = frozenset(re.findall(r"\w+", re.sub(rf"{_PART} \. ", "", target)))
        return Effect(names, is_unbounded=not names or bool(_ALSO_WRITES.search(text)))
    written = re.findall(r"\b(?:into|update|delete from) (?:\S+ \. )*\W?(\w+)", text)
    return Effect(frozenset(written), is_unbounded=True)


def only_reads(statement: str, dialect: Dialect) -> bool:
    """A function that sqlglot does not know, such as `set_config`, may do anything."""
    try:
        return parse_query(statement, dialect).find(exp.Anonymous) is None
    except UnreadableSqlError:
        return False
