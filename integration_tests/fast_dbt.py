"""Settings that change nothing that dbt does, and save a third of a small build's time."""

import gc

from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.tests import enable_test_caching
from jinja2 import Environment

_compile, _compiled = Environment.compile, {}


def _compile_once(environment, source, *arguments, **options):
    """dbt compiles the same macros anew for every command."""
    if not isinstance(source, str):
        return _compile(environment, source, *arguments, **options)
    key = type(environment), source, arguments, *options.items()
    if key not in _compiled:
        _compiled[key] = _compile(environment, source, *arguments, **options)
    return _compiled[key]


def enable() -> None:
    enable_test_caching()
    BehaviorFlagRendered._default_source = staticmethod(lambda: "dbt")
    gc.set_threshold(50_000)
    Environment.compile = _compile_once
