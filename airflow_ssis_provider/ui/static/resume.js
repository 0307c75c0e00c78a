// Resume and Skip: both clear the tasks that a loop's failure has kept from running.

import { clear, clearInstances, runId, setVariable } from "./api.js";
import { html, redraw } from "./dom.js";
import { plural } from "./format.js";

const NAMED = 8;

/**
 * Finds the loop's failed instances and all that did not run because of them. Work that succeeded is never among them.
 * A task behind a constraint is skipped, and not upstream_failed, so skipped tasks after the loop must decide again.
 */
async function toClear(loop) {
  const reached = await clear({ dry_run: true, task_ids: loop.targets, include_downstream: true });
  const undecided = (each) => each.state === "skipped" && !loop.tasks.includes(each.task_id);
  return reached.filter((each) => ["failed", "upstream_failed"].includes(each.state) || undecided(each));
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
    const effect = skip ? "Leaves out the rest of this iteration and goes on" : "Goes on from the failed step";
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
