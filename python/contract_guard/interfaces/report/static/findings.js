// A decision's findings, and the figures that they compare.

function samplesOf(finding) {
  if (!finding.samples) return null;
  try {
    return JSON.parse(finding.samples).map(({ value, rows }) =>
      html("span", { class: "sample" }, code(value === null ? "null" : `'${value}'`), ` × ${number(rows)}`));
  } catch {
    return code(finding.samples);
  }
}

const signatureBadge = (isOver) => (isOver ? badge("needed a signature") : badge("needs a signature", "warn"));

function findingBadge(finding, sequel) {
  if (finding.status !== "fail") return badge(finding.status);
  if (finding.remedy) return badge(finding.remedy, "info");
  if (finding.approved_by) return badge("approved", "info");
  if (finding.severity === "warning") return badge("warning");
  return finding.escalates ? signatureBadge(sequel?.isOver) : badge("fail");
}

const subjectOf = (finding) => [finding.asset, finding.column_name].filter(isPresent).join(".");

const failingRows = (finding) => [
  finding.failing_keys && html("div", { class: "keys" }, "Rows: ", code(finding.failing_keys)),
  finding.failing_query && html("details", {}, html("summary", {}, "Query for the failing rows"),
    html("pre", {}, html("span", {}, finding.failing_query))),
];

function findingTable(findings, paging, sequel) {
  const place = (f) => f.contract_file && `${f.contract_file}:${f.contract_line}`;
  return table(findings, [
    ["Result", (f) => [findingBadge(f, sequel), f.approved_by && html("small", {}, `by ${f.approved_by}`)], "tight"],
    ["Rule", (f) => [html("b", {}, subjectOf(f)), html("small", {}, joined(f.rule, f.rule_name, place(f)))], "name"],
    ["Expected", (f) => f.expected, "name"],
    ["Observed", (f) => [f.observed, html("div", {}, samplesOf(f)), failingRows(f),
      f.status === "fail" && f.fix && html("small", {}, `Fix: ${f.fix}`)], "wide"],
  ], paging);
}

function findingSection(decision, findings, passes, sequel) {
  const omissions = [omission(decision, "findings", "finding"), omission(decision, "passes", "passed rule")];
  const isEmpty = !findings.length && !passes.length && !omissions.some(Boolean);
  return card("findings", "Findings",
    isEmpty && muted("No rule was checked for this decision."),
    findings.length > 0 && findingTable(findings, { size: 10 }, sequel),
    omissions,
    passes.length > 0 && html("details", {},
      html("summary", {}, `${counted(passes.length, "rule")} passed`), findingTable(passes)));
}

// What follows a data diff's counts says on which rows it showed.
const basisOf = (finding) => finding.rule === "values" && / removed (.*?)(; before: |; also in |$)/s.exec(finding.observed)?.[1];

function comparisonCaption(compared) {
  const diffs = compared.filter((f) => f.rule === "values");
  return [
    diffs.length > 0 && muted("The deployed and the proposed code both ran on the same inputs, as they were when the " +
      "change was reviewed. The live table was built at another time, so it need not match either figure.",
    diffs.some((f) => String(basisOf(f)).includes("on probe rows")) &&
      " Probe rows are made up to test the change, and are not in your data."),
    compared.some((f) => String(f.rule).startsWith("write.")) &&
      muted("The table as it was when the write was checked, and as the write would leave it."),
  ];
}

function comparisonSection(findings) {
  const figures = ["value_before", "value_after", "rows_added", "rows_removed", "rows_changed"];
  const compared = findings.filter((f) => !isDrift(f) && figures.some((name) => f[name] != null));
  return compared.length > 0 && card("comparison", "Before and after", comparisonCaption(compared), table(compared, [
    ["Subject", (f) => [html("b", {}, subjectOf(f)), html("small", {}, joined(f.rule, f.direction, basisOf(f)))], "name"],
    ["Deployed", (f) => f.value_before, "name"],
    ["Proposed", (f) => f.value_after, "name"],
    ["Rows added", (f) => number(f.rows_added), "figure"],
    ["Removed", (f) => number(f.rows_removed), "figure"],
    ["Changed", (f) => number(f.rows_changed), "figure"],
  ], { size: 10 }));
}
