// A decision's figures among those of the asset's other builds, with the range that was expected.

const [BUILDS_BEFORE, BUILDS_AFTER] = [30, 5];
const METRICS = new Map(Object.entries({
  row_count: "rows", null_share: "share of nulls", distinct_count: "distinct values",
  stddev: "standard deviation", mean_length: "mean length", blank_share: "share of empty values",
  upper_share: "share with an upper-case letter", lower_share: "share with a lower-case letter",
}));
const isDrift = (finding) => String(finding.rule).startsWith("drift");
const ruleOf = (metric) => `drift_${metric}`.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

function figureText(metric, value, notation = "standard") {
  const style = metric === "mix" || metric.endsWith("_share") ? "percent" : "decimal";
  const isWhole = Math.abs(value) >= 1000 ? notation === "standard" : metric.endsWith("_count");
  const digits = isWhole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", { style, notation, ...digits });
}

// Those that drifted with a finding of their own come first. A mix has a chart for each value.
function figuresOf(decision, findings) {
  const id = report.decisions[decisions.indexOf(decision)][report.columns.indexOf("trace_id")];
  return report.series.flatMap((series) => {
    const place = series.points.findIndex((cells) => cells[0] === id);
    if (place < 0) return [];
    const points = series.points.slice(Math.max(0, place - BUILDS_BEFORE), place + BUILDS_AFTER + 1)
      .map((cells) => unpacked(report.point_columns, cells));
    const own = findings.filter((f) =>
      f.asset === series.asset && f.column_name === series.column && f.rule === ruleOf(series.metric));
    const shares = (value) => points.map((point) =>
      ({ ...point, value: point.value && (new Map(Object.entries(JSON.parse(point.value))).get(value) ?? 0) }));
    const figures = series.metric === "mix"
      ? own.filter((f) => f.rule_name != null).map((finding) => ({ finding, points: shares(finding.rule_name) }))
      : [{ finding: own[0], points }];
    return figures.map(({ finding, points }) => {
      const known = points.filter((point) => point.value != null);
      return { ...series, finding, points: known, now: known.find((p) => p.trace_id === decision.trace_id) };
    });
  })
    .filter((f) => f.now && (f.now.drifted || (f.asset === decision.asset && !f.column && f.points.length > 1)))
    .sort((a, b) => !a.finding - !b.finding);
}

const stateOf = (point) =>
  `${point.is_published ? "published" : "not published"}${point.drifted ? ", drifted" : ""}`;

function marker(point, x, y) {
  const colour = point.drifted ? "warn" : "info";
  return point.is_published
    ? svg("circle", { class: `published ${colour}`, cx: x, cy: y, r: 3.5 })
    : svg("path", { class: "refused bad", d: `M${x - 4} ${y - 4}l8 8m0 -8l-8 8` });
}

function figureChart({ metric, points, now }, width, label, describe) {
  const [left, top, floor] = [52, 12, 142];
  const values = points.map((point) => point.value);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  // A very wide range is cut off, so that it does not flatten the figures.
  const reach = 2 * Math.max(most - least, Math.abs(most) / 10) || 1;
  const ends = points.flatMap((point) => [point.low, point.high]).filter((end) => end != null);
  let low = Math.max(least - reach, Math.min(least, ...ends));
  let high = Math.min(most + reach, Math.max(most, ...ends));
  if (low === high) [low, high] = [low && low - reach, high + reach];
  const slot = (width - left - 4) / points.length;
  const x = (n) => left + (n + 0.5) * slot;
  const y = (value) => floor - Math.min(1, Math.max(0, (value - low) / (high - low))) * (floor - top);

  const grid = [low, (low + high) / 2, high].map((value) => [
    svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, figureText(metric, value, "compact")),
  ]);
  const band = points.map((point, n) => point.low != null && svg("rect", {
    class: "band", x: x(n) - slot / 2, width: slot, y: y(point.high), height: Math.max(1, y(point.low) - y(point.high)),
  }));
  const line = points.flatMap((point, n) => (point.is_published ? `${x(n)},${y(point.value)}` : []));
  return svg("svg", { viewBox: `0 0 ${width} 170`, role: "img", "aria-label": label },
    grid, band, svg("polyline", { points: line.join(" ") }),
    svg("circle", { class: "now", cx: x(points.indexOf(now)), cy: y(now.value), r: 9 }),
    points.map((point, n) => svg("g", { class: "build" },
      svg("title", {}, `${point.at}: ${describe(point)}`), marker(point, x(n), y(point.value)))),
    svg("text", { x: left, y: 166 }, points[0].at),
    svg("text", { x: width, y: 166, "text-anchor": "end" }, points.at(-1).at));
}

