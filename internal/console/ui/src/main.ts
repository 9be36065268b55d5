import { ask, Refusal } from "./api/client";
import { button, h, replace } from "./lib/dom";
import { failure } from "./parts/states";
import { App } from "./shell/app";
import { loginForm } from "./shell/login";
import { restoreTheme } from "./shell/theme";

restoreTheme();
addEventListener("login", () => replace(document.body, loginForm()), { once: true });

try {
  new App(await ask("info", {})).start(document.body);
} catch (error) {
  const needsLogin = error instanceof Refusal && error.status === 401;
  if (!needsLogin) {
    const retry = button("Try again", () => location.reload());
    replace(document.body, h("main", { class: "alone" }, failure(error, retry)));
  }
}
