// The pages that need no sign-in. They show nothing of the ledger.

function signInView() {
  return [
    html("h1", {}, "Sign in"),
    card("sign-in", null,
      html("p", {}, "Changes to your data wait here for your decision. Use your passkey to see them."),
      actionButton("Sign in with your passkey", async () => {
        await withPasskey("sign-in");
        location.reload();
      }),
      muted("No passkey yet? Ask your data team for an invitation.")),
  ];
}

function problemView() {
  const isBusy = report.status === 503;
  return [
    html("h1", {}, isBusy ? "Back in a moment" : "This page cannot be shown"),
    html("p", { class: `notice ${isBusy ? "info" : "bad"}` }, report.message),
    report.status === 404
      ? html("a", { href: "/" }, "Go to your inbox")
      : html("button", { class: "primary", click: () => location.reload() }, "Try again"),
  ];
}

function enrolledCard({ name, fingerprint, command, is_approver: isApprover }, isNew) {
  if (isApprover) {
    return card("enrolled", `${name} is an approver`, html("a", { href: "/" }, "Go to your inbox"));
  }
  return card("enrolled", isNew ? "Your passkey is made" : "This invitation has been used",
    !isNew && html("p", { class: "notice warn" }, "If it was not you who used it, tell your data team now."),
    html("p", {}, "One step is left. Read this code to whoever invited you, in person or on a call:"),
    html("p", { class: "fingerprint" }, fingerprint),
    html("p", {}, "If they see the same code, they add you as an approver. Until then you cannot sign in."),
    html("details", {}, html("summary", {}, "For the data team"),
      html("p", {}, "This adds the passkey to the policy. That edit needs an approval like any other."),
      html("pre", { id: "command" }, html("span", {}, command))));
}

function enrolView() {
  const [token, body] = [location.hash.slice(1), html("div", { tabindex: -1 })];
  addEventListener("hashchange", () => location.reload());
  attempt(body, async () => {
    const invitation = await call("invitation", { token });
    fill(body, invitation.fingerprint ? enrolledCard(invitation, false) : card("invited", `Welcome, ${invitation.name}`,
      html("p", {}, "You are invited to approve changes to your data. You do that with a passkey: " +
        "the fingerprint, face or PIN that unlocks this device. There is no password."),
      actionButton("Make a passkey", async () => fill(body, enrolledCard(await makePasskey(token), true)).focus())));
  });
  return [html("h1", {}, "Set up your passkey"), body];
}
