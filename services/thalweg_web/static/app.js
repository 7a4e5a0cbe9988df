// The frame around the views, and the way from a URL to one of them.

import { address, go, here, note, viewName } from "./address.js";
import { apiUntil } from "./api.js";
import { catalogView, searchView } from "./catalog.js";
import { datasetView } from "./dataset.js";
import { deliveriesView, deliveryView } from "./deliveries.js";
import { h, show } from "./dom.js";
import { graphView } from "./graph.js";
import { jobView } from "./job.js";
import { liveView } from "./live.js";
import { overview } from "./overview.js";
import { button, choice, empty, heading, problem, text } from "./parts.js";
import { labView, plateView } from "./plate.js";
import { runsView, runView } from "./runs.js";
import { currentSession, logo, signOut } from "./session.js";

const SECTIONS = {
  Overview: { "": overview },
  Datasets: { datasets: catalogView("dataset"), dataset: datasetView },
  Jobs: { jobs: catalogView("job"), job: jobView },
  Runs: { runs: runsView, run: runView },
  Lab: { lab: labView, plate: plateView },
  Live: { live: liveView },
  Deliveries: { deliveries: deliveriesView, delivery: deliveryView },
};
const VIEWS = new Map(
  Object.entries(Object.assign({ search: searchView, graph: graphView }, ...Object.values(SECTIONS))),
);
const THEMES = [
  ["", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
];

const main = h("main", { tabindex: -1 });
const sections = h("nav", { "aria-label": "Sections" });
const settings = h("div", { class: "settings" });
const search = h("input", {
  type: "search",
  placeholder: "Search",
  "aria-label": "Search datasets and jobs",
  "aria-keyshortcuts": "/",
});
let session, leaving, typing;

function useTheme({ theme }) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

function showFrame() {
  const skip = button("Skip to the content", () => main.focus(), { class: "skip" });
  const side = h("aside", h("div", { class: "brand" }, logo(), "Thalweg"), h("search", search), sections, settings);
  show(document.body, skip, side, main);
}

function showNavigation() {
  const links = Object.entries(SECTIONS).map(([title, views]) =>
    h("a", { href: address(Object.keys(views)[0]), "aria-current": Object.hasOwn(views, viewName()) && "page" }, title),
  );
  show(sections, links);
  show(
    settings,
    choice(
      "Workspace",
      "w",
      here().w,
      session.workspaces.map(({ name }) => [name, name]),
      ({ w }) => go(address("", { w })),
    ),
    choice("Theme", "theme", localStorage.getItem("theme"), THEMES, useTheme),
    h("p", { class: "user" }, text(session.user, 40), button("Sign out", signOut)),
  );
  if (document.activeElement !== search) search.value = viewName() === "search" ? (here().q ?? "") : "";
}

async function render() {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const names = session.workspaces.map(({ name }) => name);
  if (!here().w)
    note({ w: [localStorage.getItem("workspace"), "default", ...names].find((name) => names.includes(name)) });
  localStorage.setItem("workspace", here().w ?? "");
  const focused = document.activeElement.id;
  showNavigation();
  main.setAttribute("aria-busy", "true");

  let content;
  try {
    const view = names.length ? (VIEWS.get(viewName()) ?? unknownView) : withoutWorkspace;
    const role = session.workspaces.find(({ name }) => name === here().w)?.role;
    content = await view(apiUntil(signal), here(), { role, scopes: session.scopes });
  } catch (error) {
    if (error.status === 401) return start();
    content = [
      heading(error.status === 404 ? "Not found" : "This cannot be shown"),
      problem(error),
      button("Try again", render),
    ];
  }
  if (signal.aborted) return;
  main.className = viewName();
  show(main, content).removeAttribute("aria-busy");
  scrollTo(0, 0);
  if (document.activeElement !== search)
    (document.getElementById(focused) ?? main.querySelector("h1")).focus({ preventScroll: true });
}

const unknownView = () => [heading("Not found"), empty("There is no such page.")];
const withoutWorkspace = () => [
  heading("No workspace"),
  empty("You have no role in any workspace yet. The operator gives one with thalweg member set."),
];

async function start() {
  session = undefined;
  session = await currentSession();
  showFrame();
  await render();
}

addEventListener("popstate", () => (location.hash ? start() : session && render()));
addEventListener("click", (event) => {
  const target = event.target.closest("a[href]");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(target.href);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
});
addEventListener("unhandledrejection", ({ reason }) => {
  if (reason.status === 401) start();
  else if (reason.name !== "AbortError") main.prepend(problem(reason));
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => go(address("search", { q: search.value }), { replace: viewName() === "search" }), 100);
});
search.addEventListener(
  "keydown",
  ({ key }) => ["Enter", "ArrowDown"].includes(key) && setTimeout(() => main.querySelector("td a")?.focus()),
);

useTheme({ theme: localStorage.getItem("theme") ?? "" });
start();
