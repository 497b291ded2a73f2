// Figures as people read them. What was not measured is a dash, never 0.

const NOT_MEASURED = "–";
const formats = new Map();

// It rounds as Python does, so that the page and the terminal agree: to the nearest, and an exact tie to the even.
function fixed(number, digits, signDisplay = "negative") {
  const key = `${digits} ${signDisplay}`;
  if (!formats.has(key)) {
    const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
    formats.set(key, new Intl.NumberFormat("en", { ...options, signDisplay }));
  }
  return formats.get(key).format(number.toFixed(30));
}

const orDash = format => (value, ...rest) => (value === undefined ? NOT_MEASURED : format(value, ...rest));

export const whole = orDash(number => fixed(number, 0));
export const points = orDash((share, digits = 1) => fixed(100 * share, digits));
export const signed = orDash((share, digits = 1) => fixed(100 * share, digits, "exceptZero"));
export const percent = orDash(share => `${signed(share, 0)}%`);
export const seconds = orDash(number => `${fixed(number, 1)} s`);
export const dollars = orDash(amount => `$${fixed(amount, amount && amount < 1 ? 4 : 2)}`);
export const date = orDash(text => new Date(text).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }));

export function interval(lift) {
  return lift.low === undefined ? NOT_MEASURED : `${signed(lift.low)} to ${signed(lift.high)}`;
}

export function counted(count, noun) {
  return `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function fileSize(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 1e6 ? `${fixed(bytes / 1e3, 1)} kB` : `${fixed(bytes / 1e6, 1)} MB`;
}

export function revision(row) {
  return row.digest?.replace(/^\w+:/, "").slice(0, 7) ?? NOT_MEASURED;
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

// The class that colours a change.
export function toneOf(change) {
  if (!change) return "neutral";
  return change > 0 ? "helps" : "harms";
}
