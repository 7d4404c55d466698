// The blast radius: a tree that shows each consumer under the parent through which it is affected.

const NODE = { width: 304, height: 56, across: 344, down: 64 };
const MOST_NODES = 1000;
const STATUSES = ["broken", "affected", "possibly_affected"];

const isExposure = (impact) => impact.consumer_type === "exposure";
const isBroken = (impact) => impact.status === "broken";

const statusBadges = (impacts) => {
  const byStatus = grouped(impacts, (impact) => impact.status);
  return STATUSES.filter((status) => byStatus.has(status))
    .map((status) => badge(`${number(byStatus.get(status).length)} ${status}`, tone(status)));
};

// Broken consumers come first, then exposures.
const urgency = (impact) => (isBroken(impact) ? 2 : 0) + (isExposure(impact) ? 1 : 0);

const impactsOf = (decision) => evidence(decision, "impacts")
  .map((impact) => ({ ...impact, team: teamOf(impact.owner) }))
  .sort((a, b) => urgency(b) - urgency(a));

// The wanted consumers, and those through which they are reached.
function radiusTree(impacts, wanted) {
  const root = { children: [], layer: 0 };
  const known = new Map(impacts.map((impact) => [impact.consumer_id, impact]));
  const nodes = new Map();
  for (const impact of wanted) {
    const trail = new Set();
    let step = impact;
    for (; step && !nodes.has(step) && !trail.has(step); step = known.get(step.via)) trail.add(step);
    let parent = nodes.get(step) ?? root;
    for (const each of [...trail].reverse()) {
      if (nodes.size === MOST_NODES) return { root, nodes };
      // `distance` is the shortest way, and the change may arrive by a longer one.
      const layer = Math.max(Math.min(each.distance ?? 1, MOST_NODES), parent.layer + 1);
      const node = { impact: each, parent, children: [], layer };
      parent.children.push(node);
      nodes.set(each, node);
      parent = node;
    }
  }
  return { root, nodes };
}

// Returns the next free row.
function placeRows(node, row) {
  node.x = node.layer * NODE.across + 2;
  node.y = row * NODE.down + 2;
  return node.children.reduce((next, child) => placeRows(child, next), row) + (node.children.length ? 0 : 1);
}

function radiusBox(node, attributes, lines) {
  return svg("g", { transform: `translate(${node.x} ${node.y})`, ...attributes },
    svg("title", {}, lines.filter(Boolean).join("\n")),
    svg("rect", { width: NODE.width, height: NODE.height, rx: node.impact?.consumer_type === "exposure" ? 18 : 5 }),
    // A nested viewport clips a line of wide letters.
    svg("svg", { width: NODE.width - 8, height: NODE.height }, lines.map((line, n) =>
      svg("text", { x: 12, y: 18 + n * 15, class: n ? null : "title" }, clipped(line ?? "", n ? 48 : 36)))));
}

// The same tree as an indented list, for a phone and for paper, where the graph has no room.
function radiusOutline(root, matches) {
  const below = (node, depth) => node.children.flatMap((child) => [[child, depth], ...below(child, depth + 1)]);
  const item = ([{ impact, parent }, depth]) => html("li", { class: `depth-${Math.min(depth, 4)}` },
    html("b", {}, impact.consumer), " ", badge(impact.status, matches.has(impact) ? tone(impact.status) : "plain"),
    html("small", {}, joined(spoken(impact.consumer_type), impact.owner ?? "no owner", impact.sla && `SLA ${impact.sla}`,
      impact.criticality, parent.impact && `through ${parent.impact.consumer}`)),
    html("small", {}, impact.reason));
  return html("div", { class: "outline" }, paged(below(root, 0), (shown) => html("ul", {}, shown.map(item)), { size: 10 }));
}

function radiusGraph(decision, impacts, wanted, select) {
  const { root, nodes } = radiusTree(impacts, wanted);
  const height = placeRows(root, 0) * NODE.down;
  const all = [...nodes.values()];
  const width = Math.max(...all.map((node) => node.x)) + NODE.width + 2;
  const edges = all.map((node) => {
    const [x, middle] = [node.parent.x + NODE.width, NODE.height / 2];
    const bend = node.y === node.parent.y ? "" : `h20V${node.y + middle - 8}q0 8 8 8`;
    return svg("path", { d: `M${x} ${node.parent.y + middle}${bend}H${node.x}` });
  });
  const matches = new Set(wanted);
  const boxes = all.map((node) => {
    const { impact } = node;
    return radiusBox(node, {
      class: `node ${matches.has(impact) ? tone(impact.status) : "plain"}`,
      tabindex: 0,
      focus: () => select(impact),
      click: () => select(impact),
    }, [
      impact.consumer,
      joined(spoken(impact.status), impact.team ?? "no owner"),
      joined(spoken(impact.consumer_type), impact.sla && `SLA ${impact.sla}`),
    ]);
  });
  const undrawn = wanted.filter((impact) => !nodes.has(impact)).length;
  return [
    undrawn > 0 && muted(`${counted(undrawn, "more consumer")} not drawn. Filter, or see the table.`),
    html("div", { class: "graph" }, svg("svg", { width, height }, edges,
      radiusBox(root, { class: "root" }, [decision.asset, teamOf(decision.owner) ?? "no owner", "this decision's asset"]), boxes)),
    radiusOutline(root, matches),
  ];
}

function radiusSection(decision) {
  const impacts = impactsOf(decision);
  if (!impacts.length) {
    return card("radius", "Blast radius", omission(decision, "impacts", "consumer") ||
      muted("This decision lists no consumer."));
  }
  const chosen = { status: "", team: "", consumer_type: "", name: "" };
  const [body, detail] = [html("div"), html("div", { class: "detail", "aria-live": "polite" })];
  const select = (impact) => fill(detail, facts([
    [spoken(impact.consumer_type), [impact.consumer, " ", badge(impact.status)]],
    ["Owner", impact.owner], ["SLA", impact.sla], ["Criticality", impact.criticality],
    ["Why", impact.reason], ["Path", impact.path && code(impact.path)],
  ]));

  function show() {
    const wanted = impacts.filter((impact) =>
      ["status", "team", "consumer_type"].every((name) => !chosen[name] || impact[name] === chosen[name]) &&
      String(impact.consumer).toLowerCase().includes(chosen.name.toLowerCase()));
    if (!wanted.length) return fill(body, muted("No consumer matches these filters."));
    select(wanted[0]);
    return fill(body, radiusGraph(decision, impacts, wanted, select), detail,
      html("details", { class: wanted.length <= MOST_NODES && "spare" }, html("summary", {}, `${counted(wanted.length, "consumer")} as a table`),
        table(wanted, [
          ["Consumer", (i) => [i.consumer, html("small", {}, spoken(i.consumer_type))], "name"],
          ["Status", (i) => badge(i.status), "tight"],
          ["Steps", (i) => i.distance, "figure"],
          ["Owner", (i) => i.owner],
          ["SLA", (i) => joined(i.sla, i.criticality)],
          ["Why", (i) => i.reason],
        ])));
  }

  const setter = (name) => (value) => {
    chosen[name] = value;
    show();
  };
  show();
  return card("radius", ["Blast radius", statusBadges(impacts)],
  html("div", { class: "filters" },
    field("Consumer", "consumer", "search", "", setter("name")),
    [["Status", "status"], ["Type", "consumer_type"], ["Owner", "team"]].map(([label, name]) =>
      choice(label, name, distinct(impacts, name), "", setter(name)))),
  body);
}
