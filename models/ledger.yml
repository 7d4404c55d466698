version: 2

models:
  - name: decision_traces
    description: >
      One row for each decision, pass or fail. Append-only, and written by the guard as it
      decides: it needs no selecting, and --full-refresh leaves it alone.
    columns:
      - {name: trace_id, description: The decision's id. Joins to the findings and impacts.}
      - {name: decided_at, description: "When it was decided, in UTC."}
      - {name: invocation_id, description: The dbt run that it was part of.}
      - {name: actor, description: "CONTRACT_GUARD_ACTOR, else the login name. A label, not a credential."}
      - {name: action, description: "What was attempted: build, write, check, adopt, request, approve, reject, waive, rollback, release or discard."}
      - {name: asset, description: "The model, seed, snapshot, source table or exposure; policy; or the project's name."}
      - {name: asset_id, description: "dbt's unique id, which tells versions and packages apart."}
      - {name: contract_id, description: The contract that applied. Null if none did.}
      - {name: contract_version, description: That contract's version.}
      - {name: owner, description: Who to ask about the contract or the asset.}
      - {name: proposed_change, description: "What was proposed, and how it differs from what last landed."}
      - {name: reason, description: Why it went this way.}
      - {name: next_step, description: What the writer should do about a refusal.}
      - {name: outcome, description: "allowed, modified, blocked, escalated or error."}
      - {name: passed, description: True for allowed and modified.}
      - {name: enforced, description: "False in observe mode, and for a failure that landed all the same."}
      - {name: risk, description: "low, medium or high."}
      - {name: rows_audited, description: How many rows the audit read. Null if it read none.}
      - {name: impacted_models, description: Models and snapshots that a changed or refused asset reaches.}
      - {name: impacted_exposures, description: Exposures that it reaches.}
      - {name: approved_by, description: "Who approved the change or waived a breach, if anyone."}
      - {name: mode, description: "enforce, sandbox or observe."}
      - {name: build_seconds, description: "How long a build that landed took, validation aside."}
      - {name: undo, description: Whether an escalated or approved change can be rolled back.}
      - {name: rows_inserted, description: "Of a direct write: the rows that landed, or else those proposed."}
      - {name: rows_updated, description: "The same, for rows whose values it changes."}
      - {name: rows_deleted, description: The same.}
      - {name: rows_held, description: Rows that went into quarantine.}
      - {name: idempotency_key, description: The key that the writer gave a direct write.}
      - {name: request_digest, description: Identifies that write's statement or rows.}
      - {name: seal, description: "A hash of this trace and every row that goes with it, which `contract-guard verify` checks."}

  - name: decision_findings
    description: One row for each rule of a decision, whether it passed, failed or was not evaluated.
    columns:
      - {name: trace_id, description: The decision.}
      - {name: finding_number, description: The finding's place in the decision.}
      - {name: asset, description: "Whose rule it is: the built asset, a source that it reads or a consumer."}
      - {name: rule, description: "The rule's stable id, such as required or enum."}
      - {name: rule_name, description: The id or name that the contract gave the rule.}
      - {name: column_name, description: "The column, nested field or key. Null for a rule on the table."}
      - {name: status, description: "pass, fail or not_evaluated."}
      - {name: severity, description: "error if a failure blocks the build, else warning."}
      - {name: expected, description: What the contract asks for.}
      - {name: observed, description: "What was found, with sample values, or why nothing was evaluated."}
      - {name: failing_rows, description: "How many rows fail, for a rule that counts rows."}
      - {name: samples, description: "The sample values again, as JSON. Masked for classified columns."}
      - {name: fix, description: The usual cure for a failure.}
      - {name: contract_file, description: The file that holds the rule.}
      - {name: contract_line, description: The rule's line in it.}
      - {name: escalates, description: "True if a failure needs a signature, not a correction."}
      - {name: direction, description: "Of a changed promise: tightened, additive, widened, loosened, breaking or removed."}
      - {name: value_before, description: "The promise in force, or the figures under the code in force."}
      - {name: value_after, description: "The same, as proposed."}
      - {name: rows_added, description: Rows that only the proposed code gives.}
      - {name: rows_removed, description: Rows that only the code in force gives.}
      - {name: rows_changed, description: Rows that both give with different values.}
      - {name: approved_by, description: Who approved or waived its failure.}
      - {name: remedy, description: "quarantined or fixed, if that is what became of the failing rows."}

  - name: decision_impacts
    description: One row for each consumer that a changed or refused asset reaches.
    columns:
      - {name: trace_id, description: The decision.}
      - {name: asset, description: The changed or refused asset.}
      - {name: consumer, description: The consumer's name.}
      - {name: consumer_id, description: The consumer's unique id in dbt.}
      - {name: consumer_type, description: "model, snapshot, test, exposure, semantic_model or metric."}
      - {name: status, description: "broken, affected or possibly_affected."}
      - {name: reason, description: Why it has that status.}
      - {name: path, description: The columns and models by which the change reaches it.}
      - {name: via, description: The unique id of its parent on that path.}
      - {name: sla, description: "Its SLA, from its contract or its exposure's meta."}
      - {name: criticality, description: From its meta.}
      - {name: owner, description: "The consumer's owner, from its contract, exposure, group or meta."}
      - {name: distance, description: Steps from the asset. 1 for a direct reader.}

# `init` puts the hook on seeds and snapshots before a project has any. dbt calls such config
# unused, and fails under --warn-error, unless the project has at least one disabled node.
sources:
  - name: contract_guard
    tables:
      - name: contract_guard_ledger
        config:
          enabled: false
