// Signing in and out.

import { call } from "./api.js";
import { h, show } from "./dom.js";
import { problem } from "./parts.js";

export const logo = () =>
  h("img", { src: document.querySelector("link[rel=icon]").href, alt: "", width: 28, height: 28 });

async function signIn(token) {
  if (!/^[\w.=-]+$/.test(token)) throw new Error("That is not a token.");
  return (await call("POST", "session", { headers: { Authorization: `Bearer ${token}` } })).json();
}

export async function signOut() {
  await call("DELETE", "session");
  location.assign("./");
}

// Resolves once there is a session, and asks for a token if need be.
export async function currentSession() {
  const link = location.hash.slice(1);
  let refusal;
  if (link) {
    history.replaceState(null, "", location.pathname + location.search);
    try {
      return await signIn(link);
    } catch (error) {
      refusal = error.status === 401 ? new Error("This link has been used, or has expired.") : error;
    }
  }
  try {
    return await (await call("GET", "session")).json();
  } catch (error) {
    return askForToken(refusal ?? (error.status !== 401 && error));
  }
}

function askForToken(refusal) {
  return new Promise((resolve) => {
    const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
    const outcome = h("div", refusal && problem(refusal));
    const onsubmit = (event) => {
      event.preventDefault();
      signIn(input.value.trim()).then(resolve, (error) => show(outcome, problem(error)));
    };
    const form = h(
      "form",
      { class: "card", onsubmit },
      h("h1", { class: "row" }, logo(), "Sign in to Thalweg"),
      outcome,
      h("label", h("span", "Token"), input),
      h("button", { class: "primary" }, "Sign in"),
      h(
        "p",
        { class: "muted" },
        "Any token with the read scope will do. On the server, ",
        h("code", "thalweg link"),
        " prints a link that signs in.",
      ),
    );
    document.title = "Sign in · Thalweg";
    show(document.body, h("main", { class: "sign-in" }, form));
    input.focus();
  });
}
