// Lays boxes out in columns, each after those that lead to it, and joins them with arrows.

import { html, svg } from "./dom.js";

const BEND = 14; // the distance from a column at which an arrow turns
const LINE = 20; // the height that an arrow with a text takes

/** `nodes` are in order. Each has a `name`, a `box`, and `arrows` that come in: `{ source, on, either, text }`. */
export function drawGraph(nodes, gap = 36) {
  const ranks = new Map();
  const boxes = new Map(nodes.map(({ name, box }) => [name, box]));
  const columns = [];
  for (const { name, box, arrows } of nodes) {
    ranks.set(name, Math.max(0, ...arrows.map(({ source }) => ranks.get(source) + 1)));
    (columns[ranks.get(name)] ??= []).push(box);
    box.style.minHeight = `${LINE * arrows.filter((each) => each.text).length}px`;
  }
  const lines = svg("svg", { "aria-hidden": true });
  const drawColumn = (column) => html("div", { class: "column" }, column);
  const graph = html("div", { class: "flow", style: { gap: `${gap}px` } }, lines, columns.map(drawColumn));
  const drawArrows = ({ name, box, arrows }) =>
    arrows.map((arrow, place) => {
      const passes = ranks.get(name) - ranks.get(arrow.source) > 1;
      const share = arrow.text ? (place + 0.5) / arrows.length : 0.5; // texts must not cover one another
      return drawArrow(boxes.get(arrow.source), box, arrow, share, passes && gap);
    });
  new ResizeObserver(() => lines.replaceChildren(...nodes.flatMap(drawArrows))).observe(graph);
  return graph;
}

/** An arrow that passes a column goes over the top of it, and comes down in the `gap` before its box. */
function drawArrow(from, to, { on, either, text }, share, gap) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, height] = [to.offsetLeft, to.offsetTop + to.offsetHeight * share];
  const y2 = Math.abs(height - y1) < 2 ? y1 : height; // offsets are rounded
  const route = gap ? `h${BEND - 4} V2 H${x2 - gap + BEND + 4} V${y2}` : `h${BEND} V${y2}`;
  return svg(
    "g",
    { class: either ? "arrow either" : "arrow", "data-on": on },
    svg("path", { d: `M${x1} ${y1} ${route} H${x2 - 6}` }),
    svg("polygon", { points: `${x2},${y2} ${x2 - 7},${y2 - 4} ${x2 - 7},${y2 + 4}` }),
    text && svg("text", { x: x2 - 10, y: y2 - 4 }, text),
  );
}
