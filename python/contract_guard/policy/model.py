"""The policy, with its defaults. `contracts/policy.schema.json` is generated from this."""

from __future__ import annotations

import base64
import calendar
import re
from collections.abc import Collection
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from contract_guard.core.decisions import Mode
from contract_guard.core.profiles import DriftAction, Sensitivity
from contract_guard.policy.passkeys import Passkey

POLICY = "policy"
"""Its id among the assets'."""
_KEY_TYPES = ("ssh-ed25519", "ssh-rsa", "ecdsa-sha2-", "sk-ssh-ed25519@", "sk-ecdsa-sha2-")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def public_key(text: str) -> str:
    """The key's type and data, without its comment."""
    if "PRIVATE KEY" in text:
        raise ValueError("it is a private key. Use the public one, from the .pub file")
    kind, data, *_ = [*text.split(), "", ""]
    try:
        is_whole = base64.b64decode(data, validate=True)[4:].startswith(kind.encode())
    except ValueError:
        is_whole = False
    if not (is_whole and kind.startswith(_KEY_TYPES) and len(data) >= 68):
        raise ValueError("it is not an OpenSSH public key. Use the line in the .pub file")
    return f"{kind} {data}"


def _passkey(text: str) -> str:
    return str(Passkey.parse(text))


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("there is no such time zone. Use a name such as Europe/Berlin") from None


def _day(text: object) -> date:
    try:
        return date.fromisoformat(str(text))
    except ValueError:
        raise ValueError("it is not a date. Write it as 2027-01-31") from None


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _site(url: str) -> str:
    if not (is_web_address(url) and re.fullmatch(r"https?://[\w.:\[\]-]+/?", url, re.ASCII)):
        raise ValueError("it is not the address of a site. Write it as https://review.example.com")
    return url.rstrip("/").lower()


_Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_Count = Annotated[int, Field(ge=0)]
_Days = Annotated[float, Field(ge=0, le=366)]
_Mode = Annotated[Mode, _Lower]
_Date = Annotated[date, BeforeValidator(_day)]


class _Section(BaseModel):
    # Reading descriptions from docstrings would cost every dbt run a tenth of a second.
    model_config = ConfigDict(frozen=True, extra="forbid")


class Approver(_Section):
    name: _Name
    key: Annotated[str, AfterValidator(public_key)] | None = Field(
        default=None, description="An OpenSSH public key, as in its .pub file."
    )
    passkeys: tuple[Annotated[str, AfterValidator(_passkey)], ...] = Field(
        default=(), description="One line for each, from `contract-guard invitations`."
    )
    teams: tuple[_Name, ...] = Field(
        default=(), description="If given, they sign only for what these teams own."
    )

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.all_keys:
            raise ValueError("'key' is missing. Add `key:` or `passkeys:`")
        return self

    @property
    def all_keys(self) -> tuple[str, ...]:
        """Whichever of them signs, it is one signer."""
        return (self.key, *self.passkeys) if self.key else self.passkeys


class ModeRule(_Section):
    mode: _Mode
    target: _Name | None = Field(
        default=None, description="The dbt target for which the warehouse's ledger was created."
    )
    folder: _Name | None = Field(
        default=None, description="A path in the project, such as models/experiments."
    )

    def applies(self, target: str, folder: str | None) -> bool:
        is_inside = self.folder is None or (folder is not None and _is_inside(folder, self.folder))
        return is_inside and self.target in (None, target)


def _is_inside(folder: str, outer: str) -> bool:
    return PurePosixPath(folder).is_relative_to(outer.replace("\\", "/").strip("/"))


class SandboxSettings(_Section):
    """They apply only in sandbox mode."""

    extra_columns: Annotated[Literal["block", "allow"], _Lower] = Field(
        default="block",
        description="With allow, a column that its contract does not declare only warns.",
    )


class DbtContracts(_Section):
    """More models whose column types, constraints and dbt tests are checked before publishing."""

    folders: tuple[_Name, ...] = ()
    tags: tuple[_Name, ...] = ()

    def covers(self, folder: str, tags: Collection[str]) -> bool:
        return any(_is_inside(folder, own) for own in self.folders) or bool({*tags} & {*self.tags})


class Limits(_Section):
    """A change beyond any of these needs a signature."""

    risk: Annotated[Literal["low", "medium"], _Lower] = Field(
        default="medium", description="The highest risk that may be published unattended."
    )
    broken_consumers: _Count = Field(
        default=0,
        description="Models and tests that it may break. It may never break an exposure "
        "or a contract.",
    )
    affected_consumers: _Count | None = Field(
        default=None, description="Models and exposures that it may reach."
    )
    consumers_with_sla: _Count | None = Field(
        default=None, description="Consumers with an SLA that it may reach."
    )
    criticality: Annotated[Literal["low", "medium", "high", "critical"], _Lower] | None = Field(
        default=None, description="It may reach no exposure of this criticality or above."
    )


