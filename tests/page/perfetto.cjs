// Hosts the WebAssembly build of Perfetto's trace processor, which expects to be a web worker.
// Usage: node perfetto.cjs FOLDER < requests > replies, both as Perfetto's stream of RPC messages.
const fs = require("node:fs");
const vm = require("node:vm");

process.chdir(process.argv[2]);
globalThis.self = globalThis;
globalThis.location = { href: "" };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
  open(method, name) {
    this.response = fs.readFileSync(name);
  }
  send() {}
};
console.log = console.error;
vm.runInThisContext(fs.readFileSync("engine_bundle.js", "utf8"));

const port = { postMessage: (bytes) => process.stdout.write(bytes) };
globalThis.onmessage({ data: port });
setImmediate(() => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
