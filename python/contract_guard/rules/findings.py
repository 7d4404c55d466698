"""Words what a rule expects, what was measured and how to mend it."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from contract_guard.core.decisions import Finding, Sample, Status
from contract_guard.core.text import MASK, counted, listed, quoted, spell
from contract_guard.rules import model
from contract_guard.rules.model import NONE_ALLOWED, Contract, Rule

_COMPARISON = {">=": "at least", ">": "above", "<=": "at most", "<": "below", "=": "exactly"}
_SIZE_UNIT = {"value": "", "length": " characters", "items": " items", "properties": " properties"}


def _demand(rule: Rule) -> tuple[str, str]:
    """What each row must meet, and the usual cure."""
    correct = "Correct these values in the model or upstream of it."
    match rule:
        case model.Present(missing_values=()):
            return "not null", "Fill the column in every row; an outer join is a common cause."
        case model.Present():
            return f"not null, {listed(map(quoted, rule.missing_values))}", correct
        case model.Allowed():
            parts = [] if rule.values is None else [f"one of {listed(map(quoted, rule.values))}"]
            parts += [] if rule.pattern is None else [f"matching {rule.pattern}"]
            return " and ".join(parts), "Write only allowed values, or map the others onto them."
        case model.Bound():
            return f"{_COMPARISON[rule.operator]} {rule.bound}{_SIZE_UNIT[rule.of]}", correct
        case model.MultipleOf():
            return f"a multiple of {rule.factor}", correct
        case model.Format():
            return f"in the format {rule.format}", correct
        case model.Parses():
            return f"readable as {rule.logical_type}", correct
        case model.UniqueItems():
            return "a list without repeats", correct
        case model.UnitLength():
            return "a vector of length 1", correct
        case model.Lossless():
            return (
                f"unchanged when stored as {rule.stored_type.text}",
                "Produce the stored type. To change that of an incremental, use --full-refresh.",
            )
        case model.Condition():
            return " ".join(rule.sql.split()), correct
        case model.Distinct():
            return "unique", "Keep one row for each key; a join that fans out is a common cause."
        case model.ForeignKey():
            return f"found in {', '.join(rule.references)}", "Correct the keys, or add them there."
    raise TypeError(f"No wording for {type(rule).__name__}")


def _expectation(rule: Rule) -> tuple[str, str | None]:
    match rule:
        case model.Unenforced():
            return rule.promise, None
        case model.RowCount():
            return f"{rule.limit} rows", "Check the model's filters, joins and inputs."
        case model.Query():
            return f"{rule.limit} from: {' '.join(rule.sql.split())}", "Correct the rows it finds."
        case model.DbtTest():
            return (
                f"no failure of the dbt test {rule.name}",
                "Correct the rows that `dbt compile` shows it to select.",
            )
        case model.Latency():
            return f"a row from the last {spell(rule.within)}", "Load or select the recent rows."
    demand, fix = _demand(rule)
    demand += f", where {' '.join(rule.where.split())}" if rule.where else ""
    unit = "values" if rule.counts_values else "rows"
    return (demand if rule.limit == NONE_ALLOWED else f"{rule.limit} {unit} not: {demand}"), fix


def promise_of(rule: Rule) -> str:
    return _expectation(rule)[0]


def finding(contract: Contract, rule: Rule, status: Status, observed: str) -> Finding:
    expected, fix = _expectation(rule)
    return Finding(
        asset=contract.asset,
        rule=rule.id,
        rule_name=rule.name,
        column=rule.column,
        status=status,
        expected=expected,
        observed=observed,
        blocking=rule.blocking,
        fix=fix if status is Status.FAIL else None,
        location=rule.location,
    )


def not_evaluated(contract: Contract, rule: Rule, why: str) -> Finding:
    reason = rule.why if isinstance(rule, model.Unenforced) else why
    return finding(contract, rule, Status.NOT_EVALUATED, reason)


def _judged(contract: Contract, rule: Rule, value: Fraction | str, observed: str) -> Finding:
    status = Status.PASS if rule.limit.admits(value) else Status.FAIL
    return finding(contract, rule, status, observed)


def from_count(contract: Contract, rule: Rule, count: int, total: int) -> Finding:
    if isinstance(rule, model.RowCount):
        return _judged(contract, rule, Fraction(count), counted(count, "row"))
    if rule.counts_values:
        return _judged(contract, rule, Fraction(count), f"{counted(count, 'value')} failing")
    share = Fraction(100 * count, total or 1)
    what = " repeat a key" if isinstance(rule, model.Distinct) else " fail"
    observed = f"{count:,} of {counted(total, 'row')}{what}"
    if rule.limit.percent:
        observed += f" ({float(share):.4g}%)"
    value = share if rule.limit.percent else Fraction(count)
    return replace(_judged(contract, rule, value, observed), failing_rows=count)


def from_test(
    contract: Contract, rule: Rule, failures: object, warns: bool, fails: bool
) -> Finding:
    blocks = bool(fails and rule.blocking)
    found = finding(
        contract, rule, Status.FAIL if warns or blocks else Status.PASS, f"{failures or 0} failing"
    )
    if found.status is Status.PASS:
        return found
    count = int(failures) if isinstance(failures, int | Decimal) else None
    return replace(found, blocking=blocks, failing_rows=count)


def from_query(contract: Contract, rule: model.Query, result: object) -> Finding:
    if isinstance(result, float | Decimal) and not Decimal(result).is_finite():
        result = None
    if result is None:
        return finding(contract, rule, Status.FAIL, "null or not a number; use coalesce() if fine")
    value: Fraction | str = str(result)
    if isinstance(result, int | float | Decimal):
        # By way of its shortest spelling, so that a double 0.1 equals the contract's 0.1.
        value = Fraction(result if isinstance(result, int) else str(result))
    shown = quoted(value[:120]) if isinstance(value, str) else str(result)
    return _judged(contract, rule, value, MASK if _is_masked(contract, rule, result) else shown)


def _is_masked(contract: Contract, rule: model.Query, result: object) -> bool:
    if rule.sql.lower().split(maxsplit=1)[-1].startswith("count(") and isinstance(result, int):
        return False
    classified = (field.path[0] for field in contract.all_fields() if field.classified)
    return any(str(name).lower() in rule.sql.lower() for name in classified)


def with_samples(failed: Finding, samples: list[Sample], *, masked: bool) -> Finding:
    if masked:
        samples = [Sample(None if s.value is None else MASK, s.rows) for s in samples]
    shown = ", ".join(f"{quoted(sample.value)} ({sample.rows:,})" for sample in samples)
    observed = f"{failed.observed}: {shown}" if samples else failed.observed
    return replace(failed, samples=tuple(samples), observed=observed)
