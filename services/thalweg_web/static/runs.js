// The list of runs, and one run.

import { address, graphOf } from "./address.js";
import { h } from "./dom.js";
import { eventLine } from "./events.js";
import { clockOf, count, duration, lengthOf, plural, textOf } from "./format.js";
import { code, facetList } from "./json.js";
import {
  action,
  badge,
  button,
  card,
  choice,
  dotted,
  empty,
  facts,
  field,
  filters,
  grid,
  heading,
  later,
  link,
  muted,
  nodeLine,
  nodeLink,
  nodeList,
  pagedTable,
  runLink,
  stateBadge,
  stateOptions,
  STATES,
  text,
  time,
} from "./parts.js";

// Nothing ends a lab run, so its state says nothing.
const runBadge = (run) => (run.kind === "lab" ? badge("plain", "Lab") : stateBadge(run.state));
const lengthText = (run) => (lengthOf(run) === null ? muted("–") : duration(lengthOf(run)));

// The API's times are cut to the millisecond.
const justAfter = (moment) => new Date(Date.parse(moment) + 1).toISOString();

export const RUN_COLUMNS = {
  Run: (run) => runLink(run.runId),
  Job: (run) =>
    run.kind === "lab" ? link(address("plate", { run: run.runId }), "Plates") : run.job && nodeLine(run.job),
  State: (run) => [runBadge(run), run.errorMessage && h("small", text(run.errorMessage, 60))],
  "~Started": (run) => time(run.startedAt ?? run.lastEventAt),
  "~Took": lengthText,
};

export async function runsView(api, { state, namespace, provider_key, from, to, parentRunId }) {
  const midnight = (day, time) => day && new Date(`${day}T${time}`).toISOString();
  const selection = {
    state,
    namespace,
    provider_key,
    parentRunId,
    from: midnight(from, "00:00"),
    to: midnight(to, "23:59:59.999"),
  };
  const listing = await pagedTable(
    RUN_COLUMNS,
    (_cursor) => api.get("/v1/runs", { ...selection, _cursor, _take: 50 }),
    "No run matches.",
  );
  const controls = filters(
    choice("State", "state", state, stateOptions("RUNNING", "COMPLETE", "FAIL", "ABORT")),
    field("Namespace", "namespace", namespace),
    field("Provider", "provider_key", provider_key),
    field("Active from", "from", from, { type: "date" }),
    field("To", "to", to, { type: "date" }),
  );
  return [
    heading("Runs", { above: parentRunId && ["Children of ", runLink(parentRunId)], beside: controls }),
    card(null, listing),
  ];
}

export async function runView(api, { id }) {
  const run = await api.exactly(`/v1/runs/${encodeURIComponent(id)}`);
  const { error, job, parent } = run;
  return [
    heading(job?.name ?? "Lab run", {
      above: ["Run ", h("span", { class: "mono" }, run.runId)],
      beside: job
        ? action(graphOf(job, { at: justAfter(run.endedAt ?? run.lastEventAt) }), "Lineage at that time")
        : action(address("plate", { run: id }), "Plates"),
    }),
    error &&
      h(
        "section",
        { class: "notice bad" },
        h("strong", text(error.message, 5000)),
        error.stackTrace && code(textOf(error.stackTrace)),
      ),
    card(
      null,
      facts({
        State: runBadge(run),
        Job: job && nodeLine(job),
        Started: run.startedAt && time(run.startedAt),
        [run.endedAt ? "Ended" : "Last event"]: time(run.endedAt ?? run.lastEventAt),
        Took: lengthOf(run) !== null && lengthText(run),
        Parent: parent && [runLink(parent.runId), parent.job && h("small", nodeLink(parent.job))],
        Provider: run.providerKeys.map((key) => badge("plain", text(key))),
      }),
    ),
    run.childCount > 0 && card(plural(run.childCount, "child run"), timeline(run)),
    run.inputs.length + run.outputs.length > 0 &&
      grid(
        card("Read", nodeList(run.inputs, "Nothing reported.")),
        card("Wrote", nodeList(run.outputs, "Nothing reported.")),
      ),
    card(plural(run.eventCount, "event"), later(eventList(api, run.runId))),
    job && card("Facets", facetList(run.facets)),
  ];
}

function timeline(run) {
  const spanOf = (own) =>
    [own.startedAt ?? own.lastEventAt, own.endedAt ?? own.lastEventAt].map(Date.parse).sort((a, b) => a - b);
  const times = [run, ...run.children].flatMap(spanOf);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const percent = (milliseconds) => `${(100 * milliseconds) / (last - first || 1)}%`;
  const lines = run.children.toReversed().map((child) => {
    const [start, end] = spanOf(child);
    const bar = h("i", {
      class: STATES[child.state][0],
      "--start": percent(start - first),
      "--length": percent(end - start),
    });
    const name = link(address("run", { id: child.runId }), dotted(child.job?.name ?? child.runId));
    return h("li", name, h("span", runBadge(child)), h("div", { class: "track" }, bar), h("span", lengthText(child)));
  });
  const axis = [0, 0.5, 1].map((share) => h("span", clockOf(new Date(first + share * (last - first)).toISOString())));
  const rest =
    run.childCount > run.children.length &&
    empty(link(address("runs", { parentRunId: run.runId }), `These are the latest. See all ${count(run.childCount)}.`));
  return [
    h("ol", { class: "timeline" }, lines, h("li", { "aria-hidden": "true" }, h("div", { class: "axis" }, axis))),
    rest,
  ];
}

async function eventList(api, runId) {
  const list = h("ol", { class: "events" });
  const more = button("Show more", add);
  let cursor;
  async function add() {
    const asked = cursor;
    const { data, pagination } = await api.exactly("/v1/lineage/events", { runId, _cursor: cursor, _take: 50 });
    if (asked !== cursor) return;
    list.append(...data.map(eventLine));
    cursor = pagination.nextCursor;
    more.hidden = !cursor;
  }
  await add();
  return [list, more];
}
