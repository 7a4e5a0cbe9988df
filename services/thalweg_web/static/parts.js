// The pieces that views share.

import { address, changed, go, pageOf } from "./address.js";
import { h, show } from "./dom.js";
import { clip, count, dateOf, textOf } from "./format.js";

export const STATES = {
  COMPLETE: ["good", "Complete"],
  RUNNING: ["busy", "Running"],
  FAIL: ["bad", "Failed"],
  ABORT: ["warn", "Aborted"],
  projected: ["good", "Projected"],
  accepted: ["busy", "Waiting"],
  partial: ["warn", "Partly rejected"],
  rejected: ["bad", "Rejected"],
};

export const badge = (tone, label) => h("span", { class: `badge ${tone}` }, label);
export const stateBadge = (state) => badge(...STATES[state]);
export const muted = (...children) => h("span", { class: "muted" }, children);
export const text = (value, most) => h("bdi", clip(textOf(value), most));
export const time = (value) => (value ? h("time", { datetime: value, title: value }, dateOf(value)) : muted("–"));
export const link = (href, ...children) => h("a", { href }, children);
export const action = (href, label) => h("a", { href, class: "button primary" }, label);
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);
export const empty = (...children) => h("p", { class: "empty" }, children);
export const runLink = (id) => h("a", { href: address("run", { id }), class: "mono", title: id }, `…${id.slice(-8)}`);
export const dotted = (name) =>
  h(
    "bdi",
    clip(name)
      .split(/(?<=[./])/)
      .map((part) => [part, h("wbr")]),
  );
export const nodeLink = (node) => link(pageOf(node), dotted(node.name));
export const nodeLine = (node) => [nodeLink(node), h("small", text(node.namespace, 120))];
export const grid = (...cards) => h("div", { class: "grid" }, cards);
export const problem = (error) => h("p", { class: "notice bad", role: "alert" }, message(error.message));

// The API's messages put names between backticks.
export const message = (words) =>
  h(
    "bdi",
    clip(words, 600)
      .split("`")
      .map((part, index) => (index % 2 ? h("code", part) : part)),
  );

export function heading(title, { above, beside, below } = {}) {
  document.title = `${clip(title, 80)} · Thalweg`;
  const words = h("div", above && h("p", { class: "above" }, above), h("h1", { tabindex: -1 }, text(title)), below);
  return h("header", { class: "heading" }, words, beside && h("div", { class: "row" }, beside));
}

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", title), children);

export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => (Array.isArray(value) ? value.length : value));
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export const nodeList = (nodes, none) =>
  nodes.length
    ? h(
        "ul",
        { class: "list" },
        nodes.map((node) => h("li", nodeLine(node))),
      )
    : empty(none);

// `columns` has a function for each title. A title that starts with ~ is left out on a phone.
export function table(columns, items, none) {
  if (!items.length && none) return empty(none);
  const head = Object.keys(columns).map((title) =>
    h("th", { scope: "col", class: cellClass(title) }, title.replace("~", "")),
  );
  return h("div", { class: "scroll" }, h("table", h("thead", h("tr", head)), h("tbody", rows(columns, items))));
}

const cellClass = (title) => (title.startsWith("~") ? "wide" : null);

export const rows = (columns, items) =>
  items.map((item) =>
    h(
      "tr",
      Object.entries(columns).map(([title, cell]) => h("td", { class: cellClass(title) }, [cell(item)])),
    ),
  );

// `fetchPage` takes a cursor.
export async function pagedTable(columns, fetchPage, none) {
  let page = await fetchPage();
  let shown = 0;
  if (!page.data.length) return empty(none);
  const listing = table(columns, []);
  const tally = muted();
  const more = button("Show more", async () => {
    const cursor = page.pagination.nextCursor;
    const next = await fetchPage(cursor);
    if (cursor === page.pagination.nextCursor) add((page = next));
  });
  function add({ data, pagination }) {
    listing.querySelector("tbody").append(...rows(columns, data));
    show(tally, `${count((shown += data.length))} of ${count(pagination.totalCount)}`);
    more.hidden = !pagination.hasMore;
  }
  add(page);
  return [listing, h("footer", { class: "row" }, tally, more)];
}

// The rest of a view does not wait for this part.
export function later(promise) {
  const place = h("div", { "aria-busy": "true" });
  promise
    .catch((error) => error.name !== "AbortError" && problem(error))
    .then((content) => show(place, content).removeAttribute("aria-busy"));
  return place;
}

const navigate = (changes) => go(changed(changes));

// `options` is pairs of a value and a label.
export function choice(label, name, value, options, onchange = navigate) {
  const items = options.map(([own, title]) =>
    h("option", { value: own, selected: String(own) === String(value ?? "") }, clip(title, 60)),
  );
  const select = h("select", { id: name, onchange: () => onchange({ [name]: select.value }) }, items);
  return h("label", h("span", label), select);
}

export function field(label, name, value, attributes = {}, onchange = navigate) {
  const input = h("input", {
    id: name,
    value,
    onchange: () => onchange({ [name]: input.value.trim() }),
    ...attributes,
  });
  return h("label", h("span", label), input);
}

export const filters = (...children) => h("div", { class: "filters" }, children);
export const stateOptions = (...states) => [["", "Any"], ...states.map((state) => [state, STATES[state][1]])];
