// The values of summaries and records. Each takes a request, so only those that are needed are read, and only once.

import { getXCom } from "../api.js";

const FORMAT = 1;
const AT_ONCE = 4;

const cache = new Map();

export const placeOf = (each) => `${each.map_index}/${each.region_index ?? -1}`;
const idOf = (entry) => [entry.run_id, entry.task_id, placeOf(entry), entry.key].join("/");

/** Gives undefined for a value that has not been read, and null for one that cannot be. */
export const valueOf = (entry) => cache.get(idOf(entry))?.value;
export const isCurrent = (entry) => cache.get(idOf(entry))?.timestamp === entry.timestamp;

export async function readValues(entries) {
  const waiting = [...new Set(entries)].filter((entry) => !isCurrent(entry));
  const work = async () => {
    while (waiting.length) await read(waiting.shift());
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

async function read(entry) {
  const stored = await getXCom(entry, entry.key).catch((error) => {
    if (error.status !== 404) throw error; // its task has just been cleared
  });
  const value = stored?.format === FORMAT ? { ...JSON.parse(stored.data), rows: [], slowest: [], last: [] } : null;
  cache.set(idOf(entry), { timestamp: entry.timestamp, value });
}
