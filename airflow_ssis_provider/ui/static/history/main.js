// The Loops view of a DAG. It draws the latest runs first, and the older ones as they arrive.

import { signInUrl } from "../api.js";
import { html, redraw } from "../dom.js";
import { count, plural } from "../format.js";
import { followTheme } from "../theme.js";
import { Card } from "./card.js";
import { describe } from "./model.js";
import { complete, listRuns, loops } from "./runs.js";
import { isCurrent, readValues } from "./values.js";
import { drawVariables, loadVariables } from "./variables.js";

const WHILE_RUNNING = 10_000;
const OTHERWISE = 60_000;
const PAGES_AT_ONCE = 3;
const OPEN_CARDS = 3;
const FIRST_RECORDS = 20; // runs without a summary cost a request each, or one for each parallel batch
const MORE_RECORDS = 100;

const [status, more, span, list, variables] = ["status", "more", "span", "loops", "variables"].map((id) => document.getElementById(id));
const cards = new Map();
let runs = [];
let total = 0;
let allowance = FIRST_RECORDS;
let wake = () => {};

const shown = () => runs.slice(0, span.value);
const wanted = () => Math.min(span.value, total);

/** Reads the latest page again, and any older ones that are missing. */
async function refresh() {
  const latest = await listRuns(0, span.value);
  await complete(latest.runs);
  const oldest = latest.runs.at(-1)?.at;
  const joins = latest.total > latest.runs.length && runs[0]?.at >= oldest; // or runs in between would be missed
  [runs, total] = [merged(latest.runs, joins ? runs.filter((run) => run.at <= oldest) : []), latest.total];
  await Promise.all([showWithValues(), loadOlder(latest.runs.length), loadVariables(runs).then(show)]);
  return shown().some((run) => ["queued", "running"].includes(run.state)) ? WHILE_RUNNING : OTHERWISE;
}

async function loadOlder(size) {
  while (size && runs.length < wanted()) {
    const had = runs.length;
    const load = async (_, page) => {
      const { runs: older } = await listRuns(had + page * size, size);
      return complete(older).then(() => older);
    };
    const length = Math.min(PAGES_AT_ONCE, Math.ceil((wanted() - had) / size));
    runs = merged(runs, (await Promise.all(Array.from({ length }, load))).flat());
    if (runs.length === had) total = had; // some have been deleted
    await showWithValues();
  }
}

function merged(newer, older) {
  const ids = new Set(newer.map((run) => run.id));
  return [...newer, ...older.filter((run) => !ids.has(run.id))];
}

async function showWithValues() {
  // The records that arrive can name items, whose labels are then wanted.
  for (let entries; (entries = show().filter((entry) => !isCurrent(entry))).length; ) await readValues(entries);
}

const onChange = () => showWithValues().catch(explain);

/** Draws what is known, and gives the XCom entries whose values would add to it. */
function show() {
  const described = [...loops.values()].map((loop) => [loop, shown().flatMap((run) => describe(loop, run) ?? [])]);
  const present = described.filter(([, results]) => results.length).sort(([a], [b]) => a.label.localeCompare(b.label));
  const labels = present.flatMap(([loop, results], place) => {
    const open = present.length <= OPEN_CARDS || place === 0;
    if (!cards.has(loop.name)) cards.set(loop.name, new Card(loop, open, onChange));
    return cards.get(loop.name).update(results, shown().length);
  });
  const names = present.map(([loop]) => loop.name);
  redraw(list, names, () => names.map((name) => cards.get(name).element));
  drawVariables(variables, shown(), onChange);

  const byRun = Map.groupBy(present.flatMap(([, results]) => results), (result) => result.run);
  const needs = shown().map((run) => byRun.get(run)?.flatMap((each) => each.needs) ?? []).filter((each) => each.length);
  showProgress(present.length, needs.slice(allowance).filter((entries) => !entries.every(isCurrent)).length);
  return [...labels, ...needs.slice(0, allowance).flat()];
}

function showProgress(loopCount, unread) {
  const listed = shown().length;
  if (listed < wanted()) say(`Reading older runs: ${count(listed)} of ${count(wanted())}…`);
  else if (!listed) say("This DAG has no runs.");
  else if (!loopCount) say(`No loop has started in the last ${plural(listed, "run")}.`);
  else say(listed < total ? `The last ${count(listed)} of ${plural(total, "run")}.` : `${plural(total, "run")}.`);
  const onclick = () => ((allowance += MORE_RECORDS), onChange());
  const button = () => html("button", { "data-key": "more", onclick }, `Read ${count(Math.min(unread, MORE_RECORDS))} more`);
  redraw(more, unread, () => unread > 0 && [`The figures of ${plural(unread, "run")} must be read one by one. `, button()]);
}

const say = (text, link) => redraw(status, text, () => [text, link]);

function explain(error) {
  if ([401, 403, 404].includes(error.status)) [runs, total] = [[], 0];
  if (!runs.length) show();
  if (error.status === 401) say("You are signed out. ", !window.frameElement && html("a", { href: signInUrl }, "Sign in"));
  else if (error.status === 403) say("To see loops, you need to be allowed to read this DAG's runs, task instances and XComs.");
  else if (error.status === 404) say("There is no such DAG.");
  else say(`The page could not be brought up to date, and will try again: ${error.message}`);
  return WHILE_RUNNING;
}

followTheme();
span.addEventListener("change", () => (onChange(), wake()));
document.addEventListener("visibilitychange", () => wake());
for (let pause = await refresh().catch(explain); ; ) {
  await new Promise((resolve) => setTimeout((wake = resolve), pause));
  pause = document.hidden ? OTHERWISE : await refresh().catch(explain);
}
