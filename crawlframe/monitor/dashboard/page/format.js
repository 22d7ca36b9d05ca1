// Numbers and times as text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];
const DAY_SECONDS = 86400;

export const count = (value) => whole.format(value);
export const short = (value) => brief.format(value < 1 ? Number(value.toFixed(3)) : value);

export function bytes(value) {
  let unit = 0;
  for (; value >= 999.5 && unit < UNITS.length - 1; unit++) value /= 1000;
  return `${short(value)} ${UNITS[unit]}`;
}

export function duration(seconds) {
  const days = Math.floor(seconds / DAY_SECONDS);
  const rest = new Date((seconds % DAY_SECONDS) * 1000).toISOString().slice(11, 19);
  return days ? `${days} d ${rest}` : rest;
}

// The longer the span that a time is one of, the coarser it is given.
export function clock(time, spanSeconds = 0) {
  const day = spanSeconds > DAY_SECONDS ? { weekday: "short" } : {};
  const second = spanSeconds < 1200 ? { second: "2-digit" } : {};
  return new Date(time * 1000).toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", ...second });
}
