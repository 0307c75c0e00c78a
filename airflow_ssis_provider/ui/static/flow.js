// A picture of a data flow: its components, and the rows on each path between them.

import { html } from "./dom.js";
import { count, plural } from "./format.js";
import { drawGraph } from "./graph.js";

const [OUTPUT, ERROR] = ["output", "error"];
const DIGIT = 7; // pixels

const portOf = (name, output) => (output === OUTPUT ? name : `${name}.${output}`);

/** `rows` has the count for each port, unless the flow has not done its work. An `error` names its component first. */
export function drawComponents({ label, components }, rows, error) {
  const read = new Set(components.flatMap(({ inputs }) => inputs.map((input) => portOf(...input))));
  const names = components.map(({ name }) => name).sort((a, b) => b.length - a.length); // a name may have a dot
  const ownerOf = (port) => names.find((name) => `${port}.`.startsWith(`${name}.`));
  const unread = [...(rows ?? [])].filter(([port]) => !read.has(port));
  const culprit = error && names.find((name) => error.message.startsWith(`${name}: `));
  const place = (component) => {
    const { name, inputs } = component;
    const state = name === culprit ? "failed" : rows ? "success" : "none";
    const arrow = ([source, output]) => {
      const text = rows && count(rows.get(portOf(source, output)) ?? 0);
      return { source, on: output === ERROR ? "failure" : "success", text };
    };
    const ending = unread.filter(([port]) => ownerOf(port) === name);
    return { name, box: drawComponent(component, state, ending, rows), arrows: inputs.map(arrow) };
  };
  const nodes = components.map(place);
  const longest = Math.max(1, ...nodes.flatMap(({ arrows }) => arrows.map(({ text }) => text?.length ?? 0)));
  const attributes = { class: "picture components", tabindex: 0, role: "group", "aria-label": `Data flow ${label}` };
  return html("div", attributes, drawGraph(nodes, 36 + DIGIT * longest));
}

function drawComponent({ name, kind, inputs, is_destination: isDestination }, state, ending, rows) {
  const ports = inputs.map((input) => portOf(...input));
  const end = ([port, number]) => {
    if (port === name) return (isDestination || number > 0) && `${plural(number, "row")} ${isDestination ? "written" : "ended here"}`;
    return `${plural(number, "row")} to ${port.slice(name.length + 1)}, which nothing reads`;
  };
  return html(
    "div",
    // The arrows are hidden from a screen reader.
    { class: "node", "data-state": state, title: rows && ports.map((port) => `${plural(rows.get(port) ?? 0, "row")} from ${port}`).join("\n") },
    inputs.map((input) => input[1] !== OUTPUT && html("code", { class: "condition" }, portOf(...input))),
    html("strong", {}, name),
    name !== kind && html("span", { class: "muted" }, kind),
    state === "failed" && html("span", { class: "result" }, "failed"),
    ending.map(end).map((text) => text && html("span", { class: "result" }, text)),
  );
}
