{{ contract_guard._ledger_query() }}
