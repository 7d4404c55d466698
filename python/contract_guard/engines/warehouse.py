"""What the workflows need from the warehouse, by way of dbt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from contract_guard.graph.recipe import Recipe

_T = TypeVar("_T")
Row = tuple[Any, ...]
Reader = Callable[[str], list[Row]]


class Loading(Protocol):
    def load(self, table: str, file: Path) -> None:
        """Appends a CSV file with no header, on the connection that `read` uses."""


class Warehouse(Protocol):
    """Every method raises `WarehouseError`."""

    def read(self, sql: str) -> list[Row]:
        """Reads inside the caller's transaction. A failure may end that transaction."""

    def read_aside(self, sql: str) -> list[Row]:
        """Reads where a failure does no harm, and perhaps sees only what is committed."""

    def write_aside(self, statements: Sequence[str]) -> None:
        """Commits the statements together on another connection, safe from any rollback."""

    def aside(self, work: Callable[[], _T]) -> _T:
        """Does the work with `read` and `compile` on another connection, which then closes."""

    def compile(
        self,
        asset_id: str,
        stand_ins: Mapping[str, str] | None = None,
        *,
        is_incremental: bool | None = None,
    ) -> str:
        """The query that the working tree proposes for an asset. Call it outside a transaction.

        `stand_ins` names a temporary view for each parent that is to be read from one.
        """

    def render(
        self, recipe: Recipe, asset_id: str, stand_ins: Mapping[str, str], *, is_incremental: bool
    ) -> str:
        """As `compile`, for a model of the recipe, and on whole inputs whatever the run's flags.

        Each ephemeral parent needs a stand-in. The model's own stands for `this`.
        """
