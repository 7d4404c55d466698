// Which of the deployed assets have a contract.

function coveragePage() {
  const title = html("h1", {}, "Contract coverage");
  if (report.problems.length) return [title, muted("Not shown, because the deployed state does not verify.")];
  const isGap = (asset) => asset.kind === "model" && !asset.contract && asset.exposures.length > 0;
  const { assets } = report;
  const covered = assets.filter((asset) => asset.contract);
  const sum = (name) => covered.reduce((total, asset) => total + asset[name], 0);
  const checks = (a) => html("small", {}, joined(counted(a.columns, "column"), counted(a.rules, "rule"),
    a.unchecked > 0 && `${a.unchecked} not checkable`, `on violation: ${a.on_violation}`, a.sla && `SLA ${a.sla}`));
  const body = html("div");

  function show(text) {
    const shown = assets.filter((a) =>
      joined(a.name, a.owner, a.contract, ...a.exposures).toLowerCase().includes(text.toLowerCase()));
    fill(body, !shown.length ? muted("No asset matches.") : table(shown, [
      ["Asset", (a) => [html("a", { href: addressOfAsset(a.name) }, a.name), html("small", {}, a.kind)], "name"],
      ["Contract", (a) => (a.contract ? [a.contract, checks(a)] : badge("none", isGap(a) ? "warn" : "plain")), "name"],
      ["Exposures downstream", (a) => a.exposures.join(", "), "name"],
      ["SLAs downstream", (a) => number(a.slas_below), "figure"],
      ["Models downstream", (a) => number(a.models_below), "figure"],
      ["Owner", (a) => a.owner, "name"],
      ["Mode", (a) => a.mode, "tight"],
    ]));
  }

  show("");
  return [
    title,
    muted("This shows what is deployed in the warehouse, not what is in the project's files. Models that were never published, and sources that no contract names, are not counted. Models without a contract come first, by what lies downstream."),
    html("div", { class: "tiles" },
      tile(`${number(covered.length)} of ${number(assets.length)}`, "assets have a contract", "good"),
      tile(number(assets.filter(isGap).length), "models feed an exposure but have no contract", "warn"),
      tile(number(sum("rules")), "deployed rules"),
      tile(number(sum("unchecked")), "of them cannot be checked")),
    card("coverage", null, html("div", { class: "filters" }, field("Search", "q", "search", "", show)), body),
  ];
}
