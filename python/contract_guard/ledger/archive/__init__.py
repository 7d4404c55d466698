"""Old decisions as Parquet files, which take their place in the ledger."""