function figureOf(figure, width) {
  const { asset, column, metric, finding, points, now } = figure;
  const what = metric === "mix" ? `share of '${clipped(finding.rule_name, 40)}'` : METRICS.get(metric) ?? metric;
  const title = `${[asset, column].filter(isPresent).join(".")}: ${what}${figure.is_batch ? ", by batch" : ""}`;
  const shown = (value) => figureText(metric, value);
  const range = (point) =>
    (point.low != null ? `${shown(point.low)} to ${shown(point.high)}` : point === now && finding?.expected);
  const describe = (point) =>
    `${shown(point.value)}${range(point) ? `, where ${range(point)} was expected` : ""} (${stateOf(point)})`;
  const summary = `This build: ${describe(now)}.`;
  return html("figure", {},
    html("figcaption", {}, html("h3", {}, title), muted(summary)),
    figureChart(figure, width, `${title}, over ${counted(points.length, "build")}. ${summary}`, describe),
    html("details", {}, html("summary", {}, "As a table"), table(points.toReversed(), [
      ["When, UTC", (point) => point.at, "tight"],
      ["Figure", (point) => shown(point.value), "figure"],
      ["Expected", range, "tight"],
      ["Build", (point) => joined(point === now && "this one", stateOf(point)), "name"],
    ])));
}

function driftLegend() {
  const key = (label, shape) =>
    html("span", {}, svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, shape), label);
  return html("div", { class: "legend" },
    key("Expected", svg("rect", { class: "band", y: 3, width: 20, height: 14 })),
    key("Published", marker({ is_published: true }, 10, 10)),
    key("Published with drift", marker({ is_published: true, drifted: true }, 10, 10)),
    key("Refused, or only checked", marker({}, 10, 10)),
    key("This build", svg("circle", { class: "now", cx: 10, cy: 10, r: 8 })));
}

function driftSection(decision, findings) {
  const figures = figuresOf(decision, findings);
  const notes = evidence(decision, "drift_notes").filter((f) => f.asset === decision.asset || f.status !== "pass");
  const isCutOff = report.figures_since && decision.decided_at < report.figures_since.at &&
    (notes.length > 0 || findings.some(isDrift));
  if (!figures.length && !notes.length && !isCutOff) return null;
  const room = Math.max(260, document.querySelector("main").clientWidth - 90);
  const across = room > 800 && figures.length > 1 ? 2 : 1;
  const draw = (shown) => html("div", { class: `figures across-${across}` },
    shown.map((figure) => figureOf(figure, (room - 24 * (across - 1)) / across)));
  return card("drift", "Compared with other builds",
    paged(notes, (shown) => shown.map((f) =>
      muted(f.status === "pass" ? "No drift" : `Drift of ${f.asset} was not judged`, `: ${f.observed}.`)), { size: 5 }),
    isCutOff && html("p", { class: "notice warn" }, `Only the newest ${number(report.figures_since.rows)} rows of `,
      code("decision_metrics"), " fit in this report, and this decision is older."),
    figures.length > 0 && [driftLegend(), paged(figures, draw, { size: 4 })]);
}
