# Copy to .github/workflows/. It checks each pull request against production, and publishes nothing.
name: contract_guard
on: pull_request # If you add a `paths` filter, include contracts/**.

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # The check runs the branch's SQL and macros. Give this environment a user that can only
    # read and make temporary tables.
    environment: production-read-only
    defaults:
      run:
        working-directory: . # The folder with dbt_project.yml and profiles.yml
    env:
      CONTRACT_GUARD_ACTOR: ${{ github.actor }}
      # The ledger's id from `contract-guard status`, so that the check cannot use another schema.
      CONTRACT_GUARD_REQUIRED: ${{ vars.LEDGER_ID }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # requirements.txt lists dbt-contract-guard, with the extra for your warehouse.
      - run: pip install -r requirements.txt
      - run: dbt deps
      - run: contract-guard check --target prod --read-only --changed-only --format github
        env:
          # profiles.yml reads it with env_var().
          DBT_ENV_SECRET_PASSWORD: ${{ secrets.WAREHOUSE_PASSWORD }}
