// Making and finding elements. Text is only ever set as text, so names from a user's file cannot become markup.

export const byId = (id) => document.getElementById(id);

/** An element. Properties with a hyphen, and `role`, are set as attributes. */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children);
  return made;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", isPressed);
}

const lastKeys = new WeakMap();

/** Replace the children only when `key` has changed, so that a control keeps the focus while its value changes. */
export function rebuild(parent, key, makeChildren) {
  const text = JSON.stringify(key);
  if (lastKeys.get(parent) === text) return;
  lastKeys.set(parent, text);
  const focusable = () => [...parent.querySelectorAll("button, input, select")];
  const focused = focusable().indexOf(document.activeElement);
  parent.replaceChildren(...makeChildren());
  if (focused >= 0) (focusable()[focused] ?? focusable().at(-1))?.focus();
}
