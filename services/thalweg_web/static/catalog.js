// Lists of datasets and jobs, and the search.

import { address, graphOf } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, card, choice, empty, filters, heading, link, nodeLink, pagedTable, text } from "./parts.js";

const COLUMNS = {
  Name: (node) => [
    nodeLink(node),
    (node.aliases ?? []).slice(0, 3).map((alias) => h("small", "also ", text(alias.name))),
  ],
  "~Namespace": (node) => text(node.namespace),
  "": (node) => link(graphOf(node), "Lineage"),
};

export const catalogView =
  (kind) =>
  async (api, { namespace }) => {
    const fetchPage = (_cursor) => api.get(`/v1/${kind}s`, { namespace, _cursor });
    const [listing, namespaces] = await Promise.all([
      pagedTable(COLUMNS, fetchPage, `No ${kind}s yet.`),
      api.get("/v1/namespaces", { _take: 1000 }),
    ]);
    const options = namespaces.data
      .filter((own) => own[`${kind}Count`])
      .map((own) => [own.name, `${own.name} (${count(own[`${kind}Count`])})`]);
    const filter = choice("Namespace", "namespace", namespace, [["", "All"], ...options]);
    return [heading(kind === "job" ? "Jobs" : "Datasets", { beside: filters(filter) }), card(null, listing)];
  };

export async function searchView(api, { q = "", kind }) {
  const filter = choice("Kind", "kind", kind, [
    ["", "All"],
    ["dataset", "Datasets"],
    ["job", "Jobs"],
  ]);
  const top = heading("Search", { beside: filters(filter) });
  const wanted = q.trim();
  if (!wanted) return [top, empty("Type a part of a name, or the id of a run.")];
  const columns = { Kind: (node) => badge("plain", node.kind), ...COLUMNS };
  const found = await pagedTable(
    columns,
    (_cursor) => api.get("/v1/search", { q: wanted, kind, _cursor, _take: 50 }),
    "No name has that in it.",
  );
  const isRun = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(wanted);
  return [
    top,
    isRun && h("p", { class: "notice busy" }, link(address("run", { id: wanted }), "Open the run with this id")),
    card(null, found),
  ];
}

// One dataset or job in full, or an error that says that there is none.
export async function described(api, kind, { namespace, name, connector_id }) {
  const { data } = await api.exactly(`/v1/${kind}s`, { namespace, name, connector_id });
  if (name && data.length) return data[0];
  throw Object.assign(new Error(`This workspace has no such ${kind}.`), { status: 404 });
}

export const ownersOf = (node) => node.owners.map((owner) => badge("plain", text(owner.name)));
export const tagsOf = (node) =>
  node.tags.map((tag) => badge("plain", text(`${tag.key}: ${tag.value}${tag.field ? ` (${tag.field})` : ""}`)));
