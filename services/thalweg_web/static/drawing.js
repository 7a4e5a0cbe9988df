// A graph on screen. Edges share a few paths, so thousands of them cost little.

import { h, show, svg } from "./dom.js";
import { clip, clipStart } from "./format.js";
import { STATES } from "./parts.js";
import { Viewport } from "./viewport.js";

const BOX = [144, 62];
const PITCH = [180, 86];
const MOST_LETTERS = 18;
const LARGE = 400; // edges, beyond which columns get more room, and arrowheads go
const CROWD = 60; // edges from one column, beyond which they are faint

export class Drawing {
  #places = new Map();
  #boxes = new Map();
  #graph = { nodes: [], edges: [] };
  #focused;

  // `onchoose` gets a node or nothing, and `onexpand` a node.
  constructor({ onchoose, onexpand }) {
    const paths = ["lines", "lines crowded", "marked", "near"].map((name) => svg("path", { class: name }));
    [this.lines, this.crowded, this.marked, this.near] = paths;
    this.nodes = svg("g");
    this.world = svg("svg", paths, this.nodes);
    this.element = h(
      "div",
      {
        class: "canvas",
        role: "application",
        "aria-label": "Lineage graph. The arrow keys move between nodes, and Enter chooses one.",
      },
      this.world,
    );
    this.viewport = new Viewport(this.element, this.world);

    const nodeOf = (event) => event.target.closest(".node")?.node;
    const on = (name, listener) => this.element.addEventListener(name, listener);
    on("click", (event) => this.viewport.wasDragged || onchoose(nodeOf(event)));
    on("dblclick", (event) => nodeOf(event) && onexpand(nodeOf(event)));
    on("pointerover", (event) => event.buttons || this.#light(nodeOf(event)?.id ?? this.chosen));
    on("focusin", (event) => this.#noteFocus(nodeOf(event)?.id, event.target.matches(":focus-visible")));
    on("keydown", (event) => {
      const node = nodeOf(event);
      const actions = {
        Enter: () => onchoose(node),
        Escape: () => onchoose(),
        e: () => onexpand(node),
        "+": () => this.viewport.zoomBy(1.25),
        "=": () => this.viewport.zoomBy(1.25),
        "-": () => this.viewport.zoomBy(0.8),
        0: () => this.fit(),
      };
      const act = event.key.startsWith("Arrow") ? () => this.#move(node.id, event.key) : actions[event.key];
      if (!act || !node || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      act();
    });
  }

  // The node `anchor` stays where it is on screen, if it was there before.
  draw(graph, layout, anchor) {
    const isLarge = graph.edges.length > LARGE;
    const centre = ([column, row]) => [
      column * PITCH[0] * (isLarge ? 1.3 : 1) + BOX[0] / 2,
      row * PITCH[1] + BOX[1] / 2,
    ];
    const [before, hadFocus] = [this.#places.get(anchor), this.element.contains(document.activeElement)];
    this.#graph = graph;
    this.#places = new Map(graph.nodes.map((node, index) => [node.id, centre(layout.nodes[index])]));
    this.#boxes = new Map(
      graph.nodes.map((node, index) => [node.id, box(node, this.#places.get(node.id), index === 0)]),
    );
    graph.edges.forEach((edge, index) => {
      const points = [this.#places.get(edge.source), ...layout.bends[index].map(centre), this.#places.get(edge.target)];
      edge.path = path(points, !isLarge);
    });
    this.size = [0, 1].map(
      (axis) => Math.max(...[...this.#places.values()].map((place) => place[axis])) + BOX[axis] / 2,
    );
    const gaps = [...Map.groupBy(graph.edges, (edge) => this.#places.get(edge.source)[0]).values()];
    trace(this.lines, gaps.filter((edges) => edges.length <= CROWD).flat());
    trace(this.crowded, gaps.filter((edges) => edges.length > CROWD).flat());
    show(this.nodes, [...this.#boxes.values()]);
    const focused = this.#boxes.has(this.#focused) ? this.#focused : graph.nodes[0].id;
    this.#noteFocus(focused, false);
    if (hadFocus) this.#boxes.get(focused).focus({ preventScroll: true });
    const after = this.#places.get(anchor);
    if (before && after) this.viewport.panBy(...after.map((own, axis) => (before[axis] - own) * this.viewport.zoom));
  }

  showStates() {
    for (const element of this.#boxes.values()) {
      if (element.node.kind !== "job") continue;
      const [tone, state] = STATES[element.node.latestRun?.state] ?? ["plain", "No run"];
      element.classList.add(tone);
      element.lastChild.replaceChildren(state);
      element.setAttribute("aria-label", `${element.getAttribute("aria-label")}, ${state}`);
    }
  }

  fit({ legibly = false } = {}) {
    this.viewport.fit(this.size, legibly && this.#places.get(this.#graph.nodes[0].id));
  }

  choose(id) {
    this.#boxes.get(this.chosen)?.classList.remove("chosen");
    this.#boxes.get((this.chosen = id))?.classList.add("chosen");
    this.#light(id);
    if (this.#places.has(id) && this.element.isConnected) this.viewport.reveal(this.#places.get(id), BOX);
  }

  // `labels` has a caption, or null for none, for each node on a path. Without it nothing is marked.
  mark(labels, isOnPath) {
    this.element.classList.toggle("tracing", Boolean(labels));
    trace(this.marked, labels ? this.#graph.edges.filter(isOnPath) : []);
    for (const [id, label] of labels ?? []) {
      this.#boxes.get(id)?.classList.add("on-path");
      if (label) this.#boxes.get(id)?.querySelector(".below").replaceChildren(clip(label, MOST_LETTERS));
    }
  }

  #light(id) {
    const touching = this.#graph.edges.filter((edge) => edge.source === id || edge.target === id);
    trace(this.near, touching);
  }

  #noteFocus(id, byKeyboard) {
    if (!id) return;
    this.#boxes.get(this.#focused)?.setAttribute("tabindex", -1);
    this.#boxes.get((this.#focused = id)).setAttribute("tabindex", 0);
    if (!byKeyboard) return;
    this.#light(id);
    this.viewport.reveal(this.#places.get(id), BOX);
  }

  // Left and right follow an edge. Up and down stay in the column.
  #move(id, key) {
    const [x, y] = this.#places.get(id);
    const along = (near, far) => this.#graph.edges.filter((edge) => edge[near] === id).map((edge) => edge[far]);
    const beside = (sign) =>
      [...this.#places].filter(([, place]) => place[0] === x && sign * (place[1] - y) > 0).map(([other]) => other);
    const options = {
      ArrowLeft: () => along("target", "source"),
      ArrowRight: () => along("source", "target"),
      ArrowUp: () => beside(-1),
      ArrowDown: () => beside(1),
    }[key]();
    const distance = (other) => Math.hypot(this.#places.get(other)[0] - x, this.#places.get(other)[1] - y);
    this.#boxes.get(options.sort((a, b) => distance(a) - distance(b))[0])?.focus({ preventScroll: true });
  }
}

const trace = (element, edges) => element.setAttribute("d", edges.map((edge) => edge.path).join(""));

function box(node, [x, y], isStart) {
  const [left, top] = [x - BOX[0] / 2, y - BOX[1] / 2];
  const title = clip(`${node.kind} ${node.name} in ${node.namespace}`);
  const [qualifier, own] = partsOf(node.name);
  const element = svg(
    "g",
    {
      class: `node ${node.kind} ${isStart ? "start" : ""}`,
      tabindex: -1,
      role: "button",
      "aria-label": title,
    },
    svg("title", title),
    svg("rect", { x: left, y: top, width: BOX[0], height: BOX[1], rx: node.kind === "job" ? 22 : 6 }),
    svg("text", { x, y: y - 14, class: "qualifier" }, clipStart(qualifier, MOST_LETTERS + 4)),
    svg("text", { x, y: y + (qualifier ? 3 : -2) }, clipStart(own, MOST_LETTERS)),
    svg(
      "text",
      { x, y: y + (qualifier ? 20 : 16), class: "below" },
      node.kind === "job" ? "…" : clip(node.namespace, MOST_LETTERS + 4),
    ),
  );
  return Object.assign(element, { node });
}

// The last part of a name says the most, unless it is as short as a file's extension.
function partsOf(name) {
  const cut = Math.max(...[".", "/"].map((mark) => name.lastIndexOf(mark, name.length - 6)));
  return cut > 0 ? [name.slice(0, cut), name.slice(cut + 1)] : ["", name];
}

// An edge that closes a cycle runs from right to left, a little below the others.
function path(points, withArrow) {
  const way = points.at(-1)[0] > points[0][0] ? 1 : -1;
  const [half, drop] = [(way * BOX[0]) / 2, way > 0 ? 0 : 12];
  let [x, y] = [points[0][0] + half, points[0][1] + drop];
  let text = `M${x} ${y}`;
  for (const [index, point] of points.entries()) {
    if (!index) continue;
    const [toX, toY] = [point[0] - half, Math.round(point[1]) + drop];
    text += `C${(x + toX) / 2} ${y} ${(x + toX) / 2} ${toY} ${toX} ${toY}`;
    [x, y] = [point[0] + half, toY];
    if (index < points.length - 1) text += `H${x}`;
  }
  return withArrow || way < 0 ? `${text}m${-6 * way} -4l${6 * way} 4l${-6 * way} 4` : text;
}
