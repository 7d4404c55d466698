"""What can only be seen once a build's rows are in place: merges, files, hooks and some views."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from contract_guard.checks.merge import Merge
from contract_guard.checks.regressions import blamed, unaccounted, worsened
from contract_guard.checks.rows import Inspection, Staged
from contract_guard.checks.views import ViewCheck, view_finding
from contract_guard.core.decisions import Finding, Status
from contract_guard.core.errors import WarehouseError
from contract_guard.manifest import hooks
from contract_guard.manifest.project import Asset
from contract_guard.pipeline.plan import Plan, Request
from contract_guard.pipeline.runner import Run
from contract_guard.sql.parsing import UnreadableSqlError
from contract_guard.sql.rows import Rows
from contract_guard.warehouse.ambient import engine
from contract_guard.warehouse.protocol import Warehouse


@dataclass
class Aftermath:
    run: Run
    warehouse: Warehouse
    merge: Merge
    request: Request
    plan: Plan
    inspection: Inspection | None
    views: Sequence[Asset]
    pending: Collection[str]
    unchecked_views: list[Asset] = field(init=False)
    _stored_before: list[Finding] | None = None
    _before_hooks: list[Finding] | None = None
    _copy: Rows | None = None

    def __post_init__(self) -> None:
        self.unchecked_views = list(self.views)

    def live(self) -> Rows:
        relation = self.merge.asset.relation
        return Rows(relation, engine().describe(self.warehouse.read, relation))

    def note_stored_rows(self) -> None:
        header = [{"sql": text} for text in [self.merge.asset.config.get("sql_header")] if text]
        rewrites = self.merge.may_write_other_values or hooks.may_change_rows(
            [*self.plan.pre_hooks, *header]
        )
        if self.inspection and self.request.adds_rows and rewrites:
            self._stored_before = self.inspection.row_by_row(self.live())

    def may_show_a_breach(self, staged: Staged) -> bool:
        is_watched = self._stored_before is not None or hooks.may_change_rows(self.plan.post_hooks)
        return bool(is_watched or self.unchecked_views or not staged.is_exact)

    @property
    def is_sure_to_roll_back(self) -> bool:
        return (
            self.request.can_roll_back
            and self.request.materialization != "external"
            and all(map(hooks.is_plain_sql, self.plan.post_hooks))
            and not (self.request.adds_rows and self.merge.has_own_strategy)
        )

    def check_views(self, rows: Rows, *, is_partial: bool, is_published: bool) -> list[Finding]:
        """Those that cannot be checked yet are left for later."""
        findings: list[Finding] = []
        views, self.unchecked_views = self.unchecked_views, []
        for view in views:
            if is_partial:
                why = f"{self.run.invocation.partial} builds only some of the rows"
                findings.append(
                    view_finding(self.run.contracts[view.id], Status.NOT_EVALUATED, why)
                )
                continue
            try:
                findings += self._view_check(view).judge(rows, is_published=is_published)
            except UnreadableSqlError:
                self.unchecked_views.append(view)
        return findings

    def _view_check(self, view: Asset) -> ViewCheck:
        return ViewCheck(self.run, self.warehouse, self.merge.asset, view, self.pending)

    def published(
        self, staged: Staged | None, known: Sequence[Finding], *, is_partial: bool
    ) -> list[Finding]:
        findings: list[Finding] = []
        inspection, landed = self.inspection, [finding for finding in known if not finding.remedy]
        if inspection and staged and not staged.is_exact:
            findings += inspection.merged(staged.batch, self.live())
        if inspection and self._stored_before is not None:
            extra = unaccounted(inspection.row_by_row(self.live()), self._stored_before, landed)
            findings += blamed(extra, "the merge or a pre-hook")
        if inspection and self.request.materialization == "external" and not is_partial:
            # A CSV file turns '' into null, and a partitioned folder may keep old files.
            extra = worsened(inspection.read_back(self.live()), landed)
            findings += blamed(extra, "the file's format or options")
        if self.unchecked_views:
            findings += self.check_views(self.live(), is_partial=is_partial, is_published=True)
        return findings

    def before_hooks(self, *, late: bool, is_table: bool) -> None:
        watched = hooks.may_change_rows(self.plan.late_hooks if late else self.plan.post_hooks)
        self._before_hooks = self._audit_live() if watched else None
        if watched and late and is_table:
            # No rollback undoes these hooks.
            name = f"contract_guard_scratch_{uuid.uuid4().hex}"
            shape = engine().temporary_table(self.warehouse.read, name, self.merge.asset.relation)
            self._copy = Rows(engine().temporary(name), shape)

    def restore(self) -> bool:
        """Puts back the audited rows, if a copy was kept while late hooks ran."""
        if (copy := self._copy) is None:
            return False
        read, relation = self.warehouse.read, self.merge.asset.relation
        try:
            is_alike = self.live().shape == copy.shape
        except WarehouseError:
            is_alike = False
        with engine().transaction(read):
            for statement in (
                engine().refilling(relation, copy.sql)
                if is_alike
                else [*engine().copying(copy.sql, relation), *engine().regranting(read, relation)]
            ):
                read(statement)
        return True

    def after_hooks(self) -> list[Finding]:
        if self._before_hooks is None:
            return []
        return blamed(worsened(self._audit_live(), self._before_hooks), "a post-hook")

    def _audit_live(self) -> list[Finding]:
        live = self.live()
        findings = self.inspection.whole(live) if self.inspection else []
        for view in self.views:
            findings += self._view_check(view).audit(live, is_published=True)
        return findings
