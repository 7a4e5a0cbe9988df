// Lab runs, and the wells of one: where their contents came from, and where they went.

import { address, note } from "./address.js";
import { h, show } from "./dom.js";
import { clockOf, count, textOf } from "./format.js";
import { action, badge, card, empty, heading, later, link, muted, pagedTable, runLink, table, text } from "./parts.js";

const FORMATS = [
  [8, 12],
  [16, 24],
  [32, 48],
];
const MOST_LABWARE = 60;
const MOST_HOPS = 200;
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

const titleOf = (snapshot) => textOf(snapshot?.protocol ?? snapshot?.name ?? "Lab run");

export async function labView(api) {
  const columns = {
    Protocol: ({ runId, snapshot }) => link(address("plate", { run: runId }), text(titleOf(snapshot))),
    Labware: ({ snapshot }) =>
      Object.entries(snapshot?.labware_context ?? {})
        .slice(0, 12)
        .map(([name, about]) => badge("plain", text(about?.barcode ?? name, 40))),
    "~Run": ({ runId }) => runLink(runId),
  };
  const listing = await pagedTable(
    columns,
    (_cursor) => api.get("/v1/lineage/snapshots", { _cursor, _take: 20 }),
    "No run has a snapshot of its labware. Lab runs without one are under Runs.",
  );
  return [heading("Lab runs"), card(null, listing)];
}

export async function plateView(api, { run, well }) {
  const [{ runId, snapshot, labwareContext }, graph] = await Promise.all([
    api.get(`/v1/runs/${encodeURIComponent(run)}/lineage/workspace`),
    api.get("/v1/lineage/graph", { runId: run, limit: 20_000 }),
  ]);
  const localNames = (node) =>
    [node, ...(node.aliases ?? [])].filter(({ namespace }) => namespace === runId).map(({ name }) => name);
  const wells = new Map();
  const story = h("div", empty("Choose a well to see where its contents came from, and where they went."));

  async function choose(name) {
    note({ well: (well = name) });
    const trace = (direction) =>
      api.get("/v1/lineage/graph", { kind: "entity", namespace: runId, name, direction, depth: 200 }).catch((error) => {
        if (error.code !== "node_not_found") throw error;
        return { nodes: [], edges: [] };
      });
    const traces = await Promise.all([trace("upstream"), trace("downstream")]);
    if (name !== well) return;
    const [sources, targets] = traces.map(({ nodes }) => new Set(nodes.flatMap(localNames)));
    for (const [own, element] of wells) {
      element.dataset.role = own === name ? "chosen" : sources.has(own) ? "source" : targets.has(own) ? "target" : "";
      element.setAttribute("aria-pressed", own === name);
    }
    const hops = (trace, none) => [
      table(hopColumns(runId), transfersIn(trace).slice(0, MOST_HOPS), none),
      (trace.truncated || transfersIn(trace).length > MOST_HOPS) && empty("There is more than this."),
    ];
    show(
      story,
      h("h2", { class: "mono" }, text(name)),
      h("h3", "Came from"),
      hops(traces[0], "Nothing was put into it."),
      h("h3", "Went to"),
      hops(traces[1], "Nothing was taken from it."),
    );
  }

  const labware = labwareOf(labwareContext, graph.nodes.flatMap(localNames));
  const drawn = [...labware].slice(0, MOST_LABWARE).map(([name, own]) => labwareCard(name, own, wells, choose));
  const keys = { used: "used", chosen: "chosen", source: "its sources", target: "where it went" };
  const legend = h(
    "p",
    { class: "row legend" },
    Object.entries(keys).map(([role, label]) => h("span", h("i", { class: "well used", "data-role": role }), label)),
  );
  return [
    heading(titleOf(snapshot), {
      above: ["Lab run ", h("span", { class: "mono" }, runId)],
      below: legend,
      beside: action(address("run", { id: runId }), "Events"),
    }),
    labware.size > MOST_LABWARE &&
      h(
        "p",
        { class: "notice warn" },
        `These are the first ${MOST_LABWARE} of ${count(labware.size)} pieces of labware.`,
      ),
    h(
      "div",
      { class: "bench" },
      h("div", { class: "labware" }, drawn.length ? drawn : empty("This run names no labware.")),
      card(null, story, well && later(choose(well))),
    ),
  ];
}

