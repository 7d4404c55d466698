// Unpacks what packing.py stored. Evidence is unpacked only when it is looked at.

const report = JSON.parse(document.getElementById("data").textContent);
const OUTCOMES = ["allowed", "modified", "escalated", "blocked", "error"];
const KINDS = Object.keys(report.evidence);

function unpacked(columns, cells) {
  const record = {};
  for (let n = 0; n < columns.length; n++) record[columns[n]] = report.values[cells[n]];
  return record;
}

const decisions = report.decisions.map((cells) => {
  const decision = unpacked(report.columns, cells);
  decision.lists = cells.slice(report.columns.length);
  decision.time = Date.parse(`${decision.decided_at.slice(0, 23).replace(" ", "T")}Z`);
  return decision;
});

const listOf = (decision, kind) => decision.lists[KINDS.indexOf(kind)];
const leftOut = (decision, kind) => Math.max(0, -listOf(decision, kind));

function evidence(decision, kind) {
  const { columns, rows, lists } = report.evidence[kind];
  return (lists[listOf(decision, kind)] ?? []).map((row) => unpacked(columns, rows[row]));
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const distinct = (items, name) =>
  [...new Set(items.map((item) => item[name]))].filter(isPresent).sort();

// An owner may be written with or without its people and addresses.
const TEAMS = new Map(report.team_of);
const teamOf = (owner) => TEAMS.get(owner) ?? owner;

const SEARCHED = [
  "trace_id", "invocation_id", "asset", "actor", "action", "outcome", "owner", "contract_id",
  "approved_by", "proposed_change", "reason", "git_commit", "git_author",
];
const SEARCHED_EVIDENCE = ["findings", "changes", "impacts"];

// Looks at each distinct value, row and list once, not once for each decision that shares it.
function holding(word) {
  const values = report.values.map((v) => typeof v === "string" && v.toLowerCase().includes(word));
  const lists = SEARCHED_EVIDENCE.map((kind) => {
    const rows = report.evidence[kind].rows.map((cells) => cells.some((cell) => values[cell]));
    return report.evidence[kind].lists.map((list) => list.some((row) => rows[row]));
  });
  const columns = SEARCHED.map((name) => report.columns.indexOf(name));
  return (decision, n) =>
    columns.some((column) => values[report.decisions[n][column]]) ||
    SEARCHED_EVIDENCE.some((kind, k) => lists[k][listOf(decision, kind)]);
}

const FILTERS = ["outcome", "risk", "action", "asset", "actor"];

const REFUSED = "refused";
const isMatch = (decision, name, wanted) =>
  (name === "outcome" && wanted === REFUSED ? !decision.passed : decision[name] === wanted);

function matching(query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [from, to] = [query.get("from"), query.get("to")];
  const tests = [
    ...FILTERS.map((name) => [name, query.get(name)])
      .filter(([, wanted]) => wanted)
      .map(([name, wanted]) => (decision) => isMatch(decision, name, wanted)),
    (decision) => !from || decision.decided_at.slice(0, 10) >= from,
    (decision) => !to || decision.decided_at.slice(0, 10) <= to,
    ...words.map(holding),
  ];
  return decisions.filter((decision, n) => tests.every((test) => test(decision, n)));
}

const moment = (decision) => decision.decided_at.slice(0, 19);
const addressOf = (decision) => `#/decision?${new URLSearchParams({ id: decision.trace_id })}`;
const addressOfAsset = (asset) => `#/?${new URLSearchParams({ asset })}`;
