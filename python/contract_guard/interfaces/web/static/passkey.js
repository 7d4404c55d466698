// Talks to the server, and to the device that holds the passkey.

async function call(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(body) })
    .catch(() => { throw new Error("The server cannot be reached. Check your connection, and try again."); });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = isJson ? await response.json() : {};
  if (!response.ok) throw new Error(answer.message ?? `That failed (${response.status}). Tell your data team.`);
  return answer;
}

const toBytes = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const toText = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function askDevice(method, publicKey) {
  if (!window.PublicKeyCredential) {
    throw new Error("This browser has no passkeys. Open the link in Safari, Chrome, Edge or Firefox.");
  }
  try {
    return await navigator.credentials[method]({ publicKey });
  } catch (cause) {
    throw new Error(cause.name === "NotAllowedError"
      ? "The passkey was not used, so nothing has changed. You can try again."
      : `Your device could not use a passkey: ${cause.message}`);
  }
}

// Gets a challenge for `name`, has the passkey sign it, and hands that in.
async function withPasskey(name, body) {
  const { ticket, options } = await call(`${name}/begin`, body);
  const { id, response } = await askDevice("get", {
    ...options,
    challenge: toBytes(options.challenge),
    allowCredentials: options.allowCredentials?.map((each) => ({ ...each, id: toBytes(each.id) })),
  });
  return call(name, { ticket, assertion: {
    credential_id: id,
    authenticator_data: toText(response.authenticatorData),
    client_data: toText(response.clientDataJSON),
    signature: toText(response.signature),
  } });
}

async function makePasskey(token) {
  const { ticket, options } = await call("enrol/begin", { token });
  const { id, type, response } = await askDevice("create", {
    ...options,
    challenge: toBytes(options.challenge),
    user: { ...options.user, id: toBytes(options.user.id) },
  });
  return call("enrol", { token, ticket, credential: { id, rawId: id, type, response: {
    attestationObject: toText(response.attestationObject),
    clientDataJSON: toText(response.clientDataJSON),
  } } });
}

// Runs one task at a time, and says in `alarm` why it failed. A disabled button would lose the focus.
async function attempt(alarm, task) {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  fill(alarm);
  try {
    await task();
  } catch (failure) {
    fill(alarm, html("p", { class: "notice bad" }, failure.message));
    alarm.scrollIntoView({ block: "nearest" });
  } finally {
    document.body.ariaBusy = null;
  }
}

function actionButton(label, task) {
  const alarm = html("div", { role: "alert" });
  return [html("button", { class: "primary", click: () => attempt(alarm, task) }, label), alarm];
}
