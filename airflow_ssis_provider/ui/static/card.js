// One loop on the page.

import { drawBody } from "./body.js";
import { drawDurations, drawSteps } from "./charts.js";
import { html, redraw } from "./dom.js";
import { drawFailures } from "./failure.js";
import { MARKED } from "./model.js";
import { drawFacts, drawHeading } from "./summary.js";
import { Table } from "./table.js";

export class Card {
  #loop;
  #onResumed;
  #heading = html("summary", {});
  #failure = html("div", {});
  #facts = html("div", {});
  #body = html("section", {});
  #charts = html("div", { class: "charts" });
  #table = new Table(() => this.update());

  constructor(open, onResumed) {
    this.#onResumed = onResumed;
    const parts = [this.#failure, this.#facts, this.#body, this.#charts, this.#table.element];
    const content = html("div", { class: "content" }, parts);
    this.element = html("details", { class: "card", open, ontoggle: () => this.update() }, this.#heading, content);
  }

  update(loop = this.#loop) {
    if (loop.failures.length && this.#loop?.failures.length === 0) this.element.open = true;
    this.#loop = loop;
    const { version, state, failures, resumable, cutOff, done } = loop;
    redraw(this.#heading, [version, state], () => drawHeading(loop));
    if (!this.element.open) return;
    const unfinished = (cutOff || state === MARKED) && [state, done];
    redraw(this.#failure, [failures, resumable, unfinished], () => drawFailures(loop, this.#onResumed));
    redraw(this.#facts, [version, state, state === "running" && Date.now()], () => drawFacts(loop));
    if (!loop.outline) return;
    this.#table.update(loop);
    const row = this.#table.selected ?? failures[0]?.row;
    redraw(this.#body, [version, state, loop.running, row], () => drawBody(loop, row));
    redraw(this.#charts, version, () => loop.buckets.size > 0 && [drawDurations(loop), drawSteps(loop)]);
  }
}
