- id: contract-guard-lint
  name: contract-guard lint
  description: Validates data contracts and the policy. Needs neither dbt nor a warehouse.
  entry: contract-guard lint
  language: python
  files: (?i)\.odcs\.ya?ml$|(^|/)contracts/policy\.ya?ml$
  require_serial: true
