// A group's batches: which items each has, and how far it has come.

import { badge, html } from "./dom.js";
import { count } from "./format.js";

const UNDER_WAY = ["running", "failed", "up_for_retry"];

/** `planned` is what `plan` has recorded, and `own` are the loop's task instances that are in a notable state. */
export function batchesOf({ batches, parallel: isParallel }, record, parts, own, state) {
  const used = record.state === "success" ? batches.filter(([first]) => first < record.reached) : batches;
  return used.map(([first, planned, label], number) => {
    const size = record.state === "success" ? Math.min(planned, record.reached - first) : planned;
    const source = isParallel ? parts.find((part) => part.record.first === first)?.record : record;
    const tried = source ? Math.min(Math.max(source.reached - first, 0), size) : 0;
    const setAside = source?.set_aside?.filter((each) => each > first && each <= first + size).length ?? 0;
    const isNext = source && tried < size && source.reached >= first;
    const instance = isParallel ? own.find((each) => each.map_index === number)?.state : state;
    const active = isNext && UNDER_WAY.includes(instance) && instance;
    const ended = setAside ? "failed" : tried === size ? "success" : tried ? "stopped" : "not_started";
    return { number, first, size, label, done: tried - setAside, state: active || ended };
  });
}

export function drawBatches({ batches }) {
  if (!batches.length) return null;
  const line = ({ number, first, size, label, done, state }) => [
    count(number),
    html("code", {}, label),
    size > 1 ? `${count(first + 1)}–${count(first + size)}` : count(first + 1),
    `${count(done)} of ${count(size)}`,
    badge(state),
  ];
  const cells = (tag, contents) => html("tr", {}, ...contents.map((each) => html(tag, {}, each)));
  const states = Map.groupBy(batches, (batch) => batch.state.replaceAll("_", " "));
  const figures = [...states].map(([name, found]) => `${count(found.length)} ${name}`).join(", ");
  return html(
    "section",
    { class: "batches" },
    html("h3", {}, "Batches ", html("span", { class: "muted" }, figures)),
    html(
      "div",
      { tabindex: 0, role: "group", "aria-label": "Batches" },
      html(
        "table",
        {},
        cells("th", ["Index", "Items", "Iterations", "Done", "State"]),
        batches.map((batch) => cells("td", line(batch))),
      ),
    ),
  );
}
