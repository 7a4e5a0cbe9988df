// One job.

import { graphOf } from "./address.js";
import { described, ownersOf, tagsOf } from "./catalog.js";
import { h } from "./dom.js";
import { code, facetList } from "./json.js";
import {
  action,
  card,
  facts,
  grid,
  heading,
  later,
  muted,
  nodeList,
  pagedTable,
  stateBadge,
  text,
  time,
} from "./parts.js";
import { RUN_COLUMNS } from "./runs.js";

export async function jobView(api, parameters) {
  const job = await described(api, "job", parameters);
  const { Job, ...columns } = RUN_COLUMNS;
  const runs = pagedTable(
    columns,
    (_cursor) => api.get("/v1/runs", { namespace: job.namespace, name: job.name, _cursor, _take: 10 }),
    "It has not run.",
  );
  const { sql, jobType } = job.facets;
  return [
    heading(job.name, {
      above: ["Job in ", text(job.namespace)],
      below: job.description && h("p", text(job.description, 2000)),
      beside: action(graphOf(job), "Lineage"),
    }),
    card(
      null,
      facts({
        "Latest run": job.latestRun
          ? [stateBadge(job.latestRun.state), h("small", time(job.latestRun.lastEventAt))]
          : muted("none"),
        Type: jobType && text(`${jobType.integration} ${jobType.processingType}`.toLowerCase()),
        Owners: ownersOf(job),
        Tags: tagsOf(job),
      }),
    ),
    grid(
      card("Reads", nodeList(job.inputs, "Nothing reported.")),
      card("Writes", nodeList(job.outputs, "Nothing reported.")),
    ),
    card("Runs", later(runs)),
    typeof sql?.query === "string" && card("SQL", code(sql.query)),
    card("Facets", facetList(job.facets)),
  ];
}
