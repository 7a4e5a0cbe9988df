// What arrived, what was rejected, and why.

import { address, go } from "./address.js";
import { parseExactly } from "./api.js";
import { h, show } from "./dom.js";
import { count, plural } from "./format.js";
import { code, pointedAt } from "./json.js";
import {
  button,
  card,
  choice,
  empty,
  facts,
  field,
  filters,
  heading,
  later,
  link,
  message,
  muted,
  pagedTable,
  runLink,
  stateBadge,
  stateOptions,
  table,
  text,
  time,
} from "./parts.js";

const MOST_FINDINGS = 500;
const MOST_ITEMS_SHOWN = 10;

const pathOf = (id) => `/api/v1/deliveries/${encodeURIComponent(id)}`;
const deliveryLink = (id, label) => link(address("delivery", { id }), label);

export async function deliveriesView(api, { state, provider_key }) {
  const cause = async (delivery) => {
    const { errors } = await api.get(pathOf(delivery.delivery_id));
    return (
      errors.length > 0 && [message(errors[0].message), h("small", { class: "mono" }, text(errors[0].pointer, 80))]
    );
  };
  const columns = {
    Received: (delivery) => deliveryLink(delivery.delivery_id, time(delivery.received_at)),
    State: (delivery) => stateBadge(delivery.state),
    "~Provider": (delivery) => (delivery.provider_key ? text(delivery.provider_key) : muted("unnamed")),
    "~Items": itemsOf,
    "First cause": (delivery) => ["rejected", "partial"].includes(delivery.state) && later(cause(delivery)),
  };
  const pageOf = (own, _take) => (_cursor) =>
    api.get("/api/v1/deliveries", { state: own, provider_key, _cursor, _take });
  const trouble = async () => {
    const pages = await Promise.all(["rejected", "partial"].map((own) => pageOf(own, 5)()));
    const latest = pages.flatMap(({ data }) => data).sort((a, b) => b.received_at.localeCompare(a.received_at));
    return table(columns, latest.slice(0, 5), "Nothing has been rejected.");
  };
  const controls = filters(
    choice("State", "state", state, stateOptions("rejected", "partial", "accepted", "projected")),
    field("Provider", "provider_key", provider_key),
  );
  return [
    heading("Deliveries", { beside: controls }),
    !state && card("Latest rejections", later(trouble())),
    card(!state && "All deliveries", await pagedTable(columns, pageOf(state, 25), "No delivery matches.")),
  ];
}

function itemsOf({ item_count, invalid_item_count: rejected, duplicate_item_count: repeated }) {
  const remarks = [rejected && `${count(rejected)} rejected`, repeated && `${count(repeated)} duplicate`].filter(
    Boolean,
  );
  return [count(item_count), remarks.length > 0 && muted(` (${remarks.join(", ")})`)];
}

export async function deliveryView(api, { id }, { role, scopes }) {
  const delivery = await api.get(pathOf(id), { wait: 2 });
  const { errors, warnings } = delivery;
  const resubmit = async () => go(address("delivery", { id: (await api.post(`${pathOf(id)}/resubmit`)).delivery_id }));
  const sent = h(
    "div",
    role === "administrator"
      ? [
          h("p", { class: "muted" }, "It is shown as it came, with any credentials in it."),
          button("Show what was sent", async () => show(sent, await asSent(api, delivery))),
        ]
      : empty("It can hold credentials, so only an administrator may see it."),
  );
  return [
    heading("Delivery", {
      above: h("span", { class: "mono" }, delivery.delivery_id),
      beside:
        errors.length > 0 &&
        role !== "viewer" &&
        scopes.includes("write") &&
        button("Resubmit the rejected items", resubmit, { class: "primary" }),
    }),
    card(
      null,
      facts({
        State: stateBadge(delivery.state),
        Received: time(delivery.received_at),
        Items: itemsOf(delivery),
        Provider: delivery.provider_key && text(delivery.provider_key),
        Connector: delivery.connector_id && text(delivery.connector_id),
        "From Kafka": delivery.source && text(delivery.source),
        Run: delivery.run_id && runLink(delivery.run_id),
        Resubmits: delivery.resubmission_of && deliveryLink(delivery.resubmission_of, "an earlier delivery"),
      }),
    ),
    errors.length > 0 && card("Why it was rejected", findingTable(errors)),
    warnings.length > 0 && card("Warnings", findingTable(warnings)),
    card("What was sent", sent),
  ];
}

function findingTable(findings) {
  const columns = {
    Item: ({ index }) => count(index),
    Where: ({ pointer }) => (pointer ? h("code", text(pointer)) : muted("the whole item")),
    Cause: (finding) => message(finding.message),
  };
  return [
    table(columns, findings.slice(0, MOST_FINDINGS)),
    findings.length > MOST_FINDINGS && empty(`And ${plural(findings.length - MOST_FINDINGS, "more finding")}.`),
  ];
}

async function asSent(api, { delivery_id, kind, errors, warnings }) {
  const response = await api.response(`${pathOf(delivery_id)}/raw`);
  const body = await response.text();
  const byItem = Map.groupBy(errors.length ? errors : warnings, ({ index }) => index);
  if (!byItem.size) return code(body);
  const lines =
    response.headers.get("content-type").includes("ndjson") &&
    body.split("\n").filter((line) => /[^\t-\r ]/.test(line));
  const whole = lines || parsed(body);
  return [...byItem].slice(0, MOST_ITEMS_SHOWN).map(([index, findings]) => {
    const item = lines
      ? parsed(lines[index])
      : Array.isArray(whole) && ["batch", "lab"].includes(kind)
        ? whole[index]
        : whole;
    return [
      h("h3", `Item ${count(index)}`),
      item === undefined ? code(lines ? lines[index] : body) : pointedAt(item, findings),
    ];
  });
}

function parsed(source) {
  try {
    return parseExactly(source);
  } catch {
    return undefined;
  }
}
