// The connection to the server, and the latest that it has sent. The server owns the settings and all the numbers.

import { pack, unpack } from "./wire.js";

/** Events: "connected", "closed", "sent", "settings", and the type of each of the server's messages. */
class Session extends EventTarget {
  scene = null;
  frame = null;
  /** The scene's settings, with the changes that are still on their way. */
  settings = null;
  #socket = null;
  #lastSent = 0;
  #unseen = 0;
  #isDrawDue = false;

  /** It keeps trying, so the page comes back by itself when the server does. */
  connect() {
    this.#socket = new WebSocket(`ws://${location.host}/socket`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => this.#announce("connected");
    this.#socket.onmessage = (event) => this.#receive(unpack(event.data));
    this.#socket.onclose = (event) => {
      [this.frame, this.#unseen] = [null, 0];
      this.#announce("closed", event);
      setTimeout(() => this.connect(), 1000);
    };
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  send(command, content) {
    if (this.#socket.readyState !== WebSocket.OPEN) return;
    this.#socket.send(pack({ ...command, id: ++this.#lastSent }, content));
    this.#announce("sent", command);
  }

  /** The later changes of one drag are undone together with its first. */
  set(changes, continuesDrag = false) {
    Object.assign(this.settings, changes);
    this.send({ do: "set", view: this.scene.view, settings: changes, by: continuesDrag ? "drag" : "" });
  }

  /** Whether a message takes account of every command so far. */
  isCurrent(message) {
    return message.answered === this.#lastSent;
  }

  /** Announce the latest frame at the next repaint, and then ask for more. */
  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      for (; this.#unseen > 0; this.#unseen--) this.#socket.send(pack({ do: "seen" }));
      if (!this.frame) return;
      if (this.isCurrent(this.frame)) this.#settle();
      this.#announce("frame", this.frame);
    });
  }

  #receive(message) {
    if (message.type === "scene") {
      if (message.view !== this.scene?.view) this.settings = { ...message.settings };
      [this.scene, this.frame] = [message, null];
    } else if (message.type === "frame") {
      this.frame = message;
      this.#unseen++;
      this.redraw();
    }
    if (message.type !== "frame") this.#announce(message.type, message);
  }

  /** Take over the server's settings. An earlier answer would pull a slider back while it is being dragged. */
  #settle() {
    if (this.scene.isSettled) return;
    this.scene.isSettled = true;
    this.settings = { ...this.scene.settings };
    this.#announce("settings", this.settings);
  }

  #announce(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

export const session = new Session();
