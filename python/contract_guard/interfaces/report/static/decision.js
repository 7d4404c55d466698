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

// A blocked change set stores each member's diff once, on that member's own trace.
function diffOf(change, decision) {
  if (change.diff || decision.passed || change.asset === decision.asset) return change.diff;
  const member = refusalsOfRun(decision.invocation_id).find((other) => other.asset === change.asset);
  return member && evidence(member, "changes").find((own) => own.asset === change.asset)?.diff;
}

function changeSection(decision, sequel) {
  const changes = evidence(decision, "changes");
  const draw = (change) => {
    const diff = diffOf(change, decision);
    return html("article", {},
      html("h3", {}, change.asset, change.needs_signature && signatureBadge(decision.passed || sequel?.isOver)),
      change.summary && muted(change.summary),
      diff && diffLines(diff));
  };
  return card("change", "Proposed change", html("p", {}, decision.proposed_change),
    omission(decision, "changes", "change"), paged(changes, (shown) => shown.map(draw), { size: 10 }));
}

function earlierSection(decision) {
  const isSame = (other) => other.asset_id && decision.asset_id
    ? other.asset_id === decision.asset_id
    : other.asset === decision.asset;
  const earlier = decisions.slice(decisions.indexOf(decision) + 1).filter(isSame);
  return card("earlier", "Earlier decisions on this asset",
    earlier.length ? decisionTable(earlier, { size: 10 }) : muted("None in this report."));
}

// A refused write and a dry run count the rows that they would have written.
const wroteNothing = (decision) =>
  decision.action === "check" || (WRITES.includes(decision.action) && !isPublished(decision));

function factSection(decision) {
  const rows = wroteNothing(decision) ? "Rows that would be" : "Rows";
  return card("facts", null, facts([
    ["When, UTC", moment(decision)], ["Action", decision.action], ["Actor", decision.actor],
    ["Risk", decision.risk], ["Mode", decision.mode], ["Owner", decision.owner],
    ["Contract", joined(decision.contract_id, decision.contract_version)],
    ["Rows audited", number(decision.rows_audited)],
    ...["inserted", "updated", "deleted", "held"].map((what) => [`${rows} ${what}`, number(decision[`rows_${what}`])]),
    ["Git author", decision.git_author],
    ["Git commit", decision.git_commit && [code(decision.git_commit), decision.git_dirty && " with uncommitted edits"]],
    ["Pull request", decision.pull_request],
    ["Trace", code(decision.trace_id)], ["Run", code(decision.invocation_id)],
  ]));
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
  const sequel = sequelOf(decision);
  return [
    back,
    html("h1", {}, decision.asset, badge(decision.outcome),
      !decision.passed && !decision.enforced && badge("not enforced")),
    sequelNotice(decision, sequel),
    html("p", { class: `notice ${sequel?.isOver ? "plain" : tone(decision.outcome)}`, id: "reason" },
      wroteNothing(decision) && html("b", {}, "Nothing was written. "), decision.reason,
      decision.next_step && !sequel?.isOver && html("small", {}, `Next: ${decision.next_step}`)),
    affectedSection(decision),
    factSection(decision),
    changeSection(decision, sequel),
    comparisonSection([...findings, ...passes]),
    findingSection(decision, findings, passes, sequel),
    driftSection(decision, findings),
    radiusSection(decision),
    approvalSection(decision, sequel),
    earlierSection(decision),
  ];
}
