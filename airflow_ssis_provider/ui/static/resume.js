// Resume and Skip: both clear the tasks that a loop's failure has kept from running.

import { clear, clearInstances, listInstances, runId, setVariable } from "./api.js";
import { html, redraw } from "./dom.js";
import { plural } from "./format.js";

const NAMED = 8;

/**
 * Finds the loop's failed instances and all that did not run because of them. Work that succeeded is never among them.
 * A task behind a constraint is skipped, and not upstream_failed, so skipped tasks after the loop must decide again.
 * The batches after a failed one are skipped too.
 */
async function toClear(loop) {
  const reached = await clear({ dry_run: true, task_ids: loop.targets, include_downstream: true });
  const decidesAgain = (each) => !loop.tasks.includes(each.task_id) || each.operator === "IterationsOperator";
  const undecided = (each) => each.state === "skipped" && decidesAgain(each);
  const found = reached.filter((each) => ["failed", "upstream_failed"].includes(each.state) || undecided(each));
  const others = loop.cutOff ? await skippedWith(loop.cutOff) : [];
  return [...new Map([...found, ...others].map((each) => [each.id, each])).values()];
}

/** Finds all that the end of the run has skipped. Left so, it would count as a success. */
async function skippedWith(cutOff) {
  const ended = await listInstances({ state: ["success", "skipped"] });
  const at = (each) => Date.parse(each.end_date);
  const earlier = ended.filter((each) => each.state === "success" && at(each) < at(cutOff));
  const lastSuccess = Math.max(...earlier.map(at));
  return ended.filter((each) => each.state === "skipped" && !(at(each) <= lastSuccess));
}

/** `skipKey` is the Airflow Variable that asks for the failed iteration to be skipped, if it can be. */
export function drawResume(loop, skipKey, onResumed, ...others) {
  const area = html("div", { class: "actions", "aria-live": "polite" });
  const button = (text, onclick, primary) =>
    html("button", { class: primary ? "primary" : null, "data-key": primary ? "go" : text, onclick }, text);
  const show = (...content) => redraw(area, performance.now(), () => content);

  const offer = (note) =>
    show(
      button("Resume", () => attempt(() => ask(false)), true),
      skipKey && button("Skip this item", () => attempt(() => ask(true))),
      others,
      note && html("span", { role: "alert" }, note),
    );

  async function ask(skip) {
    const instances = await toClear(loop);
    if (!instances.length) return offer("Nothing is left to clear.");
    const tasks = [...new Set(instances.map((each) => each.task_id))];
    const names = tasks.slice(0, NAMED).join(", ") + (tasks.length > NAMED ? ", …" : "");
    const effect = skip ? "Leaves out the rest of this iteration and goes on" : "Goes on where it stopped";
    show(
      button(skip ? "Skip and clear" : "Clear and resume", () => attempt(() => go(skip)), true),
      button("Cancel", () => (offer(), area.firstChild.focus())),
      html("span", {}, `${effect}, by clearing ${plural(instances.length, "task instance")}: ${names}`),
    );
    area.firstChild.focus();
  }

  async function go(skip) {
    show(html("span", {}, "Resuming…"));
    const instances = await toClear(loop); // they may have changed while the question stood
    if (!instances.length) return offer("Nothing is left to clear.");
    if (skip) await setVariable(skipKey, runId);
    await clearInstances(instances);
    onResumed();
  }

  const attempt = (action) =>
    action().catch((error) => offer(error.status === 403 ? "You do not have permission to do that." : error.message));

  offer();
  return area;
}
