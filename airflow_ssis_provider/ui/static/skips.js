// Requests to skip an item, which are Airflow Variables that the loop's next try reads.

import { dagId, deleteVariable, listVariables, runId } from "./api.js";
import { html } from "./dom.js";
import { count } from "./format.js";

const PREFIX = `ssis.skip.${dagId}.`;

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

export function skipsOf({ outline, failures }, keys) {
  const named = failures.flatMap((failure) => failure.skips ?? []); // a long key ends in a digest
  return keys?.filter((key) => named.includes(key) || (outline && key.startsWith(`${PREFIX}${outline.path}.`))) ?? [];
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
