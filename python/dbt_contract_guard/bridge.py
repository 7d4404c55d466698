"""The Python end of `macros/bridge.sql`: every public method of `_Bridge` is a step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_type_names
from dbt.artifacts.schemas.results import RunStatus
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError
from dbt_common.invocation import get_invocation_id

from contract_guard.core.errors import GuardError, WarehouseError
from contract_guard.interfaces.dbt.session import Session, StoppedError
from contract_guard.operations.build.build import Build, RefusedError
from contract_guard.pipeline.plan import Mode, Request
from contract_guard.pipeline.runner import Run
from contract_guard.warehouse.ambient import engine, use
from dbt_contract_guard import invocation
from dbt_contract_guard.connection import engine_of, warehouse_of

_sessions: dict[str, Session] = {}
_starting = threading.Lock()


class _ReportedError(DbtRuntimeError):
    """A refusal that has its trace."""


def call(step: str, resolver: Any, *args: Any, **kwargs: Any) -> Any:
    """`resolver` is the context's `ref`, which carries the node, the config and the manifest."""
    bridge = _Bridge(resolver.model, resolver.config, resolver.manifest)
    if not hasattr(bridge, step):
        raise DbtRuntimeError(
            f"The contract_guard package asks for '{step}', which this version of the plugin "
            "lacks. Run `contract-guard init`, then `dbt deps`."
        )
    try:
        with use(engine_of(resolver.config)):
            return getattr(bridge, step)(*args, **kwargs)
    except StoppedError as stop:
        raise _ReportedError(str(stop)) from None


