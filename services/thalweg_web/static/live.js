// Events as they arrive.

import { parseExactly } from "./api.js";
import { h, show } from "./dom.js";
import { eventLine } from "./events.js";
import { plural } from "./format.js";
import { badge, button, card, empty, field, filters, heading, muted } from "./parts.js";

const MOST_SHOWN = 200;
const LOOK_BACK = 50;
const DRAW_EVERY_MS = 150;

export async function liveView(api, { runId, type, text = "" }) {
  const list = h("ol", { class: "events" });
  const nothing = empty("Nothing yet. New events appear here.");
  const [state, tally] = [h("span", { role: "status" }), muted()];
  const toggle = button("Pause", () => (stop ? pause() : resume()), { id: "pause" });
  const wanted = JSON.stringify(text.toLowerCase()).slice(1, -1);
  let [waiting, arrived, stop, timer] = [[], 0, undefined, undefined];

  // At thousands of events a second, most are never shown, and so never parsed.
  function keep(source) {
    if (wanted && !source.toLowerCase().includes(wanted)) return false;
    if (waiting.push(source) > 2 * MOST_SHOWN) waiting = waiting.slice(-MOST_SHOWN);
    timer ??= setTimeout(draw, DRAW_EVERY_MS);
    return true;
  }

  function draw() {
    list.prepend(
      ...waiting
        .slice(-MOST_SHOWN)
        .reverse()
        .map((source) => eventLine(parseExactly(source))),
    );
    while (list.children.length > MOST_SHOWN) list.lastChild.remove();
    [waiting, timer] = [[], clearTimeout(timer)];
    nothing.hidden = list.children.length > 0;
    show(tally, plural(arrived, "new event"));
  }

  function resume() {
    const take = (source, sequence) => ((since = sequence), (arrived += keep(source)));
    stop = api.follow({ runId, type, since }, take, (open) =>
      show(state, open ? badge("good", "Live") : badge("warn", "Reconnecting")),
    );
    show(toggle, "Pause");
  }

  // The stream goes on from where it stopped, so a pause loses nothing.
  function pause() {
    stop = void stop();
    draw();
    show(state, badge("plain", "Paused"));
    show(toggle, "Resume");
  }

  let since = runId ? 0 : await beforeTheLast(api);
  await api.get("/v1/lineage/events", { runId, type, _take: 1 }); // a stream cannot say why a filter is refused
  if (!runId) {
    const { data } = await api.exactly("/v1/lineage/events", {
      type,
      _cursor: cursorAfter({ id: since }),
      _take: LOOK_BACK,
    });
    data.forEach((event) => keep(JSON.stringify(event)));
    since = data.at(-1)?.sequence ?? since;
  }
  draw();
  resume();
  const controls = filters(
    field("Contains", "text", text, { placeholder: "a name, or FAIL" }),
    field("Run", "runId", runId, { placeholder: "its id" }),
    field("Type", "type", type, { placeholder: "lineage" }),
    toggle,
  );
  return [
    heading("Live", { below: h("p", { class: "row" }, state, tally), beside: controls }),
    card(null, list, nothing),
  ];
}

const cursorAfter = (place) => btoa(JSON.stringify(place)).replaceAll("+", "-").replaceAll("/", "_");

// The sequence of the event before the last few.
async function beforeTheLast(api) {
  const first = (parameters) => api.get("/v1/lineage/events", { ...parameters, _take: 1 });
  const position = (await first()).pagination.totalCount - LOOK_BACK - 1;
  return position < 0 ? "0" : (await first({ _cursor: cursorAfter({ id: "0", position }) })).data[0].sequence;
}
