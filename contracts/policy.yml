# yaml-language-server: $schema=policy.schema.json
# What may be published without an approval, and who approves the rest.
# After the first build, any edit to these settings needs an approval too.

# Add an approver with `contract-guard init --approver NAME=PUBLIC_KEY_FILE`.
# One who has `teams: [...]` can sign only for what those teams own.
approvers: []

# enforce: refuse contract violations, and changes that need an approval.
# sandbox: refuse contract violations, but publish changes without an approval.
# observe: record both, and publish them anyway.
# `modes` lists exceptions to `mode`, such as {folder: models/experiments, mode: observe}.
# `contract-guard init --production TARGET` adds one that makes each other target a sandbox.
mode: enforce

# Lets a column that its contract does not declare through, in sandbox mode only.
# sandbox: {extra_columns: allow}

# Treats these models' dbt tests and column types as a contract, as `contract: {enforced: true}` does.
# dbt_contracts: {folders: [models/marts], tags: [finance]}

# A change that goes beyond these limits needs an approval, even if no value changes.
limits:
  broken_consumers: 0
  # affected_consumers: 100
  # consumers_with_sla: 3
  # criticality: critical
# Stricter limits for some values of CONTRACT_GUARD_ACTOR.
# writers:
#   - {name: "*-agent", risk: low}

# Days on which changes that feed a contract or an exposure need an approval.
# freezes:
#   - {name: month-end close, last_days_of_month: 3, time_zone: Europe/Berlin}

# How many signatures a change needs, how long they last, and how long backups are kept.
approvals:
  count: 1
  valid_days: 7
  rollback_days: 7
  # Approvers who may waive a breach alone, for on_call_hours. The owners are told.
  # on_call: []
  # required:
  #   - {team: Finance, count: 2}

# What to do with a build whose figures are unlike those of earlier builds: warn, hold or off.
# drift:
#   action: warn
#   sensitivity: medium
#   folders:
#     - {folder: models/finance, action: hold}

# Direct writes need an approval if they update or delete more than `rows` rows and also more than
# `percent` of the table, or more than `most_rows` rows. Writes within the window are added up.
writes: {rows: 10, percent: 10, most_rows: 1000, window_minutes: 60}
# A build or write that would quarantine more than both of these limits is blocked.
remedies: {rows: 100, percent: 10}
# Whether contracted tables get database constraints. The default is true on Postgres, and false
# on DuckDB, which has to copy a table to add one.
# constraints: true
# What to do when a build drops a key that another table's relationship refers to: warn or block.
# referenced_keys: warn

# Vars and environment variables that may get a new value without that counting as a change.
# Those that hold a date need not be listed.
# run_parameters: [batch_id]

# Where to send notifications.
# webhooks:
#   - {name: chat, format: slack, url_env: DATA_WEBHOOK_URL}
