// Drives Chromium. Each line on stdin is the JSON of a function's body, and the line that follows on stdout is its result.

import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const require = createRequire(`${process.argv[2]}/`);
const browser = await require('playwright-core').chromium.launch({ executablePath: process.argv[3] });
const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
const page = await context.newPage();
page.setDefaultTimeout(60_000);

// Whatever the page asks of another server, or is forbidden to do.
const faults = [];
page.on('request', request => {
  const isOwn = request.isNavigationRequest() || new URL(request.url()).host === new URL(page.url()).host;
  if (!isOwn && !request.url().startsWith('data:')) faults.push(request.url());
});
page.on('pageerror', error => faults.push(error.message));
page.on('console', message => message.text().includes('Content Security Policy') && faults.push(message.text()));

async function accessibility() {
  await page.evaluate(require('axe-core').source);
  const { violations, passes } = await page.evaluate(() => axe.run({ runOnly: ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa'] }));
  const found = violations.flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html}: ${node.failureSummary}`));
  return passes.some(rule => rule.id === 'color-contrast') ? found : ['contrast was not checked'];
}

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const run = async () => new AsyncFunction('page', 'accessibility', JSON.parse(line))(page, accessibility);
  const answer = await run().then(value => ({ value }), error => ({ error: error.stack }));
  console.log(JSON.stringify({ ...answer, faults }));
}
await browser.close();
