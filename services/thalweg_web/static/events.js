// An event on one line, which opens to show all of it.

import { h } from "./dom.js";
import { folded } from "./json.js";
import { badge, muted, runLink, text, time } from "./parts.js";

const TONES = new Map([
  ["complete", "good"],
  ["start", "busy"],
  ["running", "busy"],
  ["fail", "bad"],
  ["abort", "warn"],
]);

export function eventLine(event) {
  const subject = event.extras?.job ?? event.extras?.dataset;
  const entities = [event.inputs?.entity_id, event.outputs?.entity_id].filter(Boolean).map((id) => text(id, 80));
  const what = subject?.name
    ? [text(subject.name), " ", muted(text(subject.namespace, 80))]
    : [entities[0], entities[1] && " → ", entities[1]];
  const operation = badge(TONES.get(event.operation) ?? "plain", text(event.operation, 30));
  const line = folded([time(event.timestamp), h("span", operation), h("span", { class: "what" }, what)], event);
  return h("li", { class: "event" }, line, event.runId && runLink(event.runId));
}
