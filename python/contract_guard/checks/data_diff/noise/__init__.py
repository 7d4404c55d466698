"""Makes ties, unordered aggregates and random values repeatable, so that one run decides."""

from contract_guard.checks.data_diff.noise.sites import MAY_HAVE_NOISE
from contract_guard.checks.data_diff.noise.steady import steadied

__all__ = ["MAY_HAVE_NOISE", "steadied"]
