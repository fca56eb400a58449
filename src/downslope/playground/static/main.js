// The frame of the page: the views, the transport and the notices.

import { showControls, typedNumber } from "./controls.js";
import { byId, element, setPressed, setText } from "./dom.js";
import { count, counted } from "./format.js";
import * as landscape from "./landscape/view.js";
import * as network from "./network/view.js";
import { clearNotice, clearPassingNotice, showNotice } from "./notices.js";
import { open, openView, presentLink } from "./past.js";
import * as reinforcement from "./reinforcement/view.js";
import { session } from "./session.js";

/** Each has showSettings(), draw(frame) and counter(frame). */
const VIEWS = { network, landscape, reinforcement };
const tabs = document.querySelectorAll("nav button");
const controls = document.querySelectorAll("header, main, footer .tools");

session.on("scene", ({ view, noun }) => {
  for (const name of Object.keys(VIEWS)) byId(name).hidden = name !== view;
  for (const tab of tabs) setPressed(tab, tab.dataset.view === view);
  for (const part of controls) part.inert = false;
  setText(byId("go-label"), `Go to ${noun}`);
});

session.on("settings", () => {
  const { view } = session.scene;
  showControls(document.querySelector("header"));
  showControls(byId(view));
  VIEWS[view].showSettings();
});

session.on("frame", (frame) => {
  clearPassingNotice();
  if (frame.goal && !byId("notices").firstChild) {
    showNotice(`Running to ${session.scene.noun} ${count(frame.goal)} at full speed.`, "passing");
  }
  setText(byId("play"), frame.isPlaying ? "Pause" : "Play");
  setText(byId("counter"), VIEWS[frame.view].counter(frame));
  VIEWS[frame.view].draw(frame);
  document.body.setAttribute("aria-busy", frame.goal !== null || !session.isCurrent(frame));
});

session.on("sent", ({ by }) => {
  if (by !== "drag") clearNotice();
  document.body.setAttribute("aria-busy", true);
});

session.on("notice", ({ text, isError, remedy, answers = [] }) => {
  const action = ({ label, link }) => ({
    label,
    run() {
      open(link, "notice");
      if (remedy) session.send({ do: "play" });
      byId("play").focus();
    },
  });
  showNotice(text, isError ? "error" : "news", (remedy ? [remedy] : answers).map(action));
});

session.on("left", ({ steps, by }) => {
  if (steps && !by) showNotice(`Undo returns to the run of ${counted(steps, session.scene.noun)}.`, "quiet");
});

session.on("compiling", () => showNotice("Compiling this for your processor. That happens once.", "passing"));

session.on("closed", ({ reason }) => {
  for (const part of controls) part.inert = true;
  const text = reason || "The playground's server has stopped. Start it again, and this page will go on where it was.";
  if (byId("notices").textContent !== text) showNotice(text, "lasting");
});

session.on("file", ({ name, content }) => {
  const href = URL.createObjectURL(new Blob([content]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

for (const tab of tabs) tab.onclick = () => openView(tab.dataset.view);
byId("play").onclick = () => session.send({ do: byId("play").textContent === "Play" ? "play" : "pause" });
byId("step").onclick = () => session.send({ do: "step" });
byId("reset").onclick = () => session.send({ do: "reset" });
byId("go").onkeydown = ({ key, target }) => {
  if (key !== "Enter") return;
  session.send({ do: "go", step: typedNumber(target) });
  target.select();
};
byId("copy").onclick = () => {
  const link = `${location.origin}/#${presentLink()}`;
  const copied = () => showNotice("The link is copied. It repeats this run up to here.", "quiet");
  navigator.clipboard.writeText(link).then(copied, () => showNotice(link));
};
for (const button of document.querySelectorAll("[data-download]")) {
  button.onclick = () => session.send({ do: "download", what: button.dataset.download });
}
const resizes = new ResizeObserver(() => session.redraw());
for (const canvas of document.querySelectorAll("canvas")) resizes.observe(canvas);
session.connect();
