// The list of decisions, with its filters. They live in the address, so a view can be linked to.

let lastOverview = "#/";

function decisionTable(shown, paging) {
  const reach = (d) => joined(
    d.impacted_models > 0 && counted(d.impacted_models, "model"),
    d.impacted_exposures > 0 && counted(d.impacted_exposures, "exposure"));
  const unenforced = (d) => !d.passed && !d.enforced && html("small", {}, "not enforced");
  const undone = (d) => undoing(d.trace_id).length > 0 && html("small", {}, "rolled back");
  return table(shown, [
    ["When, UTC", moment, "tight muted"],
    ["Outcome", (d) => [badge(d.outcome), unenforced(d), undone(d)], "tight"],
    ["Asset", (d) => html("a", { href: addressOf(d) }, clipped(d.asset || "(no asset)", 80)), "name brief"],
    ["Action", (d) => d.action, "tight"],
    ["Risk", (d) => d.risk, "tight"],
    ["Actor", (d) => clipped(d.actor ?? "", 60), "name brief"],
    ["Reason", (d) => [clipped(d.reason ?? "", 160), reach(d) && html("small", {}, `Affects ${reach(d)}`)], "wide"],
  ], { printed: 0, ...paging });
}

function overviewPage(query) {
  const [filters, results] = [html("div", { class: "filters" }), html("div")];

  function remember(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    lastOverview = `#/?${query}`;
    // Safari refuses frequent calls; the view must follow the filters all the same.
    try { history.replaceState(history.state, "", lastOverview); } catch {}
  }

  const setter = (name) => (value) => {
    remember({ [name]: value, page: null });
    showResults();
  };

  function reset(changes) {
    remember({ ...changes, page: null });
    showFilters();
    showResults();
  }

  function showFilters() {
    const fixed = { outcome: [REFUSED, ...OUTCOMES], risk: ["low", "medium", "high"] };
    const clear = () => reset(Object.fromEntries([...query.keys()].map((name) => [name, null])));
    fill(filters,
      field("Search", "q", "search", query.get("q"), setter("q")),
      FILTERS.map((name) =>
        choice(name, name, fixed[name] ?? distinct(decisions, name), query.get(name), setter(name))),
      ["from", "to"].map((name) => field(name, name, "date", query.get(name), setter(name))),
      html("button", { name: "clear", click: clear }, "Clear"));
  }

  function showResults() {
    const shown = matching(query);
    const byOutcome = grouped(shown, (decision) => decision.outcome);
    const paging = { start: Number(query.get("page")), turned: (page) => remember({ page }) };
    const width = Math.max(300, document.querySelector("main").clientWidth - 90);
    fill(results,
      html("div", { class: "tiles", role: "status" },
        tile(number(shown.length), shown.length === decisions.length ? "decisions" : `of ${counted(decisions.length, "decision")}`),
        OUTCOMES.map((outcome) => tile(number(byOutcome.get(outcome)?.length ?? 0), outcome, tone(outcome)))),
      shown.length > 0 && chart(shown, width, (from, to) => reset({ from, to })),
      card("decisions", null, shown.length
        ? decisionTable(shown, paging)
        : muted(decisions.length ? "No decision matches these filters." : "The ledger has no decision yet.")));
  }

  showFilters();
  showResults();
  const extent = report.total > decisions.length
    ? `The newest ${number(decisions.length)} of ${counted(report.total, "decision")}. Filters and search see only these; raise --limit to include more.`
    : `Every decision in the ledger, the newest first. The limit is ${number(report.limit)}.`;
  return [html("h1", {}, "Decisions"), html("p", { class: "muted", id: "extent" }, extent), filters, results];
}
