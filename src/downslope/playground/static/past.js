// Where the page has been, as links: the address and its history, Undo and Redo, and where each view was left.
// The server can follow a link to the very same numbers, so these are all that a reload or a new server needs.

import { byId } from "./dom.js";
import { session } from "./session.js";
import { store, stored } from "./storage.js";

const MOST_UNDONE = 50;
/** `links`, `undo` and `redo` are by view. `address` is the last one that the page wrote itself. */
const past = { view: "", address: "", links: {}, undo: {}, redo: {}, ...JSON.parse(stored("past")) };
const address = () => location.hash.slice(1, 50_000);
const stack = (name, view = past.view) => (past[name][view] ??= []);
const save = () => store("past", JSON.stringify(past));
let addressTimer = 0;
let addressed = null; // the scene that the address was last written for

export const presentLink = () => past.links[past.view] ?? "";

/** `by` comes back with the link of whatever this replaces. */
export function open(link, by) {
  clearTimeout(addressTimer);
  session.send({ do: "open", link, saved: past.links[link.split("?")[0]], by });
}

export function openView(view) {
  if (view !== past.view) leave(presentLink());
  open(view, "tab");
}

/** Browsers limit how often the address may change, and some throw beyond that. */
function writeAddress(method, link) {
  try {
    history[method](null, "", `#${link}`);
    past.address = address();
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

/** Make this link the place that Back returns to. */
function leave(link) {
  writeAddress("replaceState", link);
  writeAddress("pushState", link);
}

// An address of the page's own lags behind a run that is playing.
if (past.view && performance.getEntriesByType("navigation")[0]?.type === "reload") past.address = address();
session.on("connected", () => open(address() && address() !== past.address ? address() : presentLink(), "address"));

session.on("left", ({ view, link, by }) => {
  if (by !== "address") leave(link);
  if (by !== "undo" && by !== "redo") past.redo[view] = [];
  const links = stack(by === "undo" ? "redo" : "undo", view);
  links.push(link);
  links.splice(0, links.length - MOST_UNDONE);
});

session.on("frame", (frame) => {
  past.view = frame.view;
  past.links[frame.view] = frame.link;
  for (const name of ["undo", "redo"]) byId(name).disabled = !stack(name).length;
  if (!session.isCurrent(frame) || (frame.isPlaying && addressed === session.scene)) return;
  addressed = session.scene;
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    writeAddress("replaceState", presentLink());
    save();
  }, 100);
});

for (const name of ["undo", "redo"]) byId(name).onclick = () => stack(name).length && open(stack(name).pop(), name);
addEventListener("keydown", ({ key, ctrlKey, metaKey, shiftKey, target }) => {
  if (key.toLowerCase() !== "z" || !(ctrlKey || metaKey) || target.type === "number") return;
  byId(shiftKey ? "redo" : "undo").click();
});
// Not "hashchange": just after a change, Back leads to an address that is still the same.
addEventListener("popstate", () => open(address(), "address"));
addEventListener("pagehide", save);
