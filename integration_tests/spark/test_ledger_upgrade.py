"""The ledger on Spark takes an upgrade, and cannot be archived."""

from git_repository import Repository

from contract_guard.ledger import tables


def test_a_build_adds_the_later_columns_and_archive_moves_nothing(new_project, monkeypatch):
    project = new_project()
    project.model("people", "select 1 as id")
    with monkeypatch.context() as earlier:
        for table, later in tables.LATER_COLUMNS.items():
            own = {name: kind for name, kind in tables.COLUMNS[table].items() if name not in later}
            earlier.setitem(tables.COLUMNS, table, own)
        earlier.setattr(tables, "LATER_COLUMNS", {})
        assert (build := project.build()).success, build.output
    commit = Repository(project.path).start().commit("founder", "models")
    assert project.build().trace("people")["git_commit"] == commit
    assert project.sql("select count(diff) from decision_changes")
    result = project.cli("archive", "--before=1s", "--to=old")
    assert (result.exit_code, "needs transactions" in result.output) == (2, True)
    assert not (project.path / "old").exists()
    assert project.cli("verify").exit_code == 0
