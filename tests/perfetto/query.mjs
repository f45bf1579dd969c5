// usage: node query.mjs PROCESSOR_FOLDER TRACE SQL...
// Prints one line of JSON for each query: its rows, as lists.
import v8 from 'node:v8';
import {open} from './processor.mjs';

const [folder, trace, ...queries] = process.argv.slice(2);
// On small traces the optimising compiler costs seconds more than it saves.
v8.setFlagsFromString('--liftoff-only');
const processor = await open(folder);
processor.loadFile(trace);
const cell = (value) => (typeof value === 'bigint' ? String(value) : JSON.stringify(value));
for (const sql of queries)
  console.log(`[${processor.query(sql).rows.map((row) => `[${row.map(cell)}]`)}]`);
