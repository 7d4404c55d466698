// The frame, and which page the address names.

const PAGES = new Map([["#/decision", decisionPage], ["#/coverage", coveragePage]]);

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

function parsed(address) {
  const [path, ...rest] = new URL(address).hash.split("?");
  const query = new URLSearchParams(rest.join("?"));
  return { page: PAGES.get(path) ?? overviewPage, query, key: `${PAGES.has(path) ? path : "#/"}?${query}` };
}

// The views that were left, by address. Going back shows one again with its filters, folds and place.
const left = new Map();
const MOST_LEFT = 20;

function leave(address) {
  const nodes = [...document.querySelector("main").childNodes];
  left.set(parsed(address).key, { nodes, top: scrollY, focused: document.activeElement });
  if (left.size > MOST_LEFT) left.delete([...left.keys()].find((key) => key !== lastOverview));
}

function route() {
  const { page, query, key } = parsed(location.href);
  // A link to a decision opens it at its top. Only Back and Forward find the mark on their entry.
  const kept = (page !== decisionPage || history.state?.isSeen) && left.get(key);
  left.delete(key);
  try { history.replaceState({ isSeen: true }, ""); } catch {}
  if (page === overviewPage) lastOverview = key;
  const tab = (href, name, isOpen) => html("a", { href, "aria-current": isOpen && "page" }, name);
  fill(document.querySelector("header"),
    html("b", {}, "contract_guard"),
    html("nav", {},
      tab(page === overviewPage ? "#/" : lastOverview, "Decisions", page !== coveragePage), tab("#/coverage", "Coverage", page === coveragePage)),
    html("span", { class: "muted" }, joined(report.place, report.target, `${report.written_at} UTC`)),
    html("button", { name: "theme", click: switchTheme }, "Light / dark"));
  const alarm = report.problems.length > 0 && html("div", { class: "notice bad", role: "alert" },
    html("h2", {}, "The deployed state does not verify"),
    report.problems.map((problem) => html("p", {}, problem)),
    html("p", {}, "The decisions in this report come from the same ledger, and may have been altered too."));
  const main = fill(document.querySelector("main"), kept ? kept.nodes : [alarm, page(query)]);
  document.title = `${main.querySelector("h1").firstChild.textContent} · contract_guard`;
  (kept && main.contains(kept.focused) ? kept.focused : main).focus({ preventScroll: true });
  scrollTo(0, kept ? kept.top : 0);
}

fill(document.querySelector("footer"),
  `Ledger ${report.ledger_id} · contract_guard ${report.version} · This page is only a copy of the ledger. `,
  code("contract-guard verify"), " checks that the ledger has not been altered.");
history.scrollRestoration = "manual";
addEventListener("hashchange", (event) => {
  leave(event.oldURL);
  route();
});
route();
