// The user's own file: sending it, sending it again to a server that lacks it, and choosing its columns.

import { showMenu } from "../controls.js";
import { byId, element, rebuild } from "../dom.js";
import { showNotice } from "../notices.js";
import { session } from "../session.js";
import { store, stored } from "../storage.js";

/** By number, each file's name and bytes. The one in use outlasts a reload, as text with a character for each byte. */
const files = new Map();
let storedNumber = null;
if (stored("file") && stored("bytes")) {
  const { number, name } = JSON.parse(stored("file"));
  files.set((storedNumber = number), { name, bytes: Uint8Array.from(stored("bytes"), (text) => text.charCodeAt(0)) });
}

function keep(number) {
  if (number === storedNumber || !files.has(number)) return;
  const { name, bytes } = files.get((storedNumber = number));
  store("bytes", Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  store("file", JSON.stringify({ number, name }));
}

const send = (file) => session.send({ do: "upload", file, name: files.get(file).name }, files.get(file).bytes);

byId("open-file").onclick = () => byId("file").click();
byId("file").onchange = async ({ target }) => {
  const [file] = target.files;
  const limit = session.scene.maxUploadBytes;
  if (file.size > limit) {
    showNotice(`${file.name} is over the limit of ${limit / 1e6} MB.`, "error");
  } else {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const number = new DataView(await crypto.subtle.digest("SHA-256", bytes)).getUint32(0) + 1;
    files.set(number, { name: file.name, bytes });
    send(number);
  }
  target.value = ""; // The same file can then be chosen again.
};

/** Back to the file that was in use, if there is one. */
export function chooseFile() {
  const { data, file } = session.settings;
  if (data !== "file" && files.has(file)) session.set({ data: "file" });
  else byId("file").click();
}

export function showFile() {
  const { file, lacksFile, settings } = session.scene;
  byId("for-file").hidden = settings.data !== "file";
  byId("columns").hidden = lacksFile;
  if (lacksFile && files.has(settings.file)) send(settings.file);
  if (settings.data !== "file" || lacksFile) return;
  keep(settings.file);
  const row = (text) => element("label", { className: "inline" }, element("span", {}, text), element("select"));
  rebuild(byId("columns"), file.name, () => [element("p", {}, file.name), ...["Across", "Up", "Predict"].map(row)]);
  byId("columns").querySelectorAll("select").forEach((select, role) => {
    const { chosen } = file;
    const choices = (role < 2 ? file.numeric : file.targets).map((column) => [column, file.columns[column]]);
    select.title = file.columns[chosen[role]]; // A form's questions are longer than the menu.
    showMenu(select, choices, chosen[role], (column) => {
      // A column that is already in use changes places.
      session.set({ columns: chosen.map((used) => (used === column ? chosen[role] : used)).with(role, column) });
    });
  });
}
