// Handles a request every few milliseconds. After a second, one of them is slow.
function rebuildIndex() {
  let sum = 0;
  for (const end = Date.now() + 200; Date.now() < end; )
    for (let i = 0; i < 10000; i++) sum += i % 7;
  return sum;
}

function handle(isSlow) {
  return isSlow ? rebuildIndex() + 1 : 0;
}

const start = Date.now();
const timer = setInterval(() => {
  const isSlow = Date.now() > start + 1000;
  handle(isSlow);
  if (isSlow) clearInterval(timer);
}, 5);