class WriterLimits(Limits):
    """These apply as well as the general limits, so they can only be stricter."""

    name: _Name = Field(description="CONTRACT_GUARD_ACTOR, where * stands for anything.")


class Freeze(_Section):
    """It holds on a day that meets all of its conditions."""

    name: _Name = "freeze"
    time_zone: Annotated[str, AfterValidator(_zone)] = "UTC"
    last_days_of_month: Annotated[int, Field(ge=1, le=31)] | None = None
    first_days_of_month: Annotated[int, Field(ge=1, le=31)] | None = Field(
        default=None, description="Together with last_days_of_month, either is enough."
    )
    weekdays: tuple[
        Annotated[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], _Lower], ...
    ] = ()
    first_day: _Date | None = None
    last_day: _Date | None = None

    @model_validator(mode="after")
    def _names_its_days(self) -> Self:
        if not self.model_dump(exclude_defaults=True).keys() - {"name", "time_zone"}:
            raise ValueError("it names no days. Add last_days_of_month, weekdays or first_day")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("it ends before it starts. Swap first_day and last_day")
        return self

    def holds(self, moment: datetime) -> bool:
        day = moment.astimezone(ZoneInfo(self.time_zone)).date()
        days_left = calendar.monthrange(day.year, day.month)[1] - day.day
        first, last = self.first_days_of_month or 0, self.last_days_of_month or 0
        return (
            (day.day <= first or days_left < last or not (first or last))
            and _WEEKDAYS[day.weekday()] in (self.weekdays or _WEEKDAYS)
            and (self.first_day or day) <= day <= (self.last_day or day)
        )


class RequiredTeam(_Section):
    team: _Name = Field(
        description="Applies to a change that reaches anything that this team owns."
    )
    count: Annotated[int, Field(ge=1)] = Field(
        default=1, description="Approvers who list the team."
    )


class Approvals(_Section):
    count: Annotated[int, Field(ge=1)] = Field(
        default=1, description="Signatures that an escalated change needs."
    )
    required: tuple[RequiredTeam, ...] = ()
    valid_days: Annotated[_Days, Field(gt=0)] = Field(
        default=7, description="The longest that an approval or a waiver lasts."
    )
    on_call: tuple[_Name, ...] = Field(
        default=(), description="Approvers who may waive any breach alone. The owners are told."
    )
    on_call_hours: Annotated[float, Field(gt=0, le=72)] = Field(
        default=4, description="How long such a waiver holds without the usual signatures."
    )
    rollback_days: _Days = Field(
        default=7, description="How long the previous relation is kept. With 0, no copy is made."
    )


class DataDiffSettings(_Section):
    float_tolerance: Annotated[float, Field(ge=0, le=0.01)] = Field(
        default=1e-9, description="Relative. Single-precision floats get at least 1e-6."
    )
    noise_seconds: Annotated[float, Field(ge=0, le=86400)] = Field(
        default=2,
        description="A model that slows by less than this, or by less than a quarter, "
        "has not slowed.",
    )
    max_rows: _Count | None = Field(
        default=None,
        description="The most input rows that the review of one change may read. "
        "A larger one is escalated as not compared.",
    )


_DriftAction = Annotated[DriftAction, _Lower]
_Sensitivity = Annotated[Sensitivity, _Lower]


class FolderDrift(_Section):
    folder: _Name = Field(description="A path in the project, such as models/finance.")
    action: _DriftAction | None = None
    sensitivity: _Sensitivity | None = None


class Drift(_Section):
    """What happens to a build whose figures are unlike those of the earlier builds."""

    action: _DriftAction = Field(
        default=DriftAction.WARN,
        description="With warn it is published, and with hold it needs a signature.",
    )
    sensitivity: _Sensitivity = Sensitivity.MEDIUM
    folders: tuple[FolderDrift, ...] = Field(
        default=(), description="Exceptions. The last that applies wins."
    )

    def in_folder(self, folder: str | None) -> tuple[DriftAction, Sensitivity]:
        own = [each for each in self.folders[::-1] if folder and _is_inside(folder, each.folder)]
        return (
            next((each.action for each in own if each.action), self.action),
            next((each.sensitivity for each in own if each.sensitivity), self.sensitivity),
        )


class Cap(_Section):
    """It is exceeded by more than `rows` rows that are also more than `percent` of all."""

    rows: _Count
    percent: Annotated[float, Field(ge=0, le=100)] = 10

    def is_exceeded(self, count: int, total: int) -> bool:
        return count > self.rows and 100 * count > self.percent * total


class ProtectedColumn(_Section):
    asset: _Name
    column: _Name = Field(description="Here and in `asset`, * stands for anything.")
    protection: Annotated[Literal["immutable", "owner_only"], _Lower]

    def covers(self, asset: str, column: str) -> bool:
        pairs = ((asset, self.asset), (column, self.column))
        return all(fnmatchcase(name.lower(), pattern.lower()) for name, pattern in pairs)


