// Which code a cleared task runs. In a bundle with versions, such as Git, a run is pinned to the one that it began on.

import { dag, getDag, getRun, isBefore34, request } from "./api.js";

const short = (version) => (/^[0-9a-f]{40,}$/.test(version) ? version.slice(0, 7) : version);

const MOVES =
  "The DAG's code has changed since this run began. On the latest, any new tasks run too, the run cannot go back, " +
  "and the loop refuses to go on if it has gained or lost a step or a variable, or has another header.";

/** Gives the versions that the loop can go on with, the latest first, and a note that tells the user. */
export async function findCode(loop, instances) {
  const [run, { bundle_version: latest }] = await Promise.all([getRun(), getDag()]);
  const own = run.bundle_version;
  if (!own) return { versions: [{}], note: "It runs the DAG's current code." };

  // Either choice is sent, or else `rerun_with_latest_version` could overrule what the page has said.
  const pinned = { id: own, onLatest: false, name: `this run's code (${short(own)})` };
  const only = (why) => ({ versions: [pinned], note: `It runs version ${short(own)} of the code, ${why}.` });
  if (!latest || latest === own) return only("which is the latest that Airflow has parsed");
  if (isBefore34(instances[0]) && ["queued", "running"].includes(run.state)) {
    return only(`since this Airflow can only be relied on to move a run to ${short(latest)} once the run has ended`);
  }
  // Under another name, it would start again from its first item.
  const lost = await findLostTask(loop);
  if (lost) return only(`since the latest, ${short(latest)}, has no task ${lost}, so the loop cannot go on there`);
  const moved = { id: latest, onLatest: true, name: `the latest code (${short(latest)})` };
  return { versions: [moved, pinned], note: MOVES };
}

async function findLostTask(loop) {
  const { tasks } = await request(`${dag}/tasks`);
  return loop.tasks.find((id) => !tasks.some((task) => task.task_id === id));
}
