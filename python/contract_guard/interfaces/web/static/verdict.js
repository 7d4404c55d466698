// The form with which an approver approves, rejects or waives.

const option = (type, name, value, isChecked, title, explanation) => html("label", { class: "option" },
  html("input", { type, name, value, checked: isChecked && "" }),
  html("span", {}, title, explanation && html("small", {}, explanation)));

const fieldset = (legend, ...body) => html("fieldset", {}, html("legend", {}, legend), body);

const driftChoice = () => fieldset("If you approve: will later figures look like these?",
  option("radio", "nature", "one-off", true, "No, it is a one-off", "Later updates are still expected to look as before."),
  option("radio", "nature", "new-normal", false, "Yes, it is the new normal", "Later updates are compared with this one."));

function waiverChoice({ rules, hours, hours_alone: hoursAlone }) {
  const names = Object.keys(rules);
  const period = (n) => (n < 24 ? counted(n, "hour") : counted(n / 24, "day"));
  return [
    html("p", {}, "A waiver lets rows that break a rule be published for a while. Every other rule still holds."),
    hoursAlone && html("p", {}, `You are on call, so yours is enough by itself for ${counted(hoursAlone, "hour")}. The owners are told.`),
    fieldset("Which rules may be broken?",
      names.map((name) => option("checkbox", "rule", name, names.length === 1, rules[name].join("; ")))),
    html("label", {}, "For how long?", html("select", { name: "hours" },
      hours.map((n) => html("option", { value: n, selected: n === 4 && "" }, period(n))))),
  ];
}

function verdictSection() {
  const { approve, reject, waive } = report.offers;
  const offer = approve ?? waive ?? reject;
  if (!offer) return null;
  const alarm = html("div", { role: "alert" });

  function send(verdict) {
    if (!form.reportValidity()) return;
    const chosen = new FormData(form);
    attempt(alarm, async () => {
      await withPasskey("verdict", {
        trace_id: report.trace_id,
        verdict,
        covers: report.offers[verdict].covers,
        reason: chosen.get("reason"),
        is_new_normal: verdict === "approve" && chosen.get("nature") === "new-normal",
        ...(verdict === "waive" && { rules: chosen.getAll("rule"), hours: Number(chosen.get("hours")) }),
      });
      history.scrollRestoration = "manual";
      location.reload();
    });
  }

  // Not submit buttons, so that Enter in a field gives no verdict.
  const button = (verdict, label, kind) =>
    html("button", { type: "button", name: verdict, class: kind, click: () => send(verdict) }, label);
  const form = html("form", { submit: (event) => event.preventDefault() },
    !waive && html("p", {}, `Your decision is on ${some(offer.assets, 10)}.`),
    offer.left.length > 0 && [muted("It does not cover:"), bullets(offer.left)],
    approve?.has_drift && driftChoice(),
    waive && waiverChoice(waive),
    html("label", {}, "Your reason, which is recorded with your name",
      html("textarea", { name: "reason", required: "", maxlength: 2000, rows: 3 })),
    html("div", { class: "buttons" },
      approve && button("approve", "Approve", "primary"),
      waive && button("waive", "Waive", "primary"),
      reject && button("reject", report.has_waiver ? "End the waiver" : "Reject", "bad")),
    alarm,
    muted("Your device will ask for your passkey. That is your signature."));
  return card("decide", "Your decision", form);
}
