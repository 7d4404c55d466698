"""The environment variables that name the writer and its pull request, or require the guard."""

from __future__ import annotations

import getpass
import os
import re

REQUIRED = "CONTRACT_GUARD_REQUIRED"
_NUMBER = "([0-9]{1,18})"
_PULL_REQUEST = {
    "GITHUB_REF": f"refs/pull/{_NUMBER}/.+",
    "CI_MERGE_REQUEST_IID": _NUMBER,
    # For a repository on GitHub, Azure's id is not the number that people see.
    "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": _NUMBER,
    "SYSTEM_PULLREQUEST_PULLREQUESTID": _NUMBER,
    "BITBUCKET_PR_ID": _NUMBER,
    "BUILDKITE_PULL_REQUEST": _NUMBER,
    "CIRCLE_PULL_REQUEST": f".+/{_NUMBER}",
    "DBT_CLOUD_PR_ID": _NUMBER,
}


def actor() -> str:
    if name := os.environ.get("CONTRACT_GUARD_ACTOR"):
        return name.encode(errors="replace").decode()
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def pull_request() -> str | None:
    """The number of the pull or merge request that a CI job runs for."""
    found = (re.fullmatch(form, os.environ.get(name, "")) for name, form in _PULL_REQUEST.items())
    return next((match[1] for match in found if match), None)


def is_required() -> bool:
    return _requirement() not in ("", "0", "false", "no")


def pinned_ledger() -> str | None:
    """The id of the only ledger that the pipeline accepts."""
    return _requirement() if is_required() and _requirement() not in ("1", "true", "yes") else None


def _requirement() -> str:
    return os.environ.get(REQUIRED, "").strip().lower()
