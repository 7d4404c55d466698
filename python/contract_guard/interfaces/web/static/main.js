// The frame, and the view that the server chose.

const VIEWS = {
  "sign-in": signInView, problem: problemView, enrol: enrolView, inbox: inboxView, held: heldView, review: reviewView,
};

async function signOut() {
  await call("sign-out");
  location.reload();
}

const inboxLink = html("a", { href: "/", "aria-current": report.view === "inbox" && "page" }, "Inbox");
fill(document.querySelector("header"),
  report.me ? html("nav", {}, inboxLink) : html("b", {}, "contract_guard"),
  report.me && [html("span", { class: "muted" }, report.me.name), html("button", { click: signOut }, "Sign out")]);
const content = fill(document.querySelector("main"), VIEWS[report.view]());
document.title = `${content.querySelector("h1").textContent} · contract_guard`;
// Going back must not show a page as it was before a verdict, or before signing out.
addEventListener("pageshow", (event) => event.persisted && location.reload());
