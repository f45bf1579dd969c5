// Runs Perfetto's own wasm trace processor inside node. No npm dependencies, no network.
// The directory must hold trace_processor.wasm and engine_bundle.node.js (the UI's worker
// script). We give that script the few Web Worker globals it needs and speak the RPC of
// protos/perfetto/trace_processor/trace_processor.proto to it.
import fs from 'node:fs';
import path from 'node:path';

const [APPEND_DATA, FINISH_DATA, QUERY] = [1, 2, 3];

function varint(n) {
  const out = [];
  for (n = BigInt.asUintN(64, BigInt(n)); n > 127n; n >>= 7n) out.push(Number(n & 127n) | 128);
  out.push(Number(n));
  return Buffer.from(out);
}
const number = (id, v) => Buffer.concat([varint(id * 8), varint(v)]);
function message(id, ...parts) {
  const body = Buffer.concat(parts.flat().map((p) => (typeof p === 'string' ? Buffer.from(p) : p)));
  return Buffer.concat([varint(id * 8 + 2), varint(body.length), body]);
}
function readVarint(b, at) {
  let v = 0n;
  for (let shift = 0n; ; shift += 7n) {
    const c = b[at.pos++];
    v |= BigInt(c & 127) << shift;
    if (c < 128) return v;
  }
}
// Returns {field number: [values]}.
function decode(b) {
  const out = {};
  for (const at = {pos: 0}; at.pos < b.length; ) {
    const tag = Number(readVarint(b, at));
    const wire = tag & 7;
    let v;
    if (wire === 0) v = readVarint(b, at);
    else {
      const n = wire === 2 ? Number(readVarint(b, at)) : wire === 1 ? 8 : 4;
      v = b.subarray(at.pos, (at.pos += n));
    }
    (out[tag >>> 3] ??= []).push(v);
  }
  return out;
}

export async function open(dir) {
  const bundle = path.join(dir, 'engine_bundle.node.js');
  const self = {location: {href: 'http://localhost/engine_bundle.js'}};
  const log = () => {};
  const globals = {
    self,
    process: undefined,
    WorkerGlobalScope: class {},
    importScripts() {},
    console: {log, warn: log, error: log},
    XMLHttpRequest: class { // reads a local file
      open(_, url) { this.file = path.join(dir, path.basename(url)); }
      send() { this.response = fs.readFileSync(this.file); }
    },
    WebAssembly: Object.create(WebAssembly, {
      Module: {value: function (bytes) {
        // The bundle probes for memory64 with a tiny module. Only the 32-bit wasm is shipped,
        // so the probe has to fail on node versions that have memory64 too.
        if (bytes.length < 64 && Buffer.from(bytes).includes(Buffer.from([5, 3, 1, 4]))) throw new Error('wasm32 only');
        return new WebAssembly.Module(bytes);
      }},
    }),
  };
  new Function(...Object.keys(globals), fs.readFileSync(bundle, 'utf8'))(...Object.values(globals));
  await new Promise((r) => setTimeout(r)); // the bridge finishes starting in a promise callback
  let replies = [];
  const port = {postMessage: (d) => replies.push(d)};
  self.onmessage({data: port});

  let seq = 0;
  // Synchronous: the wasm code has answered by the time onmessage returns.
  function rpc(method, ...args) {
    replies = [];
    port.onmessage({data: message(1, number(1, seq++), number(2, method), ...args)});
    return (decode(Buffer.concat(replies))[1] ?? []).map((m) => {
      const r = decode(m);
      if (r[5]) throw new Error(String(r[5][0]));
      return r;
    });
  }
  function check(result, field) {
    const error = result && decode(result[0])[field]?.[0];
    if (error?.length) throw new Error(String(error));
  }
  const append = (data) => check(rpc(APPEND_DATA, message(101, data))[0][201], 2);
  const finish = () => check(rpc(FINISH_DATA)[0][212], 1);
  return {
    loadFile(file) {
      const fd = fs.openSync(file, 'r');
      const buf = Buffer.alloc(1 << 24);
      for (let n; (n = fs.readSync(fd, buf)) > 0; ) append(buf.subarray(0, n));
      fs.closeSync(fd);
      finish();
    },
    // Integers come back as BigInt, so 64-bit timestamps stay exact.
    query(sql) {
      const columns = [], cells = [];
      for (const reply of rpc(QUERY, message(103, message(1, sql)))) {
        check(reply[203], 2);
        const result = decode(reply[203][0]);
        columns.push(...(result[1] ?? []).map(String));
        for (const b of (result[3] ?? []).map(decode)) {
          const [types, ints, floats, text] = [1, 2, 3, 5].map((f) => Buffer.concat(b[f] ?? []));
          const strings = String(text).split('\0'), at = {pos: 0};
          let f = 0, s = 0, blob = 0;
          for (const t of types)
            cells.push(t === 2 ? BigInt.asIntN(64, readVarint(ints, at)) : t === 3 ? floats.readDoubleLE(8 * f++)
              : t === 4 ? strings[s++] : t === 5 ? b[4][blob++].toString('hex') : null);
        }
      }
      const rows = [];
      for (let i = 0; i < cells.length; i += columns.length) rows.push(cells.slice(i, i + columns.length));
      return {columns, rows};
    },
  };
}
