// Keeps two lines of its input in its heap, and works on them until it is killed.
const fs = require("fs");
const input = Buffer.alloc(66);
for (let size = 0; size < input.length;) size += fs.readSync(0, input, size, input.length - size);
const text = input.toString("latin1", 0, 32), data = input.subarray(33, 65);

function mix(sum) {
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i) + data[i]) | 0;
  return sum;
}

fs.writeSync(1, "ready\n");
for (let sum = 0; ;) sum = mix(sum) + `${text}${sum}`.indexOf("!");
