"""The Python API for direct writes. The `write` command and the MCP tool go through it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import TracebackType
from typing import Any, Self, cast

from contract_guard.checks.data_diff.watches import key_of
from contract_guard.checks.invocation import actor as usual_actor
from contract_guard.core.digests import digest
from contract_guard.core.errors import WarehouseError, error
from contract_guard.interfaces.project import PathLike, ProjectPlace
from contract_guard.ledger import chain
from contract_guard.ledger.tables import STATE
from contract_guard.manifest.project import Asset
from contract_guard.operations.write import standing, statements
from contract_guard.operations.write.clauses import Clause, Target
from contract_guard.operations.write.row_objects import RowObjects
from contract_guard.operations.write.row_sources import LOADED, RowFile
from contract_guard.operations.write.row_transfer import transferred
from contract_guard.operations.write.screening import Screen
from contract_guard.operations.write.screening_postgres import PostgresScreen
from contract_guard.operations.write.write import Request, Write, WriteResult
from contract_guard.pipeline import notices
from contract_guard.pipeline.runner import Run
from contract_guard.sql.nodes import as_rows
from contract_guard.warehouse.ambient import engine, use
from contract_guard.warehouse.failures import gist
from contract_guard.warehouse.protocol import Loading, Warehouse

_LONGEST_KEY = 200
_MOST_UNLINKED = 100
_WRITING = threading.RLock()
"""Between processes, DuckDB's file lock does the same."""


class Writer:
    """An open connection for checked writes. Threads may share it.

    Until it is closed, no other process can open a DuckDB file. It waits up to `wait_seconds` for
    one that has it. `actor` is the writer's name in traces, by default CONTRACT_GUARD_ACTOR.
    """

    def __init__(
        self,
        *,
        project_dir: PathLike | None = None,
        profiles_dir: PathLike | None = None,
        target: str | None = None,
        actor: str | None = None,
        wait_seconds: float = 30,
    ) -> None:
        place = ProjectPlace.find(project_dir, profiles_dir, target)
        self._place = replace(place, wait_seconds=wait_seconds)
        self._actor = actor
        self._resources = ExitStack()
        with _WRITING:
            self._connect()
        self._lock = threading.RLock() if self._engine.has_concurrent_sessions else _WRITING

    def _connect(self) -> None:
        opened = self._resources.enter_context(self._place.dbt().direct())
        self._warehouse, self._ledger, self._engine = opened
        screen = PostgresScreen if self._engine.name == "postgres" else Screen
        self._screen = screen(self._warehouse.read)
        self._run: Run | None = None
        self._revisions = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        cause: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    def close(self) -> None:
        with self._lock, self._resources, use(self._engine):
            if self._ledger.sealed:
                self._link()

    def _link(self) -> None:
        with suppress(WarehouseError):  # The traces are safe, and the next run links them.
            chain.link(self._ledger, self._warehouse)

    def write(
        self,
        asset: str,
        *,
        sql: str | None = None,
        file: PathLike | None = None,
        rows: Iterable[Any] | None = None,
        upsert: bool = False,
        dry_run: bool = False,
        idempotency_key: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
    ) -> WriteResult:
        """Checks one statement, a file of rows or some mappings, and commits them or nothing.

        A refusal is a result, with its trace. `GuardError` is raised only if no write was tried.
        """
        if sum(given is not None for given in (sql, file, rows)) != 1 or (upsert and sql):
            raise error(
                "A write is one statement, one file or some rows.",
                "Give just one, and upsert only rows.",
            )
        if not all(isinstance(text, str | None) for text in (asset, sql, idempotency_key)):
            raise error("The asset, the statement and the key are text.", "Pass each as a str.")
        if idempotency_key is not None and not 0 < len(idempotency_key) <= _LONGEST_KEY:
            raise error(f"An idempotency key has 1 to {_LONGEST_KEY} characters.", "Use a UUID.")
        with self._in_force(asset) as (run, warehouse, found), ExitStack() as resources:
            assert found is not None
            key = key_of(run, found) if upsert else None
            clauses: Callable[[Target], Sequence[Clause]]
            if sql is not None:
                content, clauses = sql.strip(), lambda target: self._screened(sql, target)
            elif file is not None:
                source = RowFile(Path(file), encoding, decimal, date_format)
                content, folder = (
                    source.digest(),
                    Path(resources.enter_context(TemporaryDirectory())),
                )
                resources.callback(
                    warehouse.read, f"drop table if exists {engine().temporary(LOADED)}"
                )

                def clauses(target: Target) -> Sequence[Clause]:
                    if engine().name == "duckdb":
                        return source.load(warehouse.read, target, folder).clauses(target, key)
                    load = cast(Loading, warehouse).load
                    return transferred(source, warehouse.read, load, target, folder).clauses(
                        target, key
                    )

            else:
                objects = RowObjects.of(rows if rows is not None else ())
                content, clauses = (
                    digest(objects.rows),
                    lambda target: objects.load(target).clauses(target, key),
                )
            request = Request(
                clauses=clauses,
                digest=digest([content, upsert, encoding, decimal, date_format]),
                is_dry_run=dry_run,
                idempotency_key=idempotency_key,
                statement=sql,
            )
            return perform(run, warehouse, found, request)

    def _screened(self, text: str, target: Target) -> Sequence[Clause]:
        def columns_of(query: str) -> list[str]:
            self._screen.check(query)
            return [name for name, _ in engine().describe(self._warehouse.read, as_rows(query))]

        clauses = statements.clauses_of(text, target, columns_of)
        for clause in clauses:
            self._screen.check(clause.query)
        return clauses

    @contextmanager
    def _in_force(self, name: str | None = None) -> Iterator[tuple[Run, Warehouse, Asset | None]]:
        with self._lock, use(self._engine), ExitStack() as locks:
            try:
                if name is not None and not self._knows(name):
                    self._adopt()
                run = self._standing()
                if name is not None and engine().has_concurrent_sessions:
                    locks.enter_context(
                        standing.turn(run, self._warehouse, standing.find_asset(run, name))
                    )
                    run = self._standing()  # A build may have landed meanwhile.
                yield run, self._warehouse, None if name is None else standing.find_asset(run, name)
                if len(self._ledger.sealed) >= _MOST_UNLINKED:
                    self._link()
            except WarehouseError as cause:
                raise error(
                    f"Cannot use the warehouse: {gist(cause)}", "Nothing was written."
                ) from cause

    def _knows(self, name: str) -> bool:
        if self._run is None and not self._ledger.is_current(self._warehouse.read):
            return False
        try:
            return bool(standing.find_asset(self._run or self._standing(), name))
        except standing.NotDeployedError:
            return False

    def _standing(self) -> Run:
        if self._run is None:
            self._ledger.check_exists(self._warehouse.read)
        ((revisions,),) = self._warehouse.read(
            f"select count(*) from {self._ledger.relation(STATE)}"
        )
        if self._run is None or revisions != self._revisions:
            self._run = standing.standing_run(self._warehouse, self._ledger, self._place.directory)
            self._revisions = revisions
        self._run.actor = self._actor or usual_actor()
        # An approval may have been signed since the last write.
        self._run.enact(self._run.policy)
        return self._run

    def _adopt(self) -> None:
        """A source's first contract takes force as a run starts, and this may be the first."""
        from contract_guard.pipeline import load

        self._resources.close()
        try:
            with _WRITING, self._place.dbt().open(read_only=False) as opened:
                assert opened.warehouse is not None
                run = Run(
                    replace(opened.invocation(), selected=frozenset()),
                    opened.project,
                    opened.ledger,
                )
                with run.starting(opened.warehouse):
                    run.open_ledger(opened.warehouse)
                    load.review(run, opened.warehouse, ())
                load.finish(run, opened.warehouse)
        finally:
            self._connect()


