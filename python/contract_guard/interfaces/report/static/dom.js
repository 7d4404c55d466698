// Builds elements. Data only ever becomes a text node or an attribute's value, never markup.

const PAGE_SIZE = 50;
const MOST_PRINTED = 2000;

// Control and direction characters could hide or reorder what a reviewer reads.
function visible(value) {
  const spelled = (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`;
  return String(value).replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, spelled);
}

const isPresent = (value) => value != null && value !== false && value !== "";

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isPresent)) {
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

function configure(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

const html = (tag, attributes = {}, ...children) =>
  configure(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  configure(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const NUMBERS = new Intl.NumberFormat("en");
const number = (value) => (value == null ? null : NUMBERS.format(value));
const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const spoken = (word) => String(word ?? "unknown").replaceAll("_", " ");
const joined = (...parts) => parts.filter(isPresent).join(" · ");
const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

const TONES = new Map(Object.entries({
  allowed: "good", modified: "info", escalated: "warn", blocked: "bad", error: "odd",
  pass: "good", fail: "bad", not_evaluated: "warn", warning: "warn",
  broken: "bad", affected: "warn", possibly_affected: "info",
}));
const tone = (word) => TONES.get(word) ?? "plain";
const badge = (word, colour = tone(word)) => html("span", { class: `badge ${colour}` }, spoken(word));
const muted = (...text) => html("p", { class: "muted" }, text);
const code = (text) => html("code", {}, text);
const card = (id, title, ...body) =>
  html("section", { class: "card", id }, title && html("h2", {}, title), body);
const tile = (amount, label, colour = "plain") =>
  html("div", { class: `tile ${colour}` }, html("b", {}, amount), html("span", {}, label));

function facts(pairs) {
  const known = pairs.filter(([, value]) => isPresent(value));
  return html("dl", {}, known.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function choice(label, name, values, chosen, change) {
  const all = chosen && !values.includes(chosen) ? [chosen, ...values] : values;
  const select = html("select", { name, change: () => change(select.value) },
    html("option", { value: "" }, "All"),
    all.map((value) => html("option", { value }, clipped(value, 80))));
  select.value = chosen ?? "";
  return html("label", {}, label, select);
}

function field(label, name, type, value, change) {
  const input = html("input", { name, type, value, input: () => change(input.value) });
  return html("label", { class: type }, label, input);
}

// Paper cannot be clicked, so while it prints every list is whole and every fold is open.
let isPrinting = false;

function setPrinting(isOn) {
  if (isOn === isPrinting) return;
  isPrinting = isOn;
  for (const list of document.querySelectorAll(".paged")) list.dispatchEvent(new Event("medium"));
  for (const fold of document.querySelectorAll(isOn ? "details:not([open], .spare)" : "details.unfolded")) {
    fold.open = fold.classList.toggle("unfolded", isOn);
  }
}
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));

// Only one page of items is in the document at a time, however many there are.
// A list of at most `printed` items is printed whole.
function paged(items, draw, { size = PAGE_SIZE, start = 0, turned = () => {}, printed = MOST_PRINTED } = {}) {
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  let page = Math.min(Math.max(0, Math.trunc(start) || 0), last);
  const isPrintedWhole = last > 0 && items.length <= printed;
  const [body, range] = [html("div", isPrintedWhole ? { class: "paged", medium: show } : {}), html("span")];
  const turn = (step) => () => {
    page += step;
    show();
    turned(page);
    if (body.getBoundingClientRect().top < 0) body.scrollIntoView();
  };
  const back = html("button", { name: "previous", click: turn(-1) }, "Previous");
  const next = html("button", { name: "next", click: turn(1) }, "Next");
  function show() {
    const [first, most] = isPrinting && isPrintedWhole ? [0, items.length] : [page * size, size];
    const shown = items.slice(first, first + most);
    fill(body, draw(shown));
    fill(range, `${number(first + 1)}–${number(first + shown.length)} of ${number(items.length)}`);
    back.disabled = page === 0;
    next.disabled = page === last;
  }
  show();
  return [body, last > 0 && html("div", { class: "pager" }, range, back, next)];
}

// Each column is a heading, a function from an item to its cell, and perhaps a class.
function table(items, columns, paging) {
  const row = (item) =>
    html("tr", {}, columns.map(([name, cell, kind]) => html("td", { class: kind, "data-label": name }, cell(item))));
  const head = () => html("tr", {}, columns.map(([name, , kind]) => html("th", { class: kind }, name)));
  const draw = (shown) => html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, head()), html("tbody", {}, shown.map(row))));
  return paged(items, draw, paging);
}
