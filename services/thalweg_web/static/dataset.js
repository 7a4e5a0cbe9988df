// One dataset.

import { graphOf, named } from "./address.js";
import { described, ownersOf, tagsOf } from "./catalog.js";
import { h } from "./dom.js";
import { plural } from "./format.js";
import { facetList } from "./json.js";
import {
  action,
  badge,
  card,
  empty,
  facts,
  grid,
  heading,
  later,
  muted,
  nodeLink,
  nodeList,
  runLink,
  table,
  text,
  time,
} from "./parts.js";

const MOST_COLUMNS = 2000;

export async function datasetView(api, parameters) {
  const dataset = await described(api, "dataset", parameters);
  const { lastWrite, renamedTo } = dataset;
  const jobs = async (direction) => {
    const { nodes } = await api.get("/v1/lineage/graph", {
      kind: "dataset",
      ...named(dataset),
      direction,
      depth: 1,
      limit: 500,
    });
    return nodeList(
      nodes.filter((node) => node.kind === "job"),
      "No job has.",
    );
  };
  return [
    heading(dataset.name, {
      above: ["Dataset in ", text(dataset.namespace)],
      below: dataset.description && h("p", text(dataset.description, 2000)),
      beside: action(graphOf(dataset), "Lineage"),
    }),
    dataset.dropped &&
      h(
        "p",
        { class: "notice warn" },
        renamedTo ? ["Renamed to ", nodeLink({ ...renamedTo, kind: "dataset" })] : "This dataset has been dropped.",
      ),
    card(
      null,
      facts({
        "Last write": lastWrite
          ? [time(lastWrite.at), h("small", "by ", nodeLink(lastWrite.job), " in run ", runLink(lastWrite.runId))]
          : muted("none reported"),
        Quality: qualitySummary(dataset.qualityResults),
        Owners: ownersOf(dataset),
        Tags: tagsOf(dataset),
        "Also known as": dataset.aliases.map((alias) => h("div", text(alias.name), h("small", text(alias.namespace)))),
      }),
    ),
    grid(
      h("div", card("Schema", schemaTable(dataset)), card("Quality checks", qualityTable(dataset.qualityResults))),
      h(
        "div",
        card("Schema changes", schemaChanges(dataset.schemaHistory)),
        card("Written by", later(jobs("upstream"))),
        card("Read by", later(jobs("downstream"))),
      ),
    ),
    card("Facets", facetList(dataset.facets)),
  ];
}

// A nested column is `outer.inner`.
export const columnsOf = (fields, prefix = "") =>
  (fields ?? []).flatMap((field) => [
    { ...field, name: prefix + field.name },
    ...columnsOf(field.fields, `${prefix}${field.name}.`),
  ]);

function schemaTable(dataset) {
  const all = columnsOf(dataset.schema);
  const columns = {
    Column: ({ name }) =>
      h("a", { href: graphOf(dataset, { column: name }), class: "mono", title: "Its lineage" }, text(name)),
    Type: ({ type }) => muted(text(type ?? "")),
    ...(all.some(({ description }) => description) && { "~Description": ({ description }) => text(description ?? "") }),
  };
  return [
    table(columns, all.slice(0, MOST_COLUMNS), "No schema has been reported."),
    all.length > MOST_COLUMNS && empty(`And ${plural(all.length - MOST_COLUMNS, "more column")}.`),
  ];
}

function schemaChanges(history) {
  if (!history.length) return empty("No schema has been reported.");
  const types = history.map(({ fields }) => new Map(columnsOf(fields).map(({ name, type }) => [name, type ?? ""])));
  const versions = history.map((version, index) => {
    const changes =
      index + 1 < history.length
        ? differences(types[index + 1], types[index])
        : [muted(plural(types[index].size, "column"))];
    const seen = h("small", "seen from ", time(version.firstSeenAt), " to ", time(version.lastSeenAt));
    return h("li", changes.length ? changes.slice(0, 50) : muted("The order or the descriptions changed"), seen);
  });
  return h("ol", { class: "list" }, versions);
}

function differences(before, after) {
  const added = [...after]
    .filter(([name]) => !before.has(name))
    .map(([name, type]) => badge("good", text(`+ ${name} ${type}`)));
  const removed = [...before].filter(([name]) => !after.has(name)).map(([name]) => badge("bad", text(`− ${name}`)));
  const retyped = [...after].filter(([name, type]) => before.has(name) && before.get(name) !== type);
  return [
    ...added,
    ...removed,
    ...retyped.map(([name, type]) => badge("warn", text(`${name}: ${before.get(name)} → ${type}`))),
  ];
}

function qualitySummary(results) {
  const failed = results.filter(({ success }) => !success).length;
  return (
    results.length > 0 &&
    (failed
      ? badge("bad", `${failed} of ${plural(results.length, "check")} failed`)
      : badge("good", `${plural(results.length, "check")} passed`))
  );
}

function qualityTable(results) {
  const columns = {
    Result: ({ success }) => (success ? badge("good", "Passed") : badge("bad", "Failed")),
    Check: (result) => [
      text(result.name ?? result.assertion),
      result.actual && h("small", text(`${result.actual}, expected ${result.expected ?? "otherwise"}`)),
    ],
    Column: ({ column }) => h("span", { class: "mono" }, text(column ?? "")),
    "~Checked": (result) => [time(result.checkedAt), result.runId && h("small", runLink(result.runId))],
  };
  return table(columns, results, "No results have been reported.");
}
