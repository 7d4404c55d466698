"""The code that an asset can run besides what dbt noted while parsing it.

A signature pins `code.code_of`, whose parts therefore never change. These parts add to them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from contract_guard.core.digests import digest
from contract_guard.manifest import code, hooks, normal_form
from contract_guard.manifest.code import HOOKS, Code, Settings
from contract_guard.manifest.normal_form import NormalForm
from contract_guard.manifest.project import BUILT_KINDS, Asset, Project

MATERIALIZATION, LETTER_CASE = "materialization", "letter case"
_PYTHON_SCRIPT = "{{ py_script_postfix(model) }}"


def reach_of(project: Project, asset: Asset, settings: Settings) -> Code:
    index, variables = project.macro_index, settings.variables.get(asset.package, {})
    # A var's value is a template too.
    values = [v for v in variables.values() if isinstance(v, str) and "{" in v]
    groups = {
        "": index.of_templates([*_templates(project, asset), *values]),
        f"{HOOKS} ": index.of_templates(hooks.altering(asset)),
        f"{MATERIALIZATION} ": (
            project.publishing_macros(asset) if asset.kind in (*BUILT_KINDS, "function") else []
        ),
    }
    parts: dict[str, object] = {LETTER_CASE: _exact_forms(project, asset)}
    for prefix, macro_ids in groups.items():
        forms = _forms(project, macro_ids)
        read = code.values_read(forms.values(), variables, settings, project.dialect)
        own = {name: form.text for name, form in forms.items()} | dict(read)
        if project.code.dispatch and any("__" in name for name in forms):
            own["dispatch config"] = project.code.dispatch
        parts |= {f"{prefix}{name}": part for name, part in own.items()}
    return {name: digest(part) for name, part in parts.items()}


def templates_digest(project: Project, asset: Asset) -> str:
    """Of its templates, byte for byte. With the project's code, they are all that it can run."""
    return digest([*_sources(project, asset), *hooks.altering(asset)])


def _exact_forms(project: Project, asset: Asset) -> list[str]:
    """They differ where only the letter case of a name does, which `code_of` leaves out."""
    texts = [*_templates(project, asset), *hooks.altering(asset)]
    macro_ids = project.macro_index.of_templates(texts)
    texts += [project.code.macros[name] for name in macro_ids]
    return [normal_form.of_template(text, project.dialect).exact for text in texts]


def _sources(project: Project, asset: Asset) -> list[str]:
    inlined = (parent for parent in project.inputs(asset) if not parent.is_stored)
    return [each.node.get("raw_code") or "" for each in (asset, *inlined)]


def _templates(project: Project, asset: Asset) -> list[str]:
    return [_PYTHON_SCRIPT] if asset.is_python else _sources(project, asset)


def _forms(project: Project, macro_ids: Iterable[str]) -> Mapping[str, NormalForm]:
    return {
        name.replace(".", " ", 1): normal_form.of_template(
            project.code.macros[name], project.dialect
        )
        for name in macro_ids
    }
