"""
The JavaScript that surrounds a script. It builds ``$``, runs the script and reports as JSON text.

Nothing that the script made leaves as an object: Python would call its ``toString`` after the time limit has ended.
"""

RUNTIME = """
(function (request, hasLongNumber) {
  const {stringify, parse, rawJSON} = JSON, {defineProperty, assign, hasOwn} = Object, run = eval, text = String;
  // A number would round a whole number of more than 53 bits, such as an id.
  const exact = (_, value, {source}) =>
    typeof value === "number" && !Number.isSafeInteger(value) && !/[.e]/.test(source) ? BigInt(source) : value;
  const {source, root, partial, words, track} = parse(request, hasLongNumber ? exact : undefined);
  let missing;

  BigInt.prototype.toJSON = function () { return rawJSON(text(this)); };
  defineProperty(Array.prototype, "get", {writable: true, configurable: true, value(index) {
    if (index >= 0 && index < this.length) return this[index];
    throw new RangeError(`index ${index} is out of bounds for length ${this.length}`);
  }});
  defineProperty(Array.prototype, "size", {writable: true, configurable: true, value() { return this.length; }});
  // The time limit's error cannot be caught, so it is the one object that does reach Python.
  for (const [key, value] of [["toString", Error.prototype.toString], [Symbol.toPrimitive], ["stack", ""]])
    defineProperty(InternalError.prototype, key, {value});
  Object.freeze(InternalError.prototype);

  const homes = new Map();
  function standIn(loaded, id, length, asked) {
    const isList = length !== null, known = new Set(isList ? [] : [...words, ...asked]);
    const target = isList ? assign([], loaded, {length}) : loaded;
    const need = key => { missing ??= `[${id},${stringify(key)}]`; throw new Error("not loaded"); };
    const whole = () => need(null);
    const check = key => {
      if (typeof key !== "string" || known.has(key) || hasOwn(target, key)) return;
      if (!isList || (text(key >>> 0) === key && key < length)) need(key);
    };
    const reading = trap => isList ? whole : (_, key) => (check(key), Reflect[trap](target, key));
    return [target, new Proxy(target, {
      get: (_, key) => (check(key), target[key]),
      set: isList ? whole : (_, key, value) => (target[key] = value, true),
      has: reading("has"),
      getOwnPropertyDescriptor: reading("getOwnPropertyDescriptor"),
      ownKeys: whole, defineProperty: whole, deleteProperty: whole, preventExtensions: whole,
    })];
  }
  const top = {$: root};
  // Children are listed before their parents, so each path still leads through plain objects.
  partial.forEach(([path, length, asked], id) => {
    let holder = top, key = "$";
    for (const next of path) [holder, key] = [holder[key], next];
    const [target, proxy] = standIn(holder[key], id, length, asked);
    homes.set(proxy, {key, target});
    holder[key] = proxy;
  });
  globalThis.$ = top.$;

  function onlyLoaded(key, value) {
    const home = homes.get(value);
    if (home?.key !== key || home.seen) return value;
    home.seen = true;
    return assign({}, home.target);
  }
  let report;
  try {
    const value = run(source), isOdd = typeof value === "bigint" || (typeof value === "number" && value - value !== 0);
    report = isOdd ? `"number":"${value}"` : `"value":${stringify(value) ?? null}`;
    if (track) report += `,"after":${stringify(top, onlyLoaded)}`;
  } catch (error) {
    try {
      report = `"error":${stringify(text(error))},"stack":${stringify(text(error?.stack))}`;
    } catch {
      report = `"error":"an error that has no text"`;
    }
  }
  return `{${missing ? `"missing":${missing}` : report}}`;
})
"""
