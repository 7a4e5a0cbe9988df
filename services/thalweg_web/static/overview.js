// How a workspace is doing, or how to fill an empty one.

import { address, go } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { code } from "./json.js";
import { badge, card, grid, heading, later, link, muted, nodeLink, table, text, time } from "./parts.js";
import { RUN_COLUMNS } from "./runs.js";

export async function overview(api, { w }) {
  const total = async (path, parameters) => (await api.get(path, { ...parameters, _take: 1 })).pagination.totalCount;
  const rejected = Promise.all(
    ["rejected", "partial"].map((state) => total("/api/v1/deliveries", { state }).catch(() => null)),
  );
  const [events, datasets, jobs] = await Promise.all(
    ["/v1/lineage/events", "/v1/datasets", "/v1/jobs"].map((path) => total(path)),
  );
  if (!events) return firstSteps(api, w, rejected);

  const [runs, failed] = [{}, { state: "FAIL" }].map((filter) => api.get("/v1/runs", { ...filter, _take: 7 }));
  const totalOf = async (page) => count((await page).pagination.totalCount);
  const tile = (title, href, figure) => h("a", { class: "card tile", href }, muted(title), h("strong", figure));
  const { Job, State, "~Started": Started, Run } = RUN_COLUMNS;
  const cause = (run) => [run.job && nodeLink(run.job), h("small", text(run.errorMessage ?? "No message", 90))];
  const runTable = async (page, columns, none) =>
    table({ Run, ...columns, "~Started": Started }, (await page).data, none);
  return [
    heading("Overview", { above: w }),
    h(
      "div",
      { class: "tiles" },
      tile("Events", address("live"), count(events)),
      tile("Datasets", address("datasets"), count(datasets)),
      tile("Jobs", address("jobs"), count(jobs)),
      tile("Runs", address("runs"), later(totalOf(runs))),
      tile("Failed runs", address("runs", { state: "FAIL" }), later(totalOf(failed))),
      tile(
        "Rejections",
        address("deliveries"),
        later(rejected.then(([all, some]) => (all === null ? "–" : count(all + some)))),
      ),
    ),
    grid(
      card("Latest runs", later(runTable(runs, { Job, State }, "No runs yet."))),
      card("Latest failures", later(runTable(failed, { Job: cause }, "No run has failed."))),
    ),
    card("Producers", later(producers(api))),
  ];
}

async function producers(api) {
  const columns = {
    Provider: ({ provider_key: key }) =>
      key ? link(address("deliveries", { provider_key: key }), text(key)) : muted("unnamed"),
    "Last seen": (producer) => time(producer.last_seen_at),
    "~Items": (producer) => count(producer.item_count),
    Rejected: ({ invalid_item_count: rejected }) => (rejected ? badge("bad", count(rejected)) : muted("none")),
  };
  return table(columns, (await api.get("/api/v1/status")).producers.slice(0, 50), "None yet.");
}

function firstSteps(api, workspace, rejected) {
  api.follow({ since: 0 }, () => api.signal.aborted || go(location.href, { replace: true }));
  const server = new URL("..", location).href;
  const event = {
    eventType: "COMPLETE",
    eventTime: new Date().toISOString(),
    producer: "urn:thalweg:hello",
    schemaURL: "https://openlineage.io/spec/2-0-2/OpenLineage.json",
    run: { runId: "0198a3c2-7b1e-7c55-9d0a-3f6b2e8d4a10" },
    job: { namespace: "hello", name: "first_job" },
    inputs: [{ namespace: "hello", name: "orders" }],
    outputs: [{ namespace: "hello", name: "sales" }],
  };
  const members = Object.entries(event).map(([name, value]) => `  "${name}": ${JSON.stringify(value)}`);
  const curl = `curl '${server}api/v1/lineage?workspace_id=${workspace}' \\
  -H "Authorization: Bearer $THALWEG_TOKEN" -H 'Content-Type: application/json' -d '{\n${members.join(",\n")}}'`;
  const hint = h(
    "p",
    { class: "notice warn" },
    "Something has arrived, and was rejected. ",
    link(address("deliveries"), "See why"),
  );
  return [
    heading("Send a first event", {
      above: workspace,
      below: muted("This workspace is empty. The page moves on as soon as an event arrives."),
    }),
    later(rejected.then(([all]) => all > 0 && hint)),
    card(
      "From a terminal",
      h("p", "With the token that the first start printed, or one from ", h("code", "thalweg token create"), ":"),
      code(curl),
    ),
    grid(
      card(
        "From Airflow, dbt or the Python client",
        code(`export OPENLINEAGE_URL=${server.slice(0, -1)}\nexport OPENLINEAGE_API_KEY=$THALWEG_TOKEN`),
      ),
      card("Or look around first", code("thalweg workspace create demo\nTHALWEG_TOKEN= thalweg demo --workspace demo")),
    ),
  ];
}
