// The one message, in the footer.

import { byId, element } from "./dom.js";

/**
 * A message of the `kind` "news" or "error" can be closed. A "quiet" one needs no answer, a "passing" one goes with
 * the next frame, and a "lasting" one stays while it is true. Each action is a button: its label, and what it does.
 */
export function showNotice(text, kind = "news", actions = []) {
  const notice = element("div", { className: `notice ${kind}` }, element("p", {}, text));
  notice.append(...actions.map(({ label, run }) => element("button", { className: "primary", onclick: run }, label)));
  if (kind === "news" || kind === "error") {
    notice.append(element("button", { "aria-label": "Close this message", onclick: clearNotice }, "×"));
  }
  byId("notices").replaceChildren(notice);
}

export function clearNotice() {
  byId("notices").replaceChildren();
}

export function clearPassingNotice() {
  byId("notices").querySelector(".passing")?.remove();
}
