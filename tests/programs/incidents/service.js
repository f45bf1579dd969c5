// An HTTP service with incidents on demand. It prints its port. Run it with --expose-gc.
const http = require("http");

let cache = null;
// Long numbers are slow to parse and leave little garbage, so the parser outweighs the collector.
const upload = JSON.stringify(Array.from({ length: 1500000 }, (_, i) => Math.sqrt(i + 0.5)));

function tree(depth) {
	return depth ? { left: tree(depth - 1), right: tree(depth - 1) } : null;
}

function checksum(rounds) {
	let sum = 0;
	for (let i = 0; i < rounds; i++)
		sum = (sum * 31 + i) & 0xffff;
	return sum;
}

function dropSessions() {
	gc();
}

function validateName() {
	return /^(a+)+$/.test("a".repeat(25) + "!");
}

function parseUpload() {
	return JSON.parse(upload).length;
}

function rebuildIndex() {
	for (const end = Date.now() + 300; Date.now() < end;)
		checksum(100000);
}

const actions = { "/drop": dropSessions, "/name": validateName, "/upload": parseUpload };

function handle(path) {
	checksum(2000);
	actions[path]?.();
}

const server = http.createServer((request, response) => {
	if (request.url === "/admin/fill") {
		cache = tree(22);
		gc();
	} else if (request.url === "/admin/rebuild") {
		setTimeout(rebuildIndex, 1);
	} else {
		handle(request.url);
	}
	response.end();
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
