// Files of a far larger program than the example.

/**
 * A trace.json of `records` records on 8 threads: requests of 25 calls with an argument each,
 * nested 5 deep, or with `instants` the function tracer's records, which make twice the events.
 * One call, `app::needle`, is named like no other.
 */
export function largeTrace(records, { instants = false } = {}) {
  const events = [{ ph: "M", name: "process_name", pid: 1, tid: 1, args: { name: "large" } }];
  const count = instants ? records : records / 2;
  for (let call = 0; call < count; call++) {
    const [request, branch, height] = [Math.floor(call / 25), Math.floor(call / 5) % 5, call % 5];
    const name = call === 123_456 ? "app::needle" : `app::module_${branch}::function_${call % 97}`;
    const ts = 1e6 + request * 20 + branch * 25 - height * 2;
    const shape = instants
      ? { ph: "i", s: "t", cat: "function" }
      : { ph: "X", dur: 1 + height * 4 };
    events.push({ ...shape, pid: 1, tid: 1 + (request % 8), ts, name, args: { id: call } });
  }
  const about = {
    tracer: "function_graph",
    clock: "local",
    entries: records,
    written: records,
    origin_ns: "0",
  };
  const lines = events.map((event) => JSON.stringify(event)).join(",\n");
  return `{"otherData":${JSON.stringify(about)},"traceEvents":[\n${lines}\n]}\n`;
}

export function manyFunctions(count) {
  return Array.from({ length: count }, (_, at) => `app::module_${at % 300}::function_${at}\n`).join(
    "",
  );
}
