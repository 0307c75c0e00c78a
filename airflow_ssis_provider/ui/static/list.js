// One page of a loop's rows. An open row holds such a list for each loop within it.

import { html } from "./dom.js";
import { count, plural } from "./format.js";
import { drawLines } from "./lines.js";
import { nodesOf } from "./model.js";
import { COLUMNS, drawDetails, drawRow } from "./row.js";
import { isFound, isNamed } from "./rows.js";

const PAGE = 15;
export const ORDERS = {
  "First to last": (a, b) => a.number - b.number,
  "Last to first": (a, b) => b.number - a.number,
  "Slowest first": (a, b) => b.seconds - a.seconds,
};

/** `place` has the `outline` of the rows' own loop, the iterations `around` them, and the list's `name` in the view. */
export function drawList(place, rows, text, note) {
  const { view, name } = place;
  const found = rows.filter((row) => isFound(row, text, view.failuresOnly)).sort(ORDERS[view.order]);
  const page = Math.max(0, Math.min(view.pages[name] ?? 0, Math.ceil(found.length / PAGE) - 1));
  const [start, end] = [page * PAGE, Math.min((page + 1) * PAGE, found.length)];
  const shown = found.slice(start, end);
  // What a search has found inside a row must be in sight.
  const open = name in view.open ? view.open[name] : text && shown.find((row) => !isNamed(row, text))?.number;
  const line = (row) => {
    const isOpen = row.number === open;
    const toggle = () => view.change({ open: { ...view.open, [name]: isOpen ? null : row.number } });
    const details = () => html("td", { colspan: COLUMNS.length }, drawInside(place, row, text));
    return [drawRow(place, row, isOpen, toggle), isOpen && html("tr", { class: "details" }, details())];
  };
  const turner = (label, by, disabled) => {
    const onclick = () => view.change({ pages: { ...view.pages, [name]: page + by } });
    return html("button", { "data-key": `${label}${name}`, disabled, onclick }, label);
  };
  const heads = COLUMNS.map((column) => html("th", { scope: "col" }, column));
  const status = found.length ? `${count(start + 1)}–${count(end)} of ${count(found.length)}` : "No match";
  return [
    html("table", {}, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, shown.map(line))),
    html(
      "div",
      { class: "toolbar" },
      html("p", { class: "muted" }, note),
      html("span", { role: name ? null : "status" }, status),
      found.length > PAGE && [turner("Previous", -1, start === 0), turner("Next", 1, end === found.length)],
    ),
  ];
}

function drawInside(place, row, text) {
  const around = [...place.around, { outline: place.outline, row }];
  const innerList = ([path, { total, rows }]) => {
    const outline = nodesOf(place.outline).find((node) => node.path === path);
    if (!outline) return null;
    const troubled = rows.filter((each) => ["failed", "tolerated"].includes(each.state)).length;
    const figures = plural(total, "iteration") + (troubled ? `, ${count(troubled)} with an error` : "");
    const note = rows.length < total && `The record keeps ${count(rows.length)} of these ${count(total)}.`;
    const inner = { ...place, outline, around, name: `${place.name}/${row.number}/${path}` };
    const list = rows.length ? drawList(inner, rows, text && isNamed(row, text) ? "" : text, note) : note;
    return html("div", { class: "list inner" }, html("h4", {}, `${outline.label}: ${figures}`), list);
  };
  return [drawDetails(place, row), Object.entries(row.inner).map(innerList), drawLines(place, around)];
}
