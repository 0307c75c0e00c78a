// A picture of a loop's body: steps in columns by their order, containers around theirs, and arrows for constraints.

import { html, svg } from "./dom.js";
import { count, duration } from "./format.js";
import { resultIn } from "./records.js";

const STATES = { failure: "failed", blocked: "upstream_failed", completion: "success", skipped: "not_run" };
export const wordFor = (state) => state.replace("_", " ");
export const stateOfStep = (status) => STATES[status] ?? status;

/** `row` is the iteration to colour it by; without one, it shows what runs now, or else what came of each step in all. */
export function drawBody(loop, row) {
  const current = row ? undefined : loop.current[0];
  const shown = row ?? current;
  const caption = shown ? `iteration ${count(shown.number)}, ${shown.item}` : "all iterations, and mean times";
  const picture = drawFlow(loop.outline.children, (node) => resultOf(node, loop, row, current));
  return [
    html("h3", {}, "Body ", html("span", { class: "muted" }, caption)),
    html("div", { class: "picture", tabindex: 0, role: "group", "aria-label": "The loop's body" }, picture),
  ];
}

function resultOf({ path, disabled, children }, loop, row, current) {
  if (disabled) return { text: "disabled" };
  const within = (other) => `${other}.`.startsWith(`${path}.`);
  if (row) {
    const { status, seconds, runs, output } = resultIn(row, path.slice(loop.outline.path.length + 1));
    return {
      status,
      text: runs && `${runs > 1 ? `${count(runs)} runs · ` : ""}${duration(seconds)}`,
      output: !children.length && output,
    };
  }
  if ((current && within(current.step)) || loop.running.some(within)) return { status: "running" };
  if (current) return { status: current.steps[path] };
  return loop.steps.has(path) ? overall(loop.steps.get(path), loop, children.length ? "with errors" : "failed") : {};
}

function overall({ status, runs, seconds, failures, notRun }, loop, wordForFailures) {
  if (!runs) return { status };
  const counts = { succeeded: runs - failures, [wordForFailures]: failures, "not run": notRun };
  const parts = Object.entries(counts).flatMap(([word, number]) => (number ? `${count(number)} ${word}` : []));
  const stands = failures > 0 && (loop.setAside > 0 || (status === "failure" && loop.state !== "success"));
  const colour = stands ? "failure" : failures > 0 && loop.state === "success" && !loop.tolerated ? "success" : null;
  return {
    status: colour ?? (failures ? "tolerated" : "success"),
    summary: [...parts, duration(seconds / runs)].join(" · "),
  };
}

function drawFlow(nodes, resultOf) {
  const ranks = new Map();
  const boxes = new Map();
  const columns = [];
  for (const node of nodes) {
    const rank = Math.max(0, ...node.after.map(({ source }) => ranks.get(source) + 1));
    ranks.set(node.name, rank);
    boxes.set(node.name, drawNode(node, resultOf));
    (columns[rank] ??= []).push(boxes.get(node.name));
  }
  const arrows = svg("svg", { "aria-hidden": true });
  const flow = html(
    "div",
    { class: "flow" },
    arrows,
    columns.map((column) => html("div", { class: "column" }, column)),
  );
  const drawArrows = () =>
    nodes.flatMap((node) =>
      node.after.map(({ source, on }) => {
        const passes = ranks.get(node.name) - ranks.get(source) > 1;
        return drawArrow(boxes.get(source), boxes.get(node.name), { on, passes, either: node.join === "any" });
      }),
    );
  new ResizeObserver(() => arrows.replaceChildren(...drawArrows())).observe(flow);
  return flow;
}

function drawNode(node, resultOf) {
  const { status, text, summary, output } = resultOf(node);
  const state = status ? stateOfStep(status) : "none";
  const conditions = node.after.filter(({ label }) => label !== "success");
  const condition = ({ source, on, label }) =>
    `${label.startsWith(on) ? "on" : "if"} ${label}${node.after.length > 1 ? ` (${source})` : ""}`;
  return html(
    "div",
    { class: node.children.length ? "node container" : "node", "data-state": state },
    conditions.map((each) => html("code", { class: "condition" }, condition(each))),
    html("span", { class: "muted" }, html("strong", {}, node.label), " ", [node.kind, ...node.handlers].join(" · ")),
    node.header && html("code", { class: "muted" }, node.header),
    html(
      "span",
      { class: "result" },
      summary || [status && wordFor(state), text].filter(Boolean).join(" · ") || "not run",
    ),
    output && html("code", { class: "muted", title: output }, output),
    node.children.length > 0 && drawFlow(node.children, resultOf),
  );
}

/** An arrow that passes a column goes over the top of it. */
function drawArrow(from, to, { on, passes, either }) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x2, middle] = [to.offsetLeft, to.offsetTop + to.offsetHeight / 2];
  const y2 = Math.abs(middle - y1) < 2 ? y1 : middle; // offsets are rounded
  const route = passes ? `h10 V2 H${x2 - 18} V${y2}` : `H${(x1 + x2) / 2} V${y2}`;
  return svg(
    "g",
    { class: either ? "arrow either" : "arrow", "data-on": on },
    svg("path", { d: `M${x1} ${y1} ${route} H${x2 - 6}` }),
    svg("polygon", { points: `${x2},${y2} ${x2 - 7},${y2 - 4} ${x2 - 7},${y2 + 4}` }),
  );
}
