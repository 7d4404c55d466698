// What became of a decision: its signatures, the build that published it, and its rollback.

const VERDICTS = ["approve", "reject", "waive"];
const WRITES = ["write", "release"];

// The refusals that a decision requests approval for, signs, or publishes after their approval.
function requestsOf(decision) {
  const signed = evidence(decision, "signatures").map((signature) => signature.request_id);
  return decision.action === "request" ? [decision.request_digest] : signed;
}

// A rollback names the build that it undoes only in its text.
const undoneBy = (decision) =>
  decision.action === "rollback" && /to before trace (\S+)\.$/.exec(decision.proposed_change)?.[1];

// Looks decisions up by key. The index is built on first use.
function indexed(keysOf) {
  let index;
  return (key) => {
    index ??= grouped(decisions.flatMap((d) => keysOf(d).filter(isPresent).map((each) => [each, d])), ([each]) => each);
    return (index.get(key) ?? []).map(([, decision]) => decision);
  };
}
const withId = indexed((decision) => [decision.trace_id]);
const answering = indexed(requestsOf);
const undoing = indexed((decision) => [undoneBy(decision)]);
const refusalsOfRun = indexed((decision) => (decision.passed ? [] : [decision.invocation_id]));
const onAsset = indexed((decision) => [decision.asset_id ?? decision.asset]);

// A signature names only the lead of a change set, whose trace lists the other members.
function leadsOf(decision) {
  if (decision.outcome !== "escalated" || decision.request_digest) return [];
  return refusalsOfRun(decision.invocation_id).filter((other) =>
    evidence(other, "changes").slice(1).some((change) => change.asset === decision.asset));
}

// The other decisions about the same refusal, the newest first.
function relatedTo(decision) {
  const own = undoneBy(decision) ? withId(undoneBy(decision)) : [decision];
  const requests = new Set([...own, ...leadsOf(decision)].flatMap((each) => [each.trace_id, ...requestsOf(each)]));
  const steps = [...requests].flatMap((id) => [...withId(id), ...answering(id)]);
  const all = new Set([...steps, ...steps.flatMap((step) => undoing(step.trace_id))]);
  return [...all].filter((other) => other !== decision).sort((a, b) => b.decided_at.localeCompare(a.decided_at));
}

const isPublished = (d) => ["build", ...WRITES].includes(d.action) && (d.passed || !d.enforced);
const linkTo = (decision, words) => html("a", { href: addressOf(decision) }, words);

function stepLine(step) {
  const words = VERDICTS.includes(step.action)
    ? step.reason
    : `${step.asset} was ${undoneBy(step) ? "rolled back" : "published"} by ${step.actor}.`;
  return [linkTo(step, `${moment(step)} UTC`), `: ${words}`];
}

// Null if nothing has followed. Otherwise `isOver` says that nobody needs to act on it any more.
function sequelOf(decision) {
  if (undoneBy(decision)) return null;
  const later = relatedTo(decision).filter((other) => other.decided_at > decision.decided_at);
  const pick = (found) => found.findLast((other) => other.asset === decision.asset) ?? found.at(-1);
  const isOut = isPublished(decision);
  const verdict = !isOut && later.find((other) => VERDICTS.includes(other.action) && other.outcome !== "error");
  const published = !isOut && pick(later.filter(isPublished));
  const rollback = pick(later.filter(undoneBy));
  const lines = later.filter((other) => [verdict, published, rollback].includes(other)).reverse().map(stepLine);
  const isAwaited = report.awaited?.includes(decision.trace_id);
  const over = (title, colour, ...more) => ({ title, colour, lines: [...lines, ...more], isOver: true });
  if (rollback) return { ...over("Rolled back", "odd"), isUndone: true };
  if (published) return over("Published", "good");
  if (verdict && isAwaited) return { title: "Still needs a signature", colour: "warn", lines };
  if (verdict?.action === "waive") return { title: "A waiver was signed", colour: "info", lines };
  if (verdict) return verdict.action === "reject" ? over("Rejected", "bad") : over("Signed, and not published", "info");
  if (decision.passed || !decision.enforced || isAwaited) return null;
  const next = decision.action === "build" && onAsset(decision.asset_id ?? decision.asset)
    .findLast((other) => other.decided_at > decision.decided_at && other.action === "build" && isPublished(other));
  const since = next && [linkTo(next, `${moment(next)} UTC`), `: a later build of ${next.asset} was published.`];
  if (decision.outcome === "escalated" && report.awaited) {
    return over("No longer waiting", "plain", [code("contract-guard pending"), " does not list it."], since);
  }
  return next ? over("Built since", "plain", since) : null;
}

function sequelNotice(decision, sequel) {
  const notice = (colour, title, lines) => html("div", { class: `notice ${colour}`, id: "sequel" },
    html("h2", {}, title), lines.filter(Boolean).map((line) => html("div", {}, line)));
  const [undone] = withId(undoneBy(decision));
  if (undone) return notice("odd", "A rollback", [["It undid ", linkTo(undone, `the build of ${undone.asset} at ${moment(undone)} UTC`), "."]]);
  return sequel && notice(sequel.colour, sequel.title, sequel.lines);
}

function approvalSection(decision, sequel) {
  const related = relatedTo(decision);
  if (!related.length && !decision.approved_by && decision.outcome !== "escalated") return null;
  return card("approval", "Approval",
    facts([["Approved by", decision.approved_by], ["Undo", (decision.passed ? !sequel?.isUndone : !sequel?.isOver) && decision.undo]]),
    omission(decision, "signatures", "signature"),
    related.length
      ? decisionTable(related.toReversed(), { size: 10 })
      : !decision.approved_by && muted("No signature in this report names this decision."));
}
