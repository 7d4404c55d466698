approvers: []
approvals: {valid_days: 7, rollback_days: 7}
modes: [{target: dev, mode: sandbox}]
limits: {affected_consumers: 100}
writers: [{name: "*-bot", risk: low}]
freezes: [{name: launch, first_day: 2020-01-01, last_day: 2020-01-02, time_zone: Europe/Berlin}]
run_parameters: [batch_id]
