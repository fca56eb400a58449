// Numbers as text.

export const count = (n) => n.toLocaleString("en");

export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const percent = (share) => (share === null ? "–" : `${Math.floor(100 * share + 1e-9)}%`);

/** Three significant digits, in about six characters. */
export function short(value) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  let text = "0";
  if (size >= 1e5 || (size > 0 && size < 0.001)) text = value.toExponential(1).replace("+", "");
  else if (size >= 100) text = value.toFixed(0);
  else if (size > 0) text = size < 0.1 ? value.toFixed(4) : value.toPrecision(3);
  return text.replaceAll("-", "−");
}

/** For the terms of a sum: as `short`, but with the further digits that are needed where they nearly cancel. */
export function shortTerms(terms, sum) {
  const lost = Math.floor(Math.log10(Math.max(...terms.map(Math.abs)) / Math.abs(sum)));
  if (!(lost >= 1 && lost < Infinity)) return short;
  return (value) => String(Number(value.toPrecision(Math.min(3 + lost, 15)))).replaceAll("-", "−");
}

/** A value from a user's file, much as it was written there: 0.25, 2019, 591,910. */
export function plain(value) {
  const size = Math.abs(value);
  if (size >= 1e12 || size < 0.001) return tick(value);
  return value.toLocaleString("en", { maximumSignificantDigits: 6, useGrouping: "min2" }).replace("-", "−");
}

/** A label for an axis: 0.01, 250, 10k, 2M. */
export function tick(value) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 0.001)) {
    return Number(value.toPrecision(3)).toExponential().replace("+", "").replaceAll("-", "−");
  }
  const [unit, letter] = size >= 1e6 ? [1e6, "M"] : size >= 1e4 ? [1e3, "k"] : [1, ""];
  return `${Number((value / unit).toPrecision(6))}${letter}`.replace("-", "−");
}
