// The language worker's part: offers `@azure/functions-core` to the app, loads it, and runs what the host asks for.
// As in the real worker, an unhandled rejection ends the process.
import Module from "node:module";
import { pathToFileURL } from "node:url";

const registered = new Map();
let model;
let loaded = false;

class Disposable {
  dispose() {}
}

const core = {
  version: "3.9.1",
  hostVersion: "4.0.0",
  Disposable,
  setProgrammingModel: (given) => (model = given),
  getProgrammingModel: () => model,
  log: (level, category, message) => process.send({ log: { level, category, message } }),
  registerHook(name) {
    throw new Error(`The host stand-in does not run ${name} hooks`);
  },
  registerFunction(metadata, handler) {
    if (loaded) throw new Error("A function can only be registered during app startup.");
    if (registered.has(metadata.name)) throw new Error(`The function ${metadata.name} is registered twice.`);
    registered.set(metadata.name, { metadata, handler });
    return new Disposable();
  },
};

Module.prototype.require = new Proxy(Reflect.get(Module.prototype, "require"), {
  apply: (load, module, [id]) => (id === "@azure/functions-core" ? core : load.call(module, id)),
});

let clockAheadMs = 0;
const realNow = Date.now;
Date.now = () => realNow() + clockAheadMs;
globalThis.Date = new Proxy(Date, {
  construct: (real, parts, target) => Reflect.construct(real, parts.length > 0 ? parts : [Date.now()], target),
});

async function invoke({ id, name, data, triggerMetadata }) {
  const { metadata, handler } = registered.get(name);
  const invocation = model.getInvocationModel({
    invocationId: id,
    metadata,
    request: { inputData: [{ name: Object.keys(metadata.bindings)[0], data }], triggerMetadata },
    log: (level, category, message) => process.send({ log: { function: name, level, category, message } }),
  });
  const { context, inputs } = await invocation.getArguments();
  return invocation.getResponse(context, await invocation.invokeFunction(context, inputs, handler));
}

process.on("disconnect", () => process.exit());
process.on("message", (call) => {
  clockAheadMs = call.clockAheadMs;
  invoke(call).then(
    ({ returnValue }) => {
      const { statusCode, headers, body } = returnValue?.http ?? {};
      const http = statusCode && { status: Number(statusCode), headers, text: Buffer.from(body.bytes).toString() };
      return process.send({ id: call.id, value: { usage: process.resourceUsage(), http } });
    },
    (error) => process.send({ id: call.id, error: { message: String(error?.message ?? error), stack: error?.stack } }),
  );
});

await import(pathToFileURL(process.argv[2]).href);
loaded = true;
process.send({ id: "load", value: [...registered.values()].map(({ metadata }) => metadata) });