// What the snapshot lists, and what the events name. A position is a row's letters and a column's number.
function labwareOf(context, usedNames) {
  const labware = new Map(
    Object.entries(context).map(([name, about]) => [name, { about: about ?? {}, used: new Map(), others: [] }]),
  );
  for (const id of usedNames) {
    const [, name, position] = id.match(/^([^]*):([^:]*)$/) ?? [id, id, ""];
    if (name === "channel") continue;
    if (!labware.has(name)) labware.set(name, { about: {}, used: new Map(), others: [] });
    const [, first, second, column] = position.match(/^([A-Z])([A-F])?0*([1-9]\d?)$/) ?? [];
    const row = first && (second ? 26 + second.charCodeAt(0) : first.charCodeAt(0)) - 65;
    const own = labware.get(name);
    if (first && (!second || first === "A") && !own.used.has(`${row} ${column - 1}`))
      own.used.set(`${row} ${column - 1}`, id);
    else own.others.push(id);
  }
  return labware;
}

function labwareCard(name, { about, used, others }, wells, choose) {
  const places = [...used.keys()].map((place) => place.split(" ").map(Number));
  const needed = [0, 1].map((axis) => Math.max(0, ...places.map((place) => place[axis] + 1)));
  const stated = [about.rows, about.columns];
  const usual =
    places.length > 1 ? FORMATS.find((format) => format.every((size, axis) => size >= needed[axis])) : undefined;
  const size = stated.every((own) => Number.isInteger(own) && own > 0 && own < 100) ? stated : (usual ?? needed);
  const [rowCount, columnCount] = size.map((own, axis) => Math.max(own, needed[axis]));
  const rowName = (row) => "A".repeat(Math.floor(row / 26)) + String.fromCharCode(65 + (row % 26));
  const wellButton = (id, attributes, label) => {
    wells.set(
      id,
      h("button", { type: "button", title: id, "aria-label": id, onclick: () => choose(id), ...attributes }, label),
    );
    return wells.get(id);
  };

  const buttons = Array.from({ length: rowCount }, (_, row) =>
    Array.from({ length: columnCount }, (_, column) => {
      const id = used.get(`${row} ${column}`);
      const onkeydown = (event) => {
        const next = STEPS[event.key] && buttons[row + STEPS[event.key][0]]?.[column + STEPS[event.key][1]];
        if (!next) return;
        event.preventDefault();
        [event.target.tabIndex, next.tabIndex] = [-1, 0];
        next.focus();
      };
      return wellButton(id ?? `${name}:${rowName(row)}${column + 1}`, {
        class: id ? "well used" : "well",
        tabindex: row + column ? -1 : 0,
        onkeydown,
      });
    }),
  );
  const numbers = Array.from({ length: columnCount }, (_, column) => h("span", String(column + 1)));
  const cells = [h("span"), numbers, buttons.map((row, index) => [h("span", rowName(index)), row])];
  return card(
    [text(name, 60), about.barcode && h("small", { class: "mono" }, text(about.barcode, 60))],
    rowCount > 0 &&
      h(
        "div",
        { class: "scroll" },
        h("div", { class: "wells", role: "group", "aria-label": `Wells of ${name}`, "--columns": columnCount }, cells),
      ),
    others.length > 0 &&
      h(
        "p",
        { class: "row" },
        others.slice(0, 200).map((id) => wellButton(id, {}, text(id, 40))),
      ),
    !rowCount && !others.length && muted("Not used."),
  );
}

// An aspirate and the dispense that follows it are one transfer. Edges come in order of time.
function transfersIn({ nodes, edges }) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const isChannel = (id) => /^channel:[^:]*$/.test(byId.get(id).name) && byId.get(id).namespace !== "barcode";
  const [held, emptied, transfers] = [new Map(), new Set(), []];
  for (const edge of edges) {
    if (isChannel(edge.target)) {
      held.set(edge.target, [...(emptied.delete(edge.target) ? [] : (held.get(edge.target) ?? [])), edge.source]);
    } else {
      const through = isChannel(edge.source) && held.has(edge.source);
      const from = (through ? [...new Set(held.get(edge.source))] : [edge.source]).map((id) => byId.get(id));
      transfers.push({ ...edge, from, to: byId.get(edge.target), through: through && byId.get(edge.source).name });
      emptied.add(edge.source);
    }
  }
  return transfers;
}

function hopColumns(runId) {
  const wellLink = (node, hop) => {
    const local = [node, ...(node.aliases ?? [])].find(({ namespace }) => namespace === hop.runId) ?? node;
    const page = address("plate", { run: hop.runId, well: local.name });
    return h("div", h("a", { href: page, class: "mono" }, text(node.name, 60)));
  };
  return {
    From: (hop) => hop.from.map((node) => wellLink(node, hop)),
    To: (hop) => wellLink(hop.to, hop),
    When: (hop) => [
      h("time", { datetime: hop.timestamp, title: hop.timestamp }, clockOf(hop.timestamp)),
      h(
        "small",
        text(hop.through || hop.operation, 40),
        hop.runId !== runId && [" in ", link(address("plate", { run: hop.runId }), "another run")],
      ),
    ],
  };
}
