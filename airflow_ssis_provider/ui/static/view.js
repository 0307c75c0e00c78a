// What the user has searched for and opened in one loop's table. It is still there after a visit to a log.

import { dagId, runId } from "./api.js";

export class View {
  text = "";
  failuresOnly = false;
  order = "First to last";
  /** The open row and the page of each list of rows. That of an inner loop is named after the rows around it. */
  open = {};
  pages = {};
  #key;
  #onChange;

  constructor(loopId, onChange) {
    this.#key = JSON.stringify(["ssis-loops", dagId, runId, loopId]);
    this.#onChange = onChange;
    Object.assign(this, JSON.parse(sessionStorage.getItem(this.#key)));
  }

  get isUsed() {
    return sessionStorage.getItem(this.#key) !== null;
  }

  change(parts) {
    sessionStorage.setItem(this.#key, JSON.stringify(Object.assign(this, parts)));
    this.#onChange();
  }
}
