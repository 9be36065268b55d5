import { logIn } from "../api/client";
import { h } from "../lib/dom";
import { messageOf } from "../parts/states";
import { brand } from "./header";

export function loginForm(): HTMLElement {
  const token = h("input", { type: "password", name: "token", autocomplete: "current-password", required: true, autofocus: true });
  const problem = h("p", { class: "bad", role: "alert" });
  const submit = async (): Promise<void> => {
    try {
      await logIn(encodeOutsideASCII(token.value.trim()));
      location.reload();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  };
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    void submit();
  };
  const hint = h("p", { class: "muted" }, "Whoever runs this console has the token, in its --web-token-file.");
  const form = h(
    "form",
    { class: "panel login", onsubmit },
    brand(),
    h("label", {}, "Token", token),
    hint,
    problem,
    h("button", { class: "primary" }, "Log in"),
  );
  return h("main", { class: "alone" }, form);
}

/** A header can hold only ASCII. No token has anything else, so the server then refuses it in its own words. */
function encodeOutsideASCII(text: string): string {
  return text.toWellFormed().replace(/[^ -~]+/g, encodeURIComponent);
}
