// The lineage of a dataset or a job, to explore.

import { graphOf, here, named, note, pageOf } from "./address.js";
import { described } from "./catalog.js";
import { columnsOf } from "./dataset.js";
import { h, show } from "./dom.js";
import { Drawing } from "./drawing.js";
import { dateOf, plural } from "./format.js";
import {
  badge,
  button,
  choice,
  empty,
  filters,
  heading,
  later,
  link,
  nodeLine,
  problem,
  runLink,
  stateBadge,
  text,
} from "./parts.js";

const MOST_NODES = 1000;
const MOST_IN_ALL = 2000;
const DIRECTIONS = [
  ["", "Both ways"],
  ["upstream", "Upstream"],
  ["downstream", "Downstream"],
];
const DEPTHS = [1, 2, 3, 4, 5, 7, 10, 20].map((depth) => [depth, String(depth)]);
const TICKS = 500;

const keyOf = (node) => JSON.stringify([node.kind, node.namespace, node.name, node.connectorId]);
const nodeIn = (key) => {
  const [kind, namespace, name, connectorId] = JSON.parse(key);
  return { kind, namespace, name, connectorId };
};

// In the URL, `expand` has the keys of expanded nodes, a line each, and `of` that of the column's dataset.
export async function graphView(api, { kind = "dataset", namespace, name, connector_id }) {
  const start = { kind, namespace, name, connectorId: connector_id };
  const drawing = new Drawing({ onchoose: choose, onexpand: expand });
  const [panel, remarks, controls] = [
    h("section", { class: "panel card", hidden: true }),
    h("p", { class: "row remarks" }),
    filters(),
  ];
  let graph, earliest;
  let loads = 0;

  async function load(anchor) {
    const own = ++loads;
    const [found, columns] = await Promise.all([lineage(api, start, here(), false), columnLineage(api, start, here())]);
    const numbers = new Map(found.nodes.map((node, index) => [node.id, index]));
    const layout = await api.post("/ui/layout", {
      count: numbers.size,
      edges: found.edges.map(({ source, target }) => [numbers.get(source), numbers.get(target)]),
    });
    if (own !== loads) return;
    drawing.draw((graph = found), layout, anchor);
    markColumns(drawing, graph, columns);
    earliest = graph.edges.reduce(
      (least, edge) => Math.min(least, Date.parse(edge.firstSeenAt) || least),
      earliest ?? Date.now() - 3_600_000,
    );
    showControls();
    show(
      remarks,
      remarksOn(graph, columns, () => change({ column: null, of: null }, drawing.chosen ?? graph.nodes[0].id)),
    );
    choose(graph.nodes.find((node) => node.id === here().chosen));
    requestAnimationFrame(() => setTimeout(addStates, 0, own));
  }

  // On a long history the states cost more than the graph, so it is drawn without them first.
  async function addStates(own) {
    const { nodes } = await lineage(api, start, here(), true);
    if (own !== loads) return;
    const runs = new Map(nodes.map((node) => [node.id, node.latestRun]));
    for (const node of graph.nodes) node.latestRun = runs.get(node.id);
    drawing.showStates();
    const chosen = graph.nodes.find((node) => node.id === drawing.chosen);
    if (chosen?.latestRun) choose(chosen);
  }

  async function change(changes, anchor) {
    note(changes, { replace: false });
    drawing.element.setAttribute("aria-busy", "true");
    await load(anchor).catch((error) => show(remarks, problem(error)));
    drawing.element.removeAttribute("aria-busy");
    if (!anchor) drawing.fit({ legibly: true });
  }

  function expand(node) {
    const expanded = new Set(here().expand?.split("\n")).add(keyOf(node));
    return change({ expand: [...expanded].join("\n") }, node.id);
  }

  function choose(node) {
    note({ chosen: node?.id });
    const trace = (column) => change({ column, of: keyOf(node) }, node.id);
    const focused = document.activeElement.id;
    show(panel, node && about(api, node, { expand, trace, focused, close: () => choose() })).hidden = !node;
    drawing.choose(node?.id);
  }

  function showControls() {
    const { direction, depth = 3, at } = here();
    const focused = document.activeElement.id;
    show(
      controls,
      choice("Direction", "direction", direction, DIRECTIONS, change),
      choice("Depth", "depth", depth, DEPTHS, change),
      timeControls(at, earliest, (moment) => change({ at: moment }, graph.nodes[0].id)),
    );
    controls.querySelector(`#${CSS.escape(focused || "none")}`)?.focus();
  }

  await load();
  new ResizeObserver(
    (_, observer) => drawing.element.clientWidth && (drawing.fit({ legibly: true }), observer.disconnect()),
  ).observe(drawing.element);
  const zoom = h(
    "div",
    { class: "zoom" },
    button("+", () => drawing.viewport.zoomBy(1.25), { "aria-label": "Zoom in" }),
    button("−", () => drawing.viewport.zoomBy(0.8), { "aria-label": "Zoom out" }),
    button("Fit", () => drawing.fit()),
  );
  const [first] = graph.nodes;
  return [
    heading(first.name, {
      above: ["Lineage of a ", link(pageOf(first), first.kind), " in ", text(first.namespace, 80)],
      beside: controls,
    }),
    h("div", { class: "stage" }, h("div", { class: "board" }, drawing.element, remarks, zoom), panel),
  ];
}