class Writes(Cap):
    """The rows that one writer may update or delete in a table, within the window."""

    rows: _Count = 10
    most_rows: _Count = Field(default=1000, description="However large the table is.")
    window_minutes: Annotated[float, Field(ge=0, le=525_600)] = 60
    columns: tuple[ProtectedColumn, ...] = ()


class Remedies(Cap):
    """The rows that one build or write may quarantine. Past that, it is blocked."""

    rows: _Count = 100
    criticality: Annotated[Literal["low", "medium", "high", "critical"], _Lower] | None = Field(
        default=None,
        description="A remedy above a consumer of this criticality or higher needs a signature.",
    )


class Webhook(_Section):
    name: _Name
    url: str | None = None
    url_env: _Name | None = Field(
        default=None,
        description="The environment variable that holds the address, "
        "which keeps it out of the ledger.",
    )
    format: Annotated[Literal["json", "slack"], _Lower] = "json"
    teams: tuple[_Name, ...] = Field(
        default=(), description="If given, it gets only the notices for these owners."
    )
    timeout_seconds: Annotated[float, Field(gt=0, le=60)] = 5
    retries: Annotated[int, Field(ge=0, le=5)] = 2
    pause_seconds: Annotated[float, Field(ge=0, le=30)] = Field(
        default=1, description="The least time between two posts."
    )
    sandboxes: bool = Field(default=False, description="Whether it also hears from sandboxes.")

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("it needs one address. Give either url or url_env")
        if self.url is not None and not is_web_address(self.url):
            raise ValueError("its url is not a web address. Start it with https://")
        return self


class Policy(_Section):
    """What may be published unattended, and who may approve the rest."""

    approvers: tuple[Approver, ...] = ()
    mode: _Mode = Mode.ENFORCE
    modes: tuple[ModeRule, ...] = Field(
        default=(), description="Exceptions to `mode`. The last that applies wins."
    )
    sandbox: SandboxSettings = SandboxSettings()
    dbt_contracts: DbtContracts = DbtContracts()
    limits: Limits = Limits()
    writers: tuple[WriterLimits, ...] = ()
    freezes: tuple[Freeze, ...] = Field(
        default=(), description="While one holds, a change of medium risk needs a signature."
    )
    approvals: Approvals = Approvals()
    run_parameters: tuple[_Name, ...] = Field(
        default=(), description="Vars and environment variables whose new value is not a change."
    )
    validation: DataDiffSettings = DataDiffSettings()
    orchestrated: bool = Field(
        default=False, description="Whether a change may be published over several dbt runs."
    )
    drift: Drift = Drift()
    writes: Writes = Writes()
    remedies: Remedies = Remedies()
    constraints: bool | None = Field(
        default=None,
        description="Whether contracted tables get constraints, which stop raw SQL. "
        "By default on Postgres.",
    )
    referenced_keys: Annotated[Literal["warn", "block"], _Lower] = Field(
        default="warn",
        description="What happens to a build that drops a key to which another contracted table "
        "refers. A direct write that does so is always blocked.",
    )
    webhooks: tuple[Webhook, ...] = ()
    review_url: Annotated[str, AfterValidator(_site)] | None = Field(
        default=None, description="Where owners reach `contract-guard serve`. Notices link to it."
    )

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        keys = [a.key for a in self.approvers if a.key]
        keys += [Passkey.parse(p).public_key.hex() for a in self.approvers for p in a.passkeys]
        for what, names in {
            "approvers have the same name": [a.name.lower() for a in self.approvers],
            "approvers have the same key": keys,
            "webhooks have the same name": [webhook.name for webhook in self.webhooks],
        }.items():
            if len(set(names)) < len(names):
                raise ValueError(f"two {what}. Give each its own")
        if 0 < len(self.approvers) < self.approvals.count:
            raise ValueError("it asks for more signatures than it has approvers. Add some")
        if unknown := {*map(str.lower, self.approvals.on_call)} - {
            a.name.lower() for a in self.approvers
        }:
            raise ValueError(f"{min(unknown)} is on call and is no approver. Add them to approvers")
        for rule in self.approvals.required if self.approvers else ():
            members = [a for a in self.approvers if rule.team.lower() in map(str.lower, a.teams)]
            if len(members) < rule.count:
                raise ValueError(f"too few approvers list the team {rule.team}. Add it to theirs")
        return self

    def mode_for(self, target: str, folder: str | None = None) -> Mode:
        return next((r.mode for r in self.modes[::-1] if r.applies(target, folder)), self.mode)

    def link_to(self, trace_id: str) -> str | None:
        """The review page of a decision, or of the proposal that it belongs to."""
        return self.review_url and f"{self.review_url}/review/{trace_id}"

    def limits_for(self, actor: str) -> list[Limits]:
        named = (w for w in self.writers if fnmatchcase(actor.lower(), w.name.lower()))
        return [self.limits, *named]
