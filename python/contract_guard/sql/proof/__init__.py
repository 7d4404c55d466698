"""Proves, for all rows and with no warehouse, that two queries give the same values.

A query becomes a digest of what decides its rows and a digest for each column. Equal digests are
a proof, provided that both queries run. Unequal digests say nothing.
"""

from contract_guard.sql.proof.meaning import Meaning, table_meaning
from contract_guard.sql.proof.queries import meaning_of

__all__ = ["Meaning", "meaning_of", "table_meaning"]
