// The frame of the page: the views, the transport, the address and the notices.

import { showControls } from "./controls.js";
import { byId, element, setPressed, setText } from "./dom.js";
import * as landscape from "./landscape/view.js";
import * as network from "./network/view.js";
import { clearNotice, clearPassingNotice, showNotice } from "./notices.js";
import * as reinforcement from "./reinforcement/view.js";
import { session } from "./session.js";

/** Each has showSettings(), draw(frame) and counter(frame). */
const VIEWS = { network, landscape, reinforcement };
const tabs = document.querySelectorAll("nav button");
const link = () => location.hash.slice(1, 50_000);
let addressTimer = 0;

session.on("scene", ({ view }) => {
  for (const name of Object.keys(VIEWS)) byId(name).hidden = name !== view;
  for (const tab of tabs) setPressed(tab, tab.dataset.view === view);
});

session.on("settings", () => {
  const { view, link } = session.scene;
  showControls(document.querySelector("header"));
  showControls(byId(view));
  VIEWS[view].showSettings();
  clearTimeout(addressTimer); // Browsers limit how often the address may change.
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${link}`), 100);
});

session.on("frame", (frame) => {
  clearPassingNotice();
  setText(byId("play"), frame.isPlaying ? "Pause" : "Play");
  setText(byId("counter"), VIEWS[frame.view].counter(frame));
  VIEWS[frame.view].draw(frame);
  document.body.setAttribute("aria-busy", !session.isCurrent(frame));
});

session.on("sent", () => {
  clearNotice();
  document.body.setAttribute("aria-busy", true);
});

session.on("notice", ({ text, isError, remedy }) => {
  const run = () => {
    session.set(remedy.settings);
    session.send({ do: "play" });
    byId("play").focus();
  };
  showNotice(text, { isError, action: remedy && { label: remedy.label, run } });
});

session.on("compiling", () => showNotice("Compiling this for your processor. That happens once.", { isPassing: true }));

session.on("closed", ({ reason }) => {
  const action = { label: "Connect again", run: () => session.connect(link()) };
  showNotice(reason || "The playground's server has stopped. Start it again.", { isError: true, action });
});

session.on("file", ({ name, content }) => {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

for (const tab of tabs) tab.onclick = () => session.send({ do: "open", link: tab.dataset.view });
byId("play").onclick = () => session.send({ do: byId("play").textContent === "Play" ? "play" : "pause" });
byId("step").onclick = () => session.send({ do: "step" });
byId("reset").onclick = () => session.send({ do: "reset" });
addEventListener("hashchange", () => {
  clearTimeout(addressTimer);
  session.send({ do: "open", link: link() });
});
const resizes = new ResizeObserver(() => session.redraw());
for (const canvas of document.querySelectorAll("canvas")) resizes.observe(canvas);
session.connect(link());