def perform(run: Run, warehouse: Warehouse, asset: Asset, request: Request) -> WriteResult:
    result = Write(run, warehouse, standing.target_of(run, warehouse, asset), request).perform()
    if not result.is_replay and any(notices.for_decision(result.decision, run.policy)):
        notices.deliver(run.ledger, warehouse, run.policy, os.environ)
    return result


def write(
    asset: str,
    *,
    sql: str | None = None,
    file: PathLike | None = None,
    rows: Iterable[Any] | None = None,
    upsert: bool = False,
    dry_run: bool = False,
    idempotency_key: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    project_dir: PathLike | None = None,
    profiles_dir: PathLike | None = None,
    target: str | None = None,
    actor: str | None = None,
    wait_seconds: float = 30,
) -> WriteResult:
    """One `Writer.write`, on a connection of its own."""
    with Writer(
        project_dir=project_dir,
        profiles_dir=profiles_dir,
        target=target,
        actor=actor,
        wait_seconds=wait_seconds,
    ) as writer:
        return writer.write(
            asset,
            sql=sql,
            file=file,
            rows=rows,
            upsert=upsert,
            dry_run=dry_run,
            idempotency_key=idempotency_key,
            encoding=encoding,
            decimal=decimal,
            date_format=date_format,
        )


@contextmanager
def in_force(writer: Writer) -> Iterator[tuple[Run, Warehouse]]:
    """For the other commands that work from the ledger alone."""
    with writer._in_force() as (run, warehouse, _):
        yield run, warehouse
