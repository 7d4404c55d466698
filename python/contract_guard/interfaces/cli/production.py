"""What `init` says about production and the sandboxes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from contract_guard.core.decisions import Mode
from contract_guard.core.errors import GuardError
from contract_guard.core.text import listed
from contract_guard.operations.init.sandboxes import Output, Targets
from contract_guard.policy.files import is_policy_file, load_policy


def notes(
    project_dir: Path, outputs: Sequence[Output], targets: Targets | None, changed: Sequence[str]
) -> Iterator[str]:
    if targets is None:
        yield from _suggestion(project_dir, outputs)
        return
    yield from _outcome(project_dir, targets)
    if any(is_policy_file(Path(path)) for path in changed):
        yield "Where the guard has built already, this edit of the policy needs an approval."


def _suggestion(project_dir: Path, outputs: Sequence[Output]) -> Iterator[str]:
    """Unless the policy has modes for targets already."""
    try:
        policy = load_policy(project_dir)
    except GuardError as failure:
        yield f"The policy needs a fix before the next build: {failure.problems[0]}"
        return
    if policy.mode is not Mode.SANDBOX and not any(rule.target for rule in policy.modes):
        names = f" The profile has: {listed((o['name'] for o in outputs), 20)}." * bool(outputs)
        yield (
            "Every target is guarded like production. To develop in the others without "
            f"approvals, run `contract-guard init --production TARGET` before they build.{names}"
        )


def _outcome(project_dir: Path, targets: Targets) -> Iterator[str]:
    policy = load_policy(project_dir)
    modes = {name: policy.mode_for(name) for name in targets.sandboxes}
    sandboxes = listed(name for name, mode in modes.items() if mode is Mode.SANDBOX)
    mode = policy.mode_for(targets.production)
    yield f"Production: {targets.production}, in {mode} mode. Sandboxes: {sandboxes or 'none'}."
    for name, own in modes.items():
        if own is not Mode.SANDBOX:
            yield f"{name} stays in {own} mode, as the policy has an entry for it."
    for name in targets.aliases:
        yield f"{name} is no sandbox, as it builds in production's schema."
