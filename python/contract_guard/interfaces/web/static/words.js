// Wording that the pages share.

const some = (names, most = 3) =>
  names.slice(0, most).join(", ") + (names.length > most ? ` and ${number(names.length - most)} more` : "");

const when = (time) => new Date(time).toLocaleString("en-GB",
  { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });

const titleOf = ({ kind, assets }) => ({
  change: `Change to ${some(assets)}`,
  drift: `Unusual figures in ${some(assets)}`,
  write: `Edit to rows of ${some(assets)}`,
  policy: "Change to the approval policy",
  stopped: `Stopped update of ${some(assets)}`,
  record: `Decision on ${some(assets)}`,
})[kind];

const byline = ({ writer, at }) => `By ${writer}, ${when(at)}`;

// Digits are grouped as text, since a total can have more of them than a number holds.
const withCommas = (text) => (/^-?\d+(\.\d+)?$/.test(text)
  ? text.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","))
  : text);

const percent = (ratio) => ratio.toLocaleString("en",
  { style: "percent", signDisplay: "always", maximumSignificantDigits: 3 });

const bullets = (items) => items.length > 0 &&
  paged(items, (shown) => html("ul", {}, shown.map((item) => html("li", {}, item))), { size: 8 });
