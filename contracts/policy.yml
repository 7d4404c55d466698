# yaml-language-server: $schema=policy.schema.json
# What may land unattended, and who approves the rest. This file is a proposal: once a build has
# adopted a policy, any edit needs a signature under that policy.

# Add one with `contract-guard init --approver NAME=PUBLIC_KEY_FILE`. `teams: [...]` limits them.
approvers: []

# enforce; sandbox (escalations land, breaches do not); or observe (all is recorded, and lands).
mode: enforce
# modes:
#   - {target: dev, mode: sandbox}
#   - {folder: models/experiments, mode: observe}

# Treats these models' dbt tests and column types as a contract, as `contract: {enforced: true}` does.
# dbt_contracts: {folders: [models/marts], tags: [finance]}

# A change beyond these needs a signature, even if it keeps every promised value.
limits:
  broken_consumers: 0
  # affected_consumers: 100
  # consumers_with_sla: 3
  # criticality: critical
# writers:
#   - {name: "*-agent", risk: low}

# freezes:
#   - {name: month-end close, last_days_of_month: 3, time_zone: Europe/Berlin}

approvals:
  count: 1
  valid_days: 7
  rollback_days: 7
  # required:
  #   - {team: Finance, count: 2}

# A writer needs a signature to update or delete, within the window, more than `rows` rows that
# are also over `percent` of the table, or more than `most_rows`.
writes: {rows: 10, percent: 10, most_rows: 1000, window_minutes: 60}
# A build or write that would quarantine more than this is blocked.
remedies: {rows: 100, percent: 10}
# Whether contracted tables get constraints: on for Postgres, off for DuckDB, where it costs a copy.
# constraints: true

# Vars and environment variables whose new value is not a change. Dates never are.
# run_parameters: [batch_id]

# webhooks:
#   - {name: chat, format: slack, url_env: DATA_WEBHOOK_URL}
