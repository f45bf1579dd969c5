// usage: node browser.mjs UI_FOLDER timeline SCREENSHOT PT-EXPORT-COMMAND...
//        node browser.mjs UI_FOLDER flamegraph SCREENSHOT SVG FUNCTION
// Shows pt-export's output in headless Chromium, and prints what it found there as JSON.
// No host but 127.0.0.1 can be reached.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import {createRequire} from 'node:module';
import path from 'node:path';
import readline from 'node:readline';
import {pathToFileURL} from 'node:url';

const [folder, mode, screenshot, ...rest] = process.argv.slice(2);
const {chromium} = createRequire(path.join(folder, 'package.json'))('playwright-core');

async function serveSite() {
  const types = {'.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm'};
  const server = http.createServer((request, response) => {
    const name = new URL(request.url, 'http://127.0.0.1').pathname;
    const file = path.join(folder, 'site', name === '/' ? 'index.html' : name);
    if (!fs.statSync(file, {throwIfNoEntry: false})?.isFile()) return response.writeHead(404).end();
    response.writeHead(200, {'Content-Type': types[path.extname(file)] ?? 'application/octet-stream'});
    fs.createReadStream(file).pipe(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.unref();
}

async function addressToOpen(tool) {
  for await (const line of readline.createInterface({input: tool.stderr})) {
    const address = line.match(/http:\S+#\S+/);
    if (address) return address[0];
    console.error(line);
  }
  throw new Error('pt-export gave no address');
}

async function showTimeline(page, [program, ...options]) {
  const site = `http://127.0.0.1:${(await serveSite()).address().port}`;
  const tool = spawn(program, [...options, '--open', '--ui', site], {env: {...process.env, BROWSER: 'true'}});
  const exit = once(tool, 'exit');
  try {
    await page.addInitScript(() => localStorage.setItem('cookieAck', 'true'));
    await page.goto(`${await addressToOpen(tool)}&hideSidebar=true`);
    await page.locator('.track-group-panel').first().waitFor();
    await page.waitForFunction(() => window.globals.state.engine.ready);
    for (const group of await page.locator('.track-group-panel[collapsed] .shell').all()) await group.click();
    // Slices are drawn on a canvas, which gives no sign when it is complete.
    await page.waitForTimeout(3000);
    const visible = await page.evaluate(() => {
      const {start, end} = window.globals.timeline.visibleWindow.toTimeSpan();
      return [Number(start), Number(end)];
    });
    return {status: (await exit)[0], visible, text: await page.locator('body').innerText()};
  } finally {
    tool.kill();
  }
}

async function showFlamegraph(page, [svg, name]) {
  const errors = [];
  page.on('pageerror', (error) => errors.push(String(error)));
  await page.goto(pathToFileURL(svg).href);
  const box = page.locator('g', {hasText: name}).first();
  const width = async () => Number(await box.locator('rect').getAttribute('width'));
  const before = await width();
  await box.dispatchEvent('click');
  const zoomed = await width();
  await page.locator('g').first().dispatchEvent('click');
  page.once('dialog', (dialog) => dialog.accept(name));
  await page.locator('#search').click();
  return {errors, widths: [before, zoomed, await width()], found: await page.locator('.found').count()};
}

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking',
    '--disable-component-update', '--disable-sync', '--no-proxy-server',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
});
try {
  const page = await browser.newPage({viewport: {width: 1400, height: 680}, serviceWorkers: 'block'});
  page.setDefaultTimeout(120000);
  const found = await (mode === 'timeline' ? showTimeline : showFlamegraph)(page, rest);
  await page.screenshot({path: screenshot});
  console.log(JSON.stringify(found));
} finally {
  await browser.close();
}
