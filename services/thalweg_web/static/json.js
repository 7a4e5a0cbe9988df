// JSON to read, and to point into.

import { h } from "./dom.js";
import { clip } from "./format.js";
import { empty, text } from "./parts.js";

const MOST_CHARACTERS = 200_000;
const CONTEXT_LINES = 14;

export const code = (source) => h("pre", { tabindex: 0 }, clip(source, MOST_CHARACTERS));

// The JSON is only written out once it is opened.
export function folded(summary, value) {
  const unfold = () => details.append(code(JSON.stringify(value, null, 2)));
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", unfold, { once: true });
  return details;
}

export function facetList(facets) {
  const entries = Object.entries(facets);
  return entries.length ? entries.map(([name, facet]) => folded(text(name), facet)) : empty("No facets.");
}

// The lines around each finding. One about a missing member marks the object that lacks it.
export function pointedAt(value, findings) {
  const lines = [...linesOf(value, "", "", "", "")];
  const numbers = new Map(lines.map(({ pointer }, number) => [pointer, number]));
  const messages = new Map();
  for (let { pointer, message } of findings) {
    while (!numbers.has(pointer)) pointer = pointer.slice(0, pointer.lastIndexOf("/"));
    messages.set(numbers.get(pointer), [...(messages.get(numbers.get(pointer)) ?? []), message]);
  }
  const isNear = (number) => [...messages.keys()].some((marked) => Math.abs(marked - number) <= CONTEXT_LINES);
  const shown = lines.map(({ source }, number) => {
    if (messages.has(number))
      return h("mark", clip(source), h("b", `  ← ${messages.get(number).join(" ").replaceAll("`", "")}`));
    return isNear(number) ? `${clip(source)}\n` : isNear(number - 1) && "…\n";
  });
  return h("pre", { tabindex: 0 }, shown);
}

function* linesOf(value, pointer, indent, label, comma) {
  const members = typeof value === "object" && value && !JSON.isRawJSON?.(value) ? Object.entries(value) : [];
  if (!members.length) return yield { pointer, source: indent + label + JSON.stringify(value) + comma };
  const [opening, closing] = Array.isArray(value) ? "[]" : "{}";
  yield { pointer, source: indent + label + opening };
  for (const [index, [name, member]] of members.entries()) {
    const inner = `${pointer}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    const key = Array.isArray(value) ? "" : `${JSON.stringify(name)}: `;
    yield* linesOf(member, inner, `${indent}  `, key, index < members.length - 1 ? "," : "");
  }
  yield { source: indent + closing + comma };
}