async function lineage(api, start, { direction, depth, at, expand }, runs) {
  const ask = (node, more) =>
    api.get("/v1/lineage/graph", { kind: node.kind, ...named(node), at, runs, limit: MOST_NODES, ...more });
  const expansions = (expand?.split("\n") ?? []).map((key) => ask(nodeIn(key), { depth: 1 }));
  const parts = await Promise.all([ask(start, { direction, depth }), ...expansions]);
  const all = [...new Map(parts.flatMap((part) => part.nodes).map((node) => [node.id, node])).values()];
  const nodes = all.slice(0, MOST_IN_ALL);
  const ids = new Set(nodes.map(({ id }) => id));
  const edges = new Map(parts.flatMap((part) => part.edges).map((edge) => [edge.source + edge.target, edge]));
  return {
    nodes,
    edges: [...edges.values()].filter(({ source, target }) => ids.has(source) && ids.has(target)),
    truncated: all.length > nodes.length || parts.some((part) => part.truncated),
  };
}

function columnLineage(api, start, { column, of, at }) {
  return (
    column && api.get("/v1/lineage/graph", { kind: "column", ...named(of ? nodeIn(of) : start), column, at, depth: 20 })
  );
}

// A column's edge passes through the job that made it.
function markColumns(drawing, graph, columns) {
  if (!columns) return drawing.mark();
  const ids = new Map(graph.nodes.map((node) => [keyOf(node), node.id]));
  const datasets = new Map(columns.nodes.map((node) => [node.id, ids.get(keyOf({ ...node, kind: "dataset" }))]));
  const byDataset = Map.groupBy(columns.nodes, (node) => datasets.get(node.id));
  const labels = new Map([...byDataset].map(([id, nodes]) => [id, nodes.map(({ column }) => column).join(", ")]));
  const passed = new Set();
  for (const edge of columns.edges) {
    const [source, target, job] = [
      datasets.get(edge.source),
      datasets.get(edge.target),
      edge.job && ids.get(keyOf({ ...edge.job, kind: "job" })),
    ];
    if (job) labels.set(job, null);
    for (const step of job ? [source + job, job + target] : [source + target]) passed.add(step);
  }
  columns.goesFurther = byDataset.has(undefined);
  drawing.mark(labels, (edge) => passed.has(edge.source + edge.target));
}

function remarksOn(graph, columns, clear) {
  const silent = columns?.unknown?.length;
  return [
    badge("plain", plural(graph.nodes.length, "node")),
    graph.truncated && badge("warn", "Cut short: lower the depth, or choose a direction"),
    columns &&
      button(["Column ", h("code", text(columns.nodes[0].column, 40)), " ✕"], clear, { title: "Stop highlighting it" }),
    columns?.goesFurther && badge("plain", "Its path goes on beyond this graph"),
    silent > 0 && badge("warn", `${plural(silent, "job")} on its way without column lineage`),
  ];
}

function timeControls(at, earliest, onchange) {
  const [now, moment] = [Date.now(), at && Date.parse(at)];
  const momentAt = (tick) =>
    tick < TICKS ? new Date(earliest + (tick / TICKS) * (now - earliest)).toISOString() : null;
  const caption = (own) => (own ? `As of ${dateOf(own)}` : "All time");
  const label = h("span", caption(at));
  const slider = h("input", {
    id: "moment",
    type: "range",
    min: 0,
    max: TICKS,
    value: moment ? Math.min(Math.round((TICKS * (moment - earliest)) / (now - earliest)), TICKS - 1) : TICKS,
    "aria-label": "Go back in time",
    "aria-valuetext": caption(at),
    oninput: () => show(label, caption(momentAt(Number(slider.value)))),
    onchange: () => onchange(momentAt(Number(slider.value))),
  });
  return h("label", { class: "moment" }, label, slider);
}

function about(api, node, { expand, trace, close, focused }) {
  const { latestRun } = node;
  const columns = async () => {
    const { column, of } = here();
    const buttons = columnsOf((await described(api, "dataset", named(node))).schema)
      .slice(0, 500)
      .map(({ name, type }, index) => {
        const current = name === column && (of ? of === keyOf(node) : node.name === here().name);
        return button([text(name, 60), h("small", text(type ?? "", 24))], () => trace(name), {
          id: `column-${index}`,
          "aria-pressed": String(current),
        });
      });
    setTimeout(() => buttons.find(({ id }) => id === focused)?.focus());
    return buttons.length ? h("div", { class: "columns" }, buttons) : empty("No schema has been reported.");
  };
  return [
    h(
      "header",
      h("div", h("p", { class: "above" }, node.kind === "job" ? "Job" : "Dataset"), nodeLine(node)),
      button("✕", close, { "aria-label": "Close" }),
    ),
    latestRun && h("p", { class: "row" }, stateBadge(latestRun.state), runLink(latestRun.runId)),
    h(
      "p",
      { class: "row" },
      button("Expand", () => expand(node)),
      h("a", { class: "button", href: graphOf(node, { at: here().at }) }, "Start here"),
    ),
    node.kind === "dataset" && [h("h3", "Highlight a column's path"), later(columns())],
  ];
}
