// Values as people read them.

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

const formatted = (format, time) => (Number.isNaN(Date.parse(time)) ? String(time) : format.format(new Date(time)));

export const dateOf = (time) => formatted(DATE, time);
export const clockOf = (time) => formatted(CLOCK, time);
export const count = (number) => number.toLocaleString();
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const clip = (text, most = 300) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const clipStart = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);

// Facets are whatever the producer sent.
export const textOf = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 10_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return `${count(Math.floor(seconds / 86_400))} days`;
}

export const lengthOf = (run) =>
  run.startedAt && run.endedAt ? Math.max(Date.parse(run.endedAt) - Date.parse(run.startedAt), 0) : null;
