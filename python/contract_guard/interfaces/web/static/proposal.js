// One proposal: what it does to the reader's dashboards, then its diff and its blast radius.

function stateOfProposal(whole) {
  const { state, needs, offers, to_fix: toFix, kind } = report;
  const next = kind === "write" ? "when its writer sends it again" : "with the next update";
  if (state === "waiting" && toFix.length) {
    return ["warn", "Waiting for a fix", `Its writer has to fix ${some(toFix)} first. Nobody needs to decide until then.`];
  }
  if (state === "waiting" && offers.approve) {
    return ["warn", "Waiting for you", `Nothing is published until it is approved. It needs ${needs}.`];
  }
  if (state === "blocked" && whole.outcome === "error") return ["odd", "Stopped by an error", whole.reason];
  if (state === "blocked" && report.has_waiver) {
    if (needs) return ["warn", "Partly waived", `The waiver does not hold yet. It still needs ${needs}.`];
    return ["info", "Waived", "While the waiver lasts, updates may break the waived rules. Every other rule still holds."];
  }
  return {
    waiting: ["warn", "Waiting for others", `It needs ${needs}.${report.is_writer ? " You cannot approve your own change." : ""}`],
    approved: ["good", "Approved", `It has all the approvals that it needs, and is published ${next}.`],
    published: ["good", "Approved and published", "There is nothing left to decide."],
    overtaken: ["plain", "Approved, and changed since", "It was published, and has since been rolled back or changed again."],
    rejected: ["bad", "Rejected", "It is not published. Its writer is shown the reason."],
    blocked: ["bad", "Stopped", "Nothing was written, and the table keeps its earlier rows. It needs a fix from your data team."],
    replaced: ["plain", "No longer waiting", "A later attempt has taken its place."],
    record: [tone(whole.outcome), "Nothing to decide", whole.reason],
  }[state];
}

function stateNotice(whole) {
  const [colour, title, text] = stateOfProposal(whole);
  const toForm = (event) => {
    event.preventDefault();
    document.querySelector("#decide :is(input, textarea)").focus();
  };
  return html("div", { class: `notice ${colour}`, id: "state", role: "status" },
    html("h2", {}, title), html("p", {}, text),
    report.newer && html("a", { href: `/review/${encodeURIComponent(report.newer)}` }, "Open the latest"),
    (report.offers.approve || report.offers.waive) && html("a", { href: "#decide", click: toForm }, "Go to your decision"));
}

function movedFigure({ table: name, column, is_total: isTotal, before, after, ratio, rows, examples }) {
  const side = (label, value) => html("div", {}, html("small", {}, label), html("b", {}, withCommas(value ?? "none")));
  return html("div", { class: "moved" },
    html("p", {}, column ? [isTotal && "Total ", html("b", {}, column), ` in ${name}`] : html("b", {}, name), " ",
      Boolean(ratio) && badge(percent(ratio), "warn")),
    (before || after) && html("div", { class: `sides ${isTotal ? "totals" : ""}` }, side("Without the change", before), side("With it", after)),
    examples.length > 0 ? html("details", {}, html("summary", {}, rows), bullets(examples.map(code))) : html("small", {}, rows));
}

const movedFigures = (figures) => paged(figures, (shown) => shown.map(movedFigure), { size: 4 });

function dashboard({ name, owner, status, sla, figures }) {
  const unmeasured = {
    stopped: "It reads from the table that was not updated.",
    drift: "It reads from the table with the unusual figures.",
    write: "It reads from the table whose rows are edited.",
  }[report.kind] ?? "It reads from what changes. No change to its figures was measured, which does not rule one out.";
  return html("article", {},
    html("h3", {}, name, status === "broken" && badge("would stop working", "bad")),
    html("small", {}, joined(owner, sla && `Promised: ${sla}`)),
    figures.length ? movedFigures(figures) : status !== "broken" && muted(unmeasured));
}

