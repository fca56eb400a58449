// What this tab keeps over a reload. A browser may refuse, as in a frame or when it is full, and the page goes on.

export function stored(key) {
  try {
    return sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

export function store(key, text) {
  try {
    sessionStorage.removeItem(key);
    sessionStorage.setItem(key, text);
  } catch {
    // It then lasts as long as the page.
  }
}
