// Spends its time in outer > inner > leaf. Run it without inlining.
function leaf(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function inner() {
  let sum = 0;
  for (let i = 0; i < 100; i++) sum += leaf(10000);
  return sum;
}

function outer() {
  let sum = 0;
  for (let i = 0; i < 150; i++) sum += inner();
  return sum;
}

outer();
