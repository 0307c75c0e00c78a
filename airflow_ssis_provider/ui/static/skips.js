// Requests to skip an item, which are Airflow Variables that the loop's next try reads.

import { createVariable, dagId, deleteVariable, listVariables, refusedAs, runId } from "./api.js";
import { html } from "./dom.js";
import { count } from "./format.js";

const PREFIX = `ssis.skip.${dagId}.`;
const NO_SKIP = "Nothing was skipped: you need to be allowed to create and delete Variables.";
const NO_WITHDRAW =
  "Nothing was cleared: a skip is pending, and to withdraw it you need to be allowed to delete Variables.";

/** Gives the keys of this run's requests, or null if the user may not read Variables. */
export async function listSkips() {
  const isOurs = ({ key, value }) => key.startsWith(PREFIX) && [runId, "***"].includes(value?.trim());
  try {
    return (await listVariables(PREFIX)).filter(isOurs).map(({ key }) => key);
  } catch (error) {
    if (error.status === 403) return null;
    throw error;
  }
}

const namedBy = (failures) => failures.flatMap((failure) => failure.skips ?? []);

export function skipsOf({ outline, failures }, keys) {
  const named = namedBy(failures); // a long key ends in a digest
  return keys?.filter((key) => named.includes(key) || (outline && key.startsWith(`${PREFIX}${outline.path}.`))) ?? [];
}

/** Keeps the skip only if `clear` succeeds. */
export async function withSkip(key, team, clear) {
  // Deleting first makes room, and refuses a user who could not take the skip back.
  await deleteVariable(key).catch(refusedAs(NO_SKIP));
  await createVariable(key, runId, team).catch(refusedAs(NO_SKIP));
  try {
    await clear();
  } catch (error) {
    await deleteVariable(key).catch(() => {
      throw new Error(`The skip could not be taken back, so it is pending until Resume withdraws it. ${error.message}`);
    });
    throw error;
  }
}

export async function withdrawSkips(loop) {
  const keys = await listSkips();
  if (keys) return Promise.all(skipsOf(loop, keys).map(deleteVariable)).catch(refusedAs(NO_WITHDRAW));
  // A user who cannot see them may still have asked for one. At worst, another run then meets its item again.
  const unlessRefused = (error) => error.status === 403 || Promise.reject(error);
  return Promise.all(namedBy(loop.failures).map((key) => deleteVariable(key).catch(unlessRefused)));
}

export function drawSkips(loop, onChange) {
  const line = (key) => {
    const failure = loop.failures.find((each) => each.skips?.includes(key));
    const [, number, item] = failure?.iterations[failure.skips.indexOf(key)] ?? [];
    const which = number ? `iteration ${count(number)}${item && ` (${item})`}` : key.slice(PREFIX.length);
    const problem = html("span", { role: "alert" });
    const onclick = () => deleteVariable(key).then(onChange, (error) => (problem.textContent = error.message));
    return html(
      "div",
      { class: "actions" },
      html("span", {}, `A skip of ${which} is pending. A retry, or a clear outside this page, will leave it out.`),
      html("button", { "data-key": key, onclick }, "Withdraw"),
      problem,
    );
  };
  return loop.skips.length > 0 && html("section", { class: "pending", "data-state": "skipped" }, loop.skips.map(line));
}
