"""Checks data contracts before dbt writes, and records every decision.

Only the names in `__all__` are public. The subpackages are internal and may change.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