class _Bridge:
    def __init__(self, node: Any, config: Any, manifest: Any) -> None:
        self._node = node
        self._config = config
        self._manifest = manifest
        self._warehouse = warehouse_of(config, manifest)

    @property
    def _session(self) -> Session:
        if (session := _sessions.get(get_invocation_id())) is None:
            raise _ReportedError(
                "contract_guard's on-run-start hook did not run, so nothing may be built. "
                "Remove the config that disables the package's hooks."
            )
        return session

    @property
    def _build_key(self) -> tuple[str, object]:
        batch = getattr(self._node, "batch", None)
        return self._node.unique_id, batch and batch.id

    @property
    def _build(self) -> Build:
        return self._session.builds[self._build_key]

    def start_run(self) -> None:
        config, manifest = self._config, self._manifest
        with _starting:
            if get_invocation_id() not in _sessions:
                run = Run(
                    invocation.read_invocation(config, manifest),
                    invocation.read_project(config, manifest),
                    invocation.read_ledger(config),
                )
                session = Session(run, Path(config.project_target_path), _say)
                _sessions.clear()
                _sessions[get_invocation_id()] = session
                session.start(self._warehouse, invocation.read_wiring(config, manifest))
        self._session.check_started()

    def end_run(self, results: Iterable[Any]) -> str | None:
        if get_invocation_id() not in _sessions:
            return None
        session = _sessions.pop(get_invocation_id())
        failures: dict[str, str | None] = {}
        for result in results:
            asset_id = result.node.unique_id
            if asset_id in session.rebuilds.unfinished() and (batches := result.batch_results):
                # None of them landed, so `dbt retry` must run them all.
                batches.failed, batches.successful = sorted(batches.successful + batches.failed), []
                result.status = RunStatus.Error
            if result.status in ("success", "error", "partial success"):
                failures[asset_id] = None if result.status == "success" else str(result.message)
        return session.end(self._warehouse, failures)

    def open(self, materialization: str, this: Any, **facts: Any) -> dict[str, Any]:
        adapter, batch = self._warehouse.adapter, getattr(self._node, "batch", None)
        supports = getattr(adapter, "catalog_supports_transactions", lambda _: True)(this)
        supports = supports and engine().has_transactions
        turned_off = getattr(self._config.credentials, "disable_transactions", False)
        number, count = invocation.batch_position() if batch else (0, 1)
        request = Request(
            materialization=materialization,
            live_type=str(live.type) if (live := self._cached(this)) else None,
            can_roll_back=supports,
            is_transactional=supports and not turned_off,
            window=batch and (str(batch.event_time_start), str(batch.event_time_end)),
            batch_number=number,
            batch_count=count,
            **facts,
        )
        build = self._session.open(self._build_key, self._warehouse, request)
        kinds = *get_adapter_type_names(self._config.credentials.type), "default"
        is_overtaken = bool(build.request.live_type and not (request.live_type or batch))
        if is_overtaken:
            adapter.cache_added(this.incorporate(type=build.request.live_type))
        return (
            vars(build.request)
            | vars(build.plan)
            | {
                "run_has_indexes": build.run.has_indexes,
                "load_cached_relation": self._cached,
                "own_names": [f"materialization_{materialization}_{kind}" for kind in kinds],
                "is_overtaken": is_overtaken,
                "has_dependent_views": build.dependents is not None,
                "has_temporary_tables": engine().has_temporary_tables,
                "needs_begin": engine().has_concurrent_sessions,
            }
        )

    def _cached(self, relation: Any) -> Any:
        """As dbt's `load_cached_relation`, which goes through every relation of the schema."""
        adapter, path = (
            self._warehouse.adapter,
            (relation.database, relation.schema, relation.identifier),
        )
        if path[:2] in adapter.cache:
            found = adapter.cache.relations.get(tuple(part and part.lower() for part in path))
            if (
                found is None
                or (found.inner.database, found.inner.schema, found.inner.identifier) == path
            ):
                return found and found.inner
        return adapter.get_relation(*path)

    def before_replacing(self) -> None:
        if self._build.dependents:
            self._build.dependents.before_replacing()

    def restore_views(self) -> None:
        if self._build.dependents:
            self._build.dependents.restore()

    def begin_publishing(self, *, renames: bool) -> bool:
        return self._build.begin_publishing(renames=renames)

    def refill_seed(self, stage: str) -> bool:
        """In place, as dbt would, where replacing the table would take views with it."""
        build, read = self._build, self._warehouse.read
        live = build.asset.relation
        if not build.dependents or engine().describe(read, stage) != engine().describe(read, live):
            return False
        build.constraints.lift()
        read(f"truncate {live}; insert into {live} select * from {stage}; drop table {stage}")
        return True

    def drop_stage(self, stage: str) -> None:
        self._warehouse.read(engine().dropping("table", stage))

    def review(self, query: str) -> None:
        self._build.review(query)

    def audit(self, stage: str, *, renames: bool) -> None:
        self._build.audit(stage, renames=renames)

    def audit_published(self) -> None:
        self._build.audit_published()

    def before_hooks(self, *, late: bool, is_table: bool = False) -> None:
        self._build.aftermath.before_hooks(late=late, is_table=is_table)
        if late:
            # Under autocommit dbt commits nothing, so a failing hook would undo the copy too.
            self._warehouse.commit()

    def after_hooks(self) -> None:
        self._build.after_hooks()

    def accept(self) -> None:
        if statements := self._build.accept():
            self._warehouse.begin()
            self._warehouse.read(";\n".join(statements))

    def settle(self) -> None:
        """All that is left to do if no hook of the user's is to run."""
        self.restore_views()
        if self._build.plan.mode is not Mode.DIRECT:
            self.audit_published()
        self.accept()

    def close(self) -> None:
        build, adapter = self._build, self._warehouse.adapter
        if build.is_wrapped:
            self._warehouse.commit()
        # dbt believes that they went with the old table.
        for (schema, name), is_there in (
            build.dependents.survivors() if build.dependents else {}
        ).items():
            relation = adapter.Relation.create(self._node.database, schema, name, type="view")
            (adapter.cache_added if is_there else adapter.cache_dropped)(relation)
        self._session.close(self._build_key)

    def fail(self, cause: Exception) -> None:
        """Records the failure and raises it."""
        if isinstance(cause, _ReportedError) and self._build_key not in self._open_builds():
            raise cause
        self._session.fail(self._build_key, cause)
        raise DbtRuntimeError(str(cause)) if isinstance(cause, GuardError) else cause

    def _open_builds(self) -> Iterable[object]:
        session = _sessions.get(get_invocation_id())
        return session.builds if session else ()

    def attempt(self, macro: Callable[..., Any], *args: Any) -> dict[str, Any]:
        """Jinja has no try block."""
        try:
            return {"failed": False, "value": macro(*args)}
        except Exception as cause:  # noqa: BLE001 - the macro hands it to `fail`, which raises
            return {"failed": True, "cause": _unwrapped(cause)}

    def begin(self, *, after_hooks: bool = False) -> None:
        self._warehouse.begin(after_hooks=after_hooks)

    def roll_back(self) -> None:
        self._warehouse.roll_back()

    def run_python(self, model: dict[str, Any], code: str) -> Any:
        """dbt's own `submit_python_job` refuses to be called from a nested materialization."""
        return self._warehouse.adapter.submit_python_job(model, code)

    def config_without(self, name: str, config: Any) -> Any:
        return _ConfigWithout(name, config)


class _ConfigWithout:
    def __init__(self, name: str, config: Any) -> None:
        self._hidden = name
        self._config = config

    def get(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return None if name == self._hidden else self._config.get(name, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)


def _unwrapped(failure: Exception) -> Exception:
    """dbt wraps what is raised inside a hook in a compilation error of its own."""
    cause: BaseException | None = failure
    while cause is not None:
        if isinstance(cause, RefusedError | GuardError | WarehouseError | _ReportedError):
            return cause
        cause = cause.__cause__
    return failure


def _say(message: str) -> None:
    # A note, not a warning: --warn-error must not turn information into a failure.
    fire_event(Note(msg=message))
