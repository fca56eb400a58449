// The one message at the top of the page.

import { byId, element } from "./dom.js";

/** `action` is a button: its label, and what it does. */
export function showNotice(text, { isError = false, action = null, isPassing = false } = {}) {
  const close = element("button", { "aria-label": "Close this message", onclick: clearNotice }, "×");
  const notice = element("div", { className: "notice" }, element("p", {}, text), close);
  notice.classList.toggle("error", isError);
  notice.classList.toggle("passing", isPassing);
  if (action) notice.append(element("button", { className: "primary", onclick: action.run }, action.label));
  byId("notices").replaceChildren(notice);
}

export function clearNotice() {
  byId("notices").replaceChildren();
}

export function clearPassingNotice() {
  byId("notices").querySelector(".passing")?.remove();
}
