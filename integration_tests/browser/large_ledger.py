"""Adds 10,000 decisions, 100 a day, to a DuckDB ledger. Every hundredth reaches 500 consumers."""

STATEMENTS = """
create temporary table numbered as select range as n, md5(range::text)::uuid::text as trace_id
from range(10000);

insert into decision_traces by name
select
    trace_id, timestamp '2020-01-01' + to_seconds(n * 864) as decided_at,
    md5((n // 100)::text) as invocation_id, 'writer_' || n % 4 as actor,
    if(n % 5 = 0, 'check', 'build') as action, 'asset_' || n % 200 as asset,
    'Build asset_' || n % 200 || '.' as proposed_change, 'Reason number ' || n || '.' as reason,
    if(n % 100 = 0, 'blocked', 'allowed') as outcome, n % 100 > 0 as passed, true as enforced,
    if(n % 100 = 0, 'high', 'low') as risk, 'enforce' as mode, n as rows_audited
from numbered;

insert into decision_findings by name
select
    trace_id, k as finding_number, 'asset_' || n % 200 as asset, 'required' as rule,
    'column_' || k as column_name, 'error' as severity, 'no nulls' as expected,
    if(n % 100 = 0 and k = 0, 'fail', 'pass') as status,
    if(n % 100 = 0 and k = 0, 'needle' || n || ' is null', 'none') as observed
from numbered, range(10) as rules (k);

insert into decision_impacts by name
select
    trace_id, 'consumer_' || k as consumer, 'model.' || k as consumer_id, 'model' as consumer_type,
    if(k = 499, 'broken', 'affected') as status, 'model.' || k // 10 as via,
    length(k::text) as distance, 'team_' || k % 7 as owner, 'by 06:00' as sla,
    'reads it' as reason, 'asset -> consumer_' || k as path
from numbered, range(1, 501) as consumers (k)
where n % 100 = 0
"""
