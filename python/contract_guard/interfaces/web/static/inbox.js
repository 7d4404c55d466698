// The inbox, and the rows that are held.

function inboxList(entries, detail) {
  const item = (entry) => html("li", {},
    html("a", { href: `/review/${encodeURIComponent(entry.trace_id)}` }, titleOf(entry)),
    html("small", {}, byline(entry)),
    entry.dashboards.length > 0 && html("small", {}, `Reaches ${some(entry.dashboards)}`),
    html("small", {}, detail(entry)));
  return paged(entries, (shown) => html("ul", { class: "inbox" }, shown.map(item)), { size: 20 });
}

function inboxView() {
  const { mine, others, stopped, held } = report;
  const needs = (entry) => `Needs ${entry.needs}`;
  return [
    html("h1", {}, "Inbox"),
    card("mine", ["Waiting for you", mine.length > 0 && badge(number(mine.length), "warn")],
      mine.length ? inboxList(mine, needs) : muted("Nothing waits for your decision.")),
    others.length > 0 && card("others", "Waiting for others", inboxList(others, needs)),
    stopped.length > 0 && card("stopped", "Stopped updates",
      muted("New data broke a rule, so these tables keep their earlier rows."),
      inboxList(stopped, (entry) => entry.owner && `Owned by ${entry.owner}`)),
    held > 0 && card("held", "Held rows",
      html("a", { href: "/held" }, `See ${counted(held, "row")} that broke a rule`)),
  ];
}

function heldView() {
  const { rows, total } = report;
  const item = (held) => html("li", {},
    html("a", { href: `/review/${encodeURIComponent(held.trace_id)}` }, `Broke ${held.rules}`),
    html("small", {}, `${held.operation === "update" ? "An edit" : "A new row"}, held since ${when(held.held_at)}`),
    facts(Object.entries(held.row).map(([name, value]) => [name, code(value === "" ? "''" : value ?? "null")])));
  return [
    html("h1", {}, "Held rows"),
    muted(total
      ? "These rows broke a rule, so they were set aside, and no dashboard counts them. " +
        "Your data team can release or discard them. Classified values are shown as ***."
      : "No row is held."),
    total > rows.length && muted(`These are the newest ${number(rows.length)} of ${number(total)}.`),
    [...grouped(rows, (held) => held.asset)].map(([asset, own]) => card(null, asset,
      paged(own, (shown) => html("ul", { class: "inbox" }, shown.map(item)), { size: 20 }))),
  ];
}
