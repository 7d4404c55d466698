// The frame, and which page the address names.

const PAGES = new Map([["#/decision", decisionPage], ["#/coverage", coveragePage]]);

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
}

function route() {
  const [path, ...rest] = location.hash.split("?");
  const page = PAGES.get(path) ?? overviewPage;
  const tab = (href, name, isOpen) => html("a", { href, "aria-current": isOpen && "page" }, name);
  fill(document.querySelector("header"),
    html("b", {}, "contract_guard"),
    html("nav", {},
      tab("#/", "Decisions", page !== coveragePage), tab("#/coverage", "Coverage", page === coveragePage)),
    html("span", { class: "muted" }, joined(report.place, report.target, `${report.written_at} UTC`)),
    html("button", { name: "theme", click: switchTheme }, "Light / dark"));
  const alarm = report.problems.length > 0 && html("div", { class: "notice bad", role: "alert" },
    html("h2", {}, "The deployed state does not verify"),
    report.problems.map((problem) => html("p", {}, problem)),
    html("p", {}, "The decisions in this report come from the same ledger, and may have been altered too."));
  const main = fill(document.querySelector("main"), alarm, page(new URLSearchParams(rest.join("?"))));
  document.title = `${main.querySelector("h1").firstChild.textContent} · contract_guard`;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

fill(document.querySelector("footer"),
  `Ledger ${report.ledger_id} · contract_guard ${report.version} · This page is only a copy of the ledger. `,
  code("contract-guard verify"), " checks that the ledger has not been altered.");
addEventListener("hashchange", route);
route();
