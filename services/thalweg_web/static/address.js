// Every view has a URL: its name, and all that it shows as parameters. `w` is the workspace.

export const here = () => Object.fromEntries(new URLSearchParams(location.search));
export const viewName = () => location.pathname.split("/").pop();

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const address = (view, parameters = {}) => `./${view}${query({ w: here().w, ...parameters })}`;
export const changed = (changes) => address(viewName(), { ...here(), ...changes });

export function go(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

// For a view that has already shown the change.
export const note = (changes, { replace = true } = {}) =>
  history[replace ? "replaceState" : "pushState"](null, "", changed(changes));

export const named = (node) => ({ namespace: node.namespace, name: node.name, connector_id: node.connectorId });
export const pageOf = (node) => address(node.kind ?? "job", named(node));
export const graphOf = (node, more = {}) => address("graph", { kind: node.kind ?? "job", ...named(node), ...more });
