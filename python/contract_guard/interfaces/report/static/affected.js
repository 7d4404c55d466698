// Who a decision affects: its exposures, and each team's share of the consumers.

function affectedSection(decision) {
  const impacts = impactsOf(decision);
  if (!impacts.length) return null;
  const exposures = impacts.filter(isExposure);
  const teams = [...grouped(impacts, (impact) => impact.team)]
    .sort(([, a], [, b]) => b.filter(isBroken).length - a.filter(isBroken).length || b.length - a.length);
  const team = ([name, own]) => html("li", {}, html("b", {}, name ?? "No owner"), statusBadges(own));
  return card("affected", "Who is affected",
    exposures.length
      ? table(exposures, [
        ["Exposure", (i) => html("b", {}, i.consumer), "name brief"],
        ["Status", (i) => badge(i.status), "tight"],
        ["Owner", (i) => i.owner ?? "no owner", "name"],
        ["SLA", (i) => joined(i.sla, i.criticality), "name"],
      ], { size: 10 })
      : muted("It reaches no exposure."),
    html("h3", {}, `${counted(impacts.length, "consumer")}, by owner`),
    paged(teams, (shown) => html("ul", { class: "teams" }, shown.map(team)), { size: 20 }));
}
