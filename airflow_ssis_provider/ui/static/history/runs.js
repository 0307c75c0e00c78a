// Fetches the DAG's runs, a page at a time, with the keys and the task instances that tell what their loops did.

import { all, dag, request, runPath } from "../api.js";
import { RECORDS, SUMMARIES, isSaved, parseRecordKey, parseSaved, parseSummary } from "./keys.js";
import { ACTIVE, FAILED, WAITING, lacksSummary } from "./model.js";
import { readValues, valueOf } from "./values.js";

const PAGE = 100;
const ONE_BY_ONE = 5; // for more runs than these, one list of all the page's records is quicker
const EVERY_RUN = `${dag}/dagRuns/~`;

/** The loops that have been met, by the name that their keys have. */
export const loops = new Map();

export async function listRuns(offset, limit) {
  const parameters = { order_by: "-run_after", offset, limit: Math.min(limit, PAGE) };
  const { dag_runs: listed, total_entries: total } = await request(`${dag}/dagRuns`, { parameters });
  const runs = listed.map(({ dag_run_id: id, state, run_after: runAfter, conf }) => ({
    ...{ id, state, runAfter, at: Date.parse(runAfter), isRerun: Boolean(conf?.ssis_rerun) },
    ...{ summaries: [], saved: [], records: [], instances: [] },
  }));
  return { runs, total };
}

/** Completes a page of runs. Instances that have succeeded are not listed, so most lists are short. */
export async function complete(runs) {
  if (!runs.length) return;
  const byId = new Map(runs.map((run) => [run.id, run]));
  const range = { run_after_gte: runs.at(-1).runAfter, run_after_lte: runs[0].runAfter };
  const addInstances = async (filter) => {
    const found = await all(`${EVERY_RUN}/taskInstances`, "task_instances", { ...filter, ...range, order_by: "id" });
    for (const each of found) byId.get(each.dag_run_id)?.instances.push(each);
  };
  const asked = new Set();
  const addLastTasks = async (sources) => {
    await meetLoops(sources);
    const tasks = new Set([...loops.values()].map((loop) => loop.tasks.at(-1)).filter((task) => !asked.has(task)));
    tasks.forEach((task) => asked.add(task));
    const state = [...WAITING, "skipped", "upstream_failed"];
    await Promise.all([...tasks].map((task) => addInstances({ task_id: task, state })));
  };

  const [entries] = await Promise.all([
    listKeys(EVERY_RUN, SUMMARIES, range),
    addInstances({ state: [...FAILED, ...ACTIVE] }),
  ]);
  for (const entry of entries) {
    if (isSaved(entry)) byId.get(entry.run_id)?.saved.push(...parseSaved(entry));
    else byId.get(entry.run_id)?.summaries.push(parseSummary(entry));
  }
  await addLastTasks(runs.flatMap((run) => run.summaries));

  const lacking = runs.filter((run) => lacksSummary(run, loops));
  const paths = lacking.length > ONE_BY_ONE ? [EVERY_RUN] : lacking.map((run) => runPath(run.id));
  const records = await Promise.all(paths.map((path) => listKeys(path, RECORDS, range)));
  for (const entry of records.flat()) byId.get(entry.run_id)?.records.push(parseRecordKey(entry));
  await addLastTasks(runs.flatMap((run) => run.records.filter((record) => !record.isPart)));
}

async function listKeys(path, prefix, range) {
  const parameters = { xcom_key_prefix_pattern: prefix, ...range };
  const entries = await all(`${path}/taskInstances/~/xcomEntries`, "xcom_entries", parameters);
  return entries.filter((entry) => entry.key.startsWith(prefix));
}

/** Learns the name and the tasks of each new loop from the first source that it has. */
async function meetLoops(sources) {
  const firsts = new Map(sources.toReversed().map(({ loop, entry }) => [loop, entry]));
  const fresh = [...firsts].filter(([name]) => !loops.has(name));
  await readValues(fresh.map(([, entry]) => entry));
  for (const [name, entry] of fresh) {
    const { loop, tasks, own } = valueOf(entry) ?? { loop: { label: entry.task_id }, tasks: [entry.task_id] };
    loops.set(name, { name, ...loop, tasks, own: own ?? (tasks.length > 1 || tasks[0] === loop.path) });
  }
}
