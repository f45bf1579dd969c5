// Runs through V8's tiers: interpreter, baseline, OSR, deoptimisation and exceptions.
// probe() prints V8's own stack with one write to standard output.
const { writeSync } = require('fs');
const failure = new Error();
let sink = 0;

Error.stackTraceLimit = 100;
Error.prepareStackTrace = (error, frames) => frames.map(frame => frame.getFunctionName());

function probe() {
    const names = new Error().stack;
    writeSync(1, names.slice(1, names.indexOf('main') + 1).reverse().join(';') + '\n');
}

function leaf(i) {
    if (i % 701 === 700)
        probe();
    return i;
}

function dive(depth, i) {
    if (depth > 0)
        return dive(depth - 1, i) + 1;
    if (i % 50 === 1)
        throw failure;
    return leaf(i);
}

function guarded(i) {
    try {
        return dive(3, i);
    } catch (caught) {
        return leaf(i % 500 === 1 ? 700 : 0);
    }
}

function rebuild() {
    for (let i = 0; i < 100000; i++)
        sink += i === 10 || i === 99000 ? leaf(700) : i & 1;
}

function handle(i) {
    if (i === 5000)
        rebuild();
    return guarded(i);
}

function main() {
    for (let i = 0; i < 6000; i++)
        sink += handle(i);
    probe();
}

main();
