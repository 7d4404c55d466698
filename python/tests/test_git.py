"""What the guard learns from git and from CI, also where they cannot say."""

import os
import shutil
import subprocess

import pytest
from git_repository import Repository

from contract_guard.core import environment, git
from contract_guard.core.git import Checkout

MODEL, OTHER = "models/a b*.sql", "models/öther.sql"


def answers(directory, *files):
    checkout = Checkout(directory, ["models", "dbt_project.yml", "../../../outside"])
    last = checkout.last_commit(files or [MODEL])
    return checkout.commit, checkout.is_dirty, last and last.author.partition(" ")[0]


@pytest.fixture
def repository(tmp_path):
    """The project is in its folder `dbt`."""
    own = Repository(tmp_path / "repository").start()
    own.write(f"dbt/{MODEL}", "select 1")
    own.commit("first")
    own.write(f"dbt/{OTHER}", "select 2")
    own.head = own.commit("second")
    own.project = own.path / "dbt"
    return own


def test_the_author_is_of_the_files_and_not_of_a_later_commit(repository):
    assert answers(repository.project) == (repository.head, False, "first")
    assert answers(repository.project, MODEL, OTHER)[2] == "second"
    assert answers(repository.project, "models/absent.sql")[2] is None


@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
def test_whoever_merges_is_not_the_author(repository, how):
    repository.git("switch", "--quiet", "--create", "side")
    repository.write(f"dbt/{MODEL}", "select 3")
    repository.commit("writer")
    repository.git("switch", "--quiet", "main")
    repository.git("merge", "--quiet", "--no-commit", how, "side", by="merger")
    # A hosting service gives a squashed commit the author of its pull request.
    author = ["--author=writer <writer@example.com>"] * (how == "--squash")
    repository.git("commit", "--quiet", "--message=Merge", *author, by="merger")
    assert answers(repository.project) == (repository.git("rev-parse", "HEAD"), False, "writer")


def test_only_the_projects_code_makes_it_dirty(repository):
    for name in ("target/a.sql", "logs/dbt.log", "shop.duckdb", "models/x.duckdb", "../b.sql"):
        repository.write(f"dbt/{name}", "made by a run")
    assert answers(repository.project)[1:] == (False, "first")
    repository.write(".gitignore", "hidden.sql")
    repository.write("dbt/models/hidden.sql", "select 4")
    assert answers(repository.project)[1:] == (True, "first")


def test_an_uncommitted_edit_has_no_author(repository):
    repository.write(f"dbt/{MODEL}", "select 33")
    assert answers(repository.project) == (repository.head, True, None)


def test_a_shallow_clone_names_only_the_authors_that_it_knows(repository, tmp_path):
    repository.write("dbt/models/third.sql", "select 3")
    head = repository.commit("third")
    repository.git("clone", "--quiet", "--depth=2", repository.path.as_uri(), tmp_path / "clone")
    assert answers(tmp_path / "clone/dbt") == (head, False, None)
    assert answers(tmp_path / "clone/dbt", "models/third.sql")[2] == "third"


def test_without_a_repository_a_commit_or_git_there_are_nulls(repository, tmp_path, monkeypatch):
    fresh = Repository(tmp_path / "fresh")
    fresh.write(MODEL, "select 1")
    assert answers(fresh.path) == (None, None, None)
    assert answers(fresh.start().path) == (None, True, None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert answers(repository.project) == (None, None, None)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a folder away.")
def test_another_users_repository_is_not_read(repository, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    shutil.chown(repository.path, "nobody")
    assert answers(repository.project) == (None, None, None)


def test_a_git_that_never_answers_is_left(repository, tmp_path, monkeypatch):
    (tmp_path / "git").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 600\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(git, "PATIENCE_SECONDS", 0.05)
    assert answers(repository.project) == (None, None, None)


@pytest.mark.parametrize(
    "setting", ["core.fsmonitor", "filter.own.clean", "filter.own.process", "filter.a=b.clean"]
)
def test_the_repositorys_settings_run_no_program(repository, tmp_path, setting):
    ran, program = tmp_path / "ran", tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch '{ran}'\nexit 1\n")
    program.chmod(0o755)
    repository.git("config", setting, str(program))
    repository.write(".git/info/attributes", f"*.sql filter={setting.split('.')[1]}")
    os.utime(repository.project / MODEL, (0, 0))
    assert answers(repository.project)[0] == repository.head
    assert not ran.exists()
    subprocess.run(["git", "-C", repository.path, "status"], capture_output=True, check=False)
    assert ran.exists()


def test_git_is_asked_twice_and_for_any_number_of_authors_once_more(repository, monkeypatch):
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: calls.append(a) or run(*a, **k))
    checkout = Checkout(repository.project, ["models"])
    assert (checkout.commit, checkout.is_dirty, checkout.last_commit([]), len(calls)) == (
        repository.head,
        False,
        None,
        2,
    )
    assert checkout.last_commit([OTHER]) != checkout.last_commit([MODEL])
    assert len(calls) == 4  # The history reaches the first commit, so it asks if that is so.


@pytest.mark.parametrize(
    ("variables", "number"),
    [
        ({"GITHUB_REF": "refs/pull/12/merge"}, "12"),
        ({"GITHUB_REF": "refs/heads/12"}, None),
        ({"CI_MERGE_REQUEST_IID": "12"}, "12"),
        ({"SYSTEM_PULLREQUEST_PULLREQUESTID": "12"}, "12"),
        (
            {"SYSTEM_PULLREQUEST_PULLREQUESTID": "9", "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": "12"},
            "12",
        ),
        ({"BITBUCKET_PR_ID": "12"}, "12"),
        ({"BUILDKITE_PULL_REQUEST": "12"}, "12"),
        ({"BUILDKITE_PULL_REQUEST": "false"}, None),
        ({"CIRCLE_PULL_REQUEST": "https://example.com/shop/dbt/pull/12"}, "12"),
        ({"DBT_CLOUD_PR_ID": "12"}, "12"),
    ],
)
def test_ci_gives_the_pull_request(monkeypatch, variables, number):
    monkeypatch.setattr(os, "environ", variables)
    assert environment.pull_request() == number
