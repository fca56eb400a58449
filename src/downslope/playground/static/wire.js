// Messages between the page and the server. wire.py is the other half, and describes the format.

export function unpack(buffer) {
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4));
  return JSON.parse(text, (_, value) => {
    if (!value?.$array) return value;
    const Kind = value.$array === "uint8" ? Uint8Array : Float32Array;
    return new Kind(buffer, start + value.offset, value.length);
  });
}

export function pack(message, content) {
  const text = JSON.stringify(message);
  if (!content) return text;
  const head = new TextEncoder().encode(text);
  const length = new DataView(new ArrayBuffer(4));
  length.setUint32(0, head.length, true);
  return new Blob([length, head, content]);
}

/** The rows of a flat array. */
export function rows(array, width) {
  return Array.from({ length: array.length / width }, (_, row) => array.subarray(row * width, (row + 1) * width));
}
