// One decision with its evidence.

function omission(decision, kind, noun) {
  const amount = leftOut(decision, kind);
  return amount > 0 && html("p", { class: "notice warn" },
    `${counted(amount, noun)} did not fit in this report. Run `,
    code(`contract-guard explain ${decision.trace_id}`), ".");
}

function diffLines(diff) {
  const lines = diff.trimEnd().split(/\r?\n/);
  // A removed SQL comment also starts with "--- ".
  const namesFiles = (n) => lines[n]?.startsWith("--- ") && lines[n + 1]?.startsWith("+++ ");
  const isHeading = (n) => lines[n].startsWith("@@") || namesFiles(n) || namesFiles(n - 1);
  const kind = (n) => (isHeading(n) ? "plain" : { "+": "good", "-": "bad" }[lines[n][0]]);
  const draw = (shown) =>
    html("pre", {}, shown.map((n) => html("span", { class: kind(n) }, lines[n] || " ")));
  return paged([...lines.keys()], draw, { size: 400 });
}

function changeSection(decision) {
  const changes = evidence(decision, "changes");
  const draw = (change) => html("article", {},
    html("h3", {}, change.asset, change.needs_signature && badge("needs a signature", "warn")),
    change.summary && muted(change.summary),
    change.diff && diffLines(change.diff));
  return card("change", "Proposed change", html("p", {}, decision.proposed_change),
    omission(decision, "changes", "change"), paged(changes, (shown) => shown.map(draw), { size: 10 }));
}

function samplesOf(finding) {
  if (!finding.samples) return null;
  try {
    return JSON.parse(finding.samples).map(({ value, rows }) =>
      html("span", { class: "sample" }, code(value === null ? "null" : `'${value}'`), ` × ${number(rows)}`));
  } catch {
    return code(finding.samples);
  }
}

function findingBadge(finding) {
  if (finding.status !== "fail") return badge(finding.status);
  if (finding.remedy) return badge(finding.remedy, "info");
  if (finding.approved_by) return badge("approved", "info");
  if (finding.severity === "warning") return badge("warning");
  return finding.escalates ? badge("needs a signature", "warn") : badge("fail");
}

const subjectOf = (finding) => [finding.asset, finding.column_name].filter(isPresent).join(".");

function findingTable(findings) {
  const place = (f) => f.contract_file && `${f.contract_file}:${f.contract_line}`;
  return table(findings, [
    ["Result", (f) => [findingBadge(f), f.approved_by && html("small", {}, `by ${f.approved_by}`)], "tight"],
    ["Rule", (f) => [html("b", {}, subjectOf(f)), html("small", {}, joined(f.rule, f.rule_name, place(f)))], "name"],
    ["Expected", (f) => f.expected, "name"],
    ["Observed", (f) => [f.observed, html("div", {}, samplesOf(f)),
      f.status === "fail" && f.fix && html("small", {}, `Fix: ${f.fix}`)], "wide"],
  ]);
}

function findingSection(decision, findings, passes) {
  const omissions = [omission(decision, "findings", "finding"), omission(decision, "passes", "passed rule")];
  const isEmpty = !findings.length && !passes.length && !omissions.some(Boolean);
  return card("findings", "Findings",
    isEmpty && muted("No rule was checked for this decision."),
    findings.length > 0 && findingTable(findings),
    omissions,
    passes.length > 0 && html("details", {},
      html("summary", {}, `${counted(passes.length, "rule")} passed`), findingTable(passes)));
}

function comparisonSection(findings) {
  const figures = ["value_before", "value_after", "rows_added", "rows_removed", "rows_changed"];
  const compared = findings.filter((f) => !isDrift(f) && figures.some((name) => f[name] != null));
  return compared.length > 0 && card("comparison", "Before and after", table(compared, [
    ["Subject", (f) => [html("b", {}, subjectOf(f)), html("small", {}, joined(f.rule, f.direction))], "name"],
    ["Deployed", (f) => f.value_before, "name"],
    ["Proposed", (f) => f.value_after, "name"],
    ["Rows added", (f) => number(f.rows_added), "figure"],
    ["Removed", (f) => number(f.rows_removed), "figure"],
    ["Changed", (f) => number(f.rows_changed), "figure"],
  ]));
}

// The refusals that a decision requests approval for, signs, or publishes after their approval.
function requestsOf(decision) {
  const signed = evidence(decision, "signatures").map((signature) => signature.request_id);
  return decision.action === "request" ? [decision.request_digest] : signed;
}

function approvalSection(decision) {
  const requests = new Set([decision.trace_id, ...requestsOf(decision)]);
  const related = decisions.filter((other) => other !== decision &&
    (requests.has(other.trace_id) || requestsOf(other).some((id) => requests.has(id))));
  if (!related.length && !decision.approved_by && decision.outcome !== "escalated") return null;
  return card("approval", "Approval",
    facts([["Approved by", decision.approved_by], ["Undo", decision.undo]]),
    omission(decision, "signatures", "signature"),
    related.length
      ? decisionTable(related.toReversed(), { size: 10 })
      : !decision.approved_by && muted("No signature in this report names this decision. ",
        code("contract-guard pending"), " lists the changes that are waiting for approval."));
}

function earlierSection(decision) {
  const isSame = (other) => other.asset_id && decision.asset_id
    ? other.asset_id === decision.asset_id
    : other.asset === decision.asset;
  const earlier = decisions.slice(decisions.indexOf(decision) + 1).filter(isSame);
  return card("earlier", "Earlier decisions on this asset",
    earlier.length ? decisionTable(earlier, { size: 10 }) : muted("None in this report."));
}

function decisionPage(query) {
  const id = query.get("id");
  const found = id ? decisions.filter((each) => String(each.trace_id).startsWith(id)) : [];
  const back = html("a", { href: lastOverview, class: "back" }, "← Decisions");
  if (found.length !== 1) {
    return [back, html("h1", {}, "No such decision"),
      muted(`${found.length ? "More than one" : "No"} decision in this report has an id that starts with these characters.`)];
  }
  const [decision] = found;
  const [findings, passes] = [evidence(decision, "findings"), evidence(decision, "passes")];
  return [
    back,
    html("h1", {}, decision.asset, badge(decision.outcome),
      !decision.passed && !decision.enforced && badge("not enforced")),
    html("p", { class: `notice ${tone(decision.outcome)}` }, decision.reason,
      decision.next_step && html("small", {}, `Next: ${decision.next_step}`)),
    card("facts", null, facts([
      ["When, UTC", moment(decision)], ["Action", decision.action], ["Actor", decision.actor],
      ["Risk", decision.risk], ["Mode", decision.mode], ["Owner", decision.owner],
      ["Contract", joined(decision.contract_id, decision.contract_version)],
      ...["audited", "inserted", "updated", "deleted", "held"].map((what) =>
        [`Rows ${what}`, number(decision[`rows_${what}`])]),
      ["Trace", code(decision.trace_id)], ["Run", code(decision.invocation_id)],
    ])),
    changeSection(decision),
    findingSection(decision, findings, passes),
    driftSection(decision, findings),
    comparisonSection([...findings, ...passes]),
    radiusSection(decision),
    approvalSection(decision),
    earlierSection(decision),
  ];
}