function effectSections() {
  const { dashboards, other_figures: others, broken, me } = report;
  const [mine, theirs] = [true, false].map((wanted) => dashboards.filter((each) => each.is_mine === wanted));
  const list = (own) => paged(own, (shown) => shown.map(dashboard), { size: 5 });
  const basis = (own) => own.length > 0 &&
    html("small", { class: "basis" }, "Both figures were computed from the same data, when the change was proposed.");
  const section = (id, title, own) => own.length > 0 && card(id, title, list(own), basis(own.flatMap((each) => each.figures)));
  return [
    section("mine", "What changes for your dashboards", mine),
    !mine.length && me.teams.length > 0 && report.kind === "change" &&
      card("mine", "What changes for your dashboards", muted(`It reaches no dashboard of ${some(me.teams)}.`)),
    section("dashboards", mine.length || me.teams.length ? "Other teams' dashboards" : "What changes for dashboards", theirs),
    others.length > 0 && card("figures", "Tables whose figures change", movedFigures(others), basis(others)),
    broken.length > 0 && card("broken", "What would stop working", bullets(broken)),
  ];
}

// An approver or a webhook is stored as a JSON object.
function setting(text) {
  if (report.kind !== "policy" || !text?.startsWith("{")) return text;
  try {
    return Object.entries(JSON.parse(text)).map(([name, value]) =>
      html("div", {}, html("b", {}, `${name}: `), [value].flat().join(", ") || (name === "teams" ? "all" : "none")));
  } catch {
    return text;
  }
}

function promiseSection(findings) {
  const edits = findings.filter((f) => f.direction && f.status === "fail");
  const edit = (f) => html("div", { class: "moved" },
    html("p", {}, html("b", {}, subjectOf(f)), report.kind !== "policy" && html("small", {}, joined(f.rule, f.rule_name))),
    html("div", { class: report.kind === "policy" ? null : "sides" }, [["Now", f.value_before], ["Proposed", f.value_after]].map(([label, value]) =>
      html("div", {}, html("small", {}, label), setting(value)))));
  return edits.length > 0 && card("promises", report.kind === "policy" ? "Settings that change" : "Promises that change",
    paged(edits, (shown) => shown.map(edit), { size: 5 }));
}

// The report's table of findings is too wide for a phone.
function findingList(findings) {
  const item = (f) => html("li", {},
    html("p", {}, html("b", {}, subjectOf(f)), " ", findingBadge(f)),
    html("small", {}, `Expected: ${f.expected}`), html("div", {}, f.observed));
  return paged(findings, (shown) => html("ul", { class: "inbox" }, shown.map(item)), { size: 10 });
}

function signatureSection() {
  const done = { approve: "approved", reject: "rejected", waive: "waived" };
  const item = ({ by, verdict, reason, at, until }) => html("li", {},
    html("b", {}, `${by} ${done[verdict]} it`), html("div", {}, reason),
    html("small", {}, when(at), verdict === "waive" && `, until ${when(until)}`));
  return report.signatures.length > 0 &&
    card("signatures", "Decisions so far", html("ul", { class: "inbox" }, report.signatures.map(item)));
}

function reviewView() {
  const [whole] = decisions;
  const findings = evidence(whole, "findings");
  const isShownAbove = (f) => f.status === "fail" && (f.direction || report.drifted.includes(f.observed));
  const rest = findings.filter((f) => !isShownAbove(f));
  const hasFigures = report.other_figures.length + report.broken.length > 0 ||
    report.dashboards.some((each) => each.figures.length);
  const reasons = rest.length > 0 && card("findings", report.kind === "record" ? "What was found" : "Why it was held back",
    hasFigures
      ? html("details", {}, html("summary", {}, counted(rest.length, "finding")), findingList(rest))
      : findingList(rest));
  return [
    html("h1", {}, titleOf(report)),
    muted(byline(report)),
    stateNotice(whole),
    signatureSection(),
    report.drifted.length > 0 && card("drifted", "What is unusual", bullets(report.drifted)),
    !hasFigures && reasons,
    effectSections(),
    report.drifted.length > 0 && decisions.map((each) => driftSection(each, findings)),
    promiseSection(findings),
    report.notes.length > 0 && card("notes", "From its writer", report.notes.map((note) => html("p", {}, note))),
    whole.rows_held > 0 && card("held", "Held rows",
      html("p", {}, `It set ${counted(whole.rows_held, "row")} aside. `, html("a", { href: "/held" }, "See the rows that are still held"))),
    (report.kind === "record" || evidence(whole, "changes").some((change) => change.diff)) && changeSection(whole),
    evidence(whole, "impacts").length > 0 && radiusSection(whole),
    hasFigures && reasons,
    report.undo.length > 0 && card("undo", "Can it be undone?", report.undo.map((note) => html("p", {}, note))),
    verdictSection(),
  ];
}
