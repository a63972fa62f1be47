// A page on another origin follows the examples of docs/guides/chat.md, in headless Chromium. `cargo xtask origins` runs this.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { after, before, test } = require('node:test');
const jwt = require('jsonwebtoken');
const { chromium } = require('playwright-core');
const { Server } = require('../console/server.js');

const SECRET = 'a-secret-for-tests-of-at-least-32-bytes';
const MANUAL = fs.readFileSync(path.join(__dirname, '../../docs/guides/chat.md'), 'utf8');
const [SIGNING, FOLLOWING] = [...MANUAL.matchAll(/```js\n(.*?)```/gs)].map((match) => match[1]);

const manualsToken = () => new Function('jwt', 'secret', `${SIGNING} return token;`)(jwt, SECRET);

let browser;
before(async () => {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
});
after(() => browser.close());

/** A server, and an application on another port whose page follows `chat-42-a` with a token from `sign`. */
async function setUp(t, sign) {
  const server = new Server('the-write-token');
  const application = http.createServer((_, response) => {
    response.setHeader('Content-Type', 'text/html');
    response.end(`<script>
      const token = '${sign()}';
      const shown = [];
      const show = (record) => shown.push(record.n);
      const showEnd = () => shown.push('end');
      ${FOLLOWING.replace('http://localhost:7430', server.url)}
      source.addEventListener('failure', (event) => shown.push(JSON.parse(event.data).error.type));
    </script>`);
  });
  await once(application.listen(0, '127.0.0.1'), 'listening');
  const { port } = application.address();
  const [page, faults] = [await browser.newPage(), []];
  t.after(async () => {
    await page.close();
    application.close();
    await server.remove();
    assert.deepEqual(faults, []);
  });
  Object.assign(process.env, { BUCKETLOG_JWT_SECRET: SECRET, BUCKETLOG_ALLOW_ORIGIN: `http://localhost:${port}` });
  await server.start();
  page.setDefaultTimeout(90_000);
  page.on('pageerror', (error) => faults.push(error));
  await page.goto(`http://localhost:${port}`);

  const shows = async (...expected) => {
    await page.waitForFunction(`shown.length >= ${expected.length}`);
    assert.deepEqual(await page.evaluate('shown'), expected);
  };
  const reaches = (state) => page.waitForFunction(`source.readyState === EventSource.${state}`);
  return { server, page, port, shows, reaches };
}

/** What the page sees of a call with a header, which takes a preflight. */
const fetchIn = (page, url, token, method = 'GET') =>
  page.evaluate(async ([url, token, method]) => {
    const response = await fetch(url, { method, headers: { Authorization: `Bearer ${token}` } });
    return { status: response.status, count: response.headers.get('Bucketlog-Count'), text: await response.text() };
  }, [url, token, method]);

test('a page subscribes before its store exists, resumes after a reload, and sees the end', async (t) => {
  const { server, page, shows, reaches } = await setUp(t, manualsToken);
  await reaches('OPEN');
  await server.push('chat-42-a', '{"n":0}\n{"n":1}');
  await shows(0, 1);

  await page.reload();
  await server.push('chat-42-a', '{"n":2}');
  await shows(2);

  await server.kill();
  await server.start();
  await server.push('chat-42-a', '{"n":3}');
  await server.call('POST', 'chat-42-a/close');
  await shows(2, 3, 'end');

  await page.reload();
  await shows('end');
});

test('a page reads its own store, and cannot read its neighbour or change anything', async (t) => {
  const { server, page, port } = await setUp(t, manualsToken);
  await server.push('chat-42-a', '{"n":0}');
  await server.push('chat-43', '{"n":"private"}');
  const [stores, token] = [`${server.url}/v1/stores`, manualsToken()];

  assert.deepEqual(await fetchIn(page, `${stores}/chat-42-a/records`, token), { status: 200, count: '1', text: '{"n":0}\n' });
  const neighbour = await fetchIn(page, `${stores}/chat-43/records`, token);
  assert.equal(neighbour.status, 403);
  assert.deepEqual(await fetchIn(page, `${stores}/chat-44/records`, token), neighbour);
  const listed = JSON.parse((await fetchIn(page, stores, token)).text);
  assert.deepEqual(listed.stores.map((store) => store.name), ['chat-42-a']);
  assert.equal((await fetchIn(page, `${stores}/chat-42-a/records`, token, 'POST')).status, 403);
  assert.equal((await fetchIn(page, `${stores}/chat-42-a`, token, 'DELETE')).status, 403);
  const outcome = await page.evaluate((url) => new Promise((resolve) => {
    const source = new EventSource(url);
    source.onopen = source.onerror = () => resolve(source.readyState === EventSource.CLOSED ? 'refused' : 'let in');
  }), `${stores}/chat-43/records?token=${token}`);
  assert.equal(outcome, 'refused');

  await page.goto(`http://127.0.0.1:${port}`);
  await assert.rejects(fetchIn(page, `${stores}/chat-42-a/records`, token), /Failed to fetch/);
});

test('a page is told when its token expires, and goes on with a new one', async (t) => {
  let seconds = 1;
  const sign = () => jwt.sign({ stores: ['chat-42-a'], rights: ['read'], exp: Date.now() / 1000 + seconds }, SECRET);
  const { server, page, shows, reaches } = await setUp(t, sign);
  await reaches('CLOSED');
  // On a busy machine a token may expire before its request is seen.
  while (await page.evaluate('shown.length') === 0 && (seconds *= 2) < 60) {
    await page.reload();
    await reaches('CLOSED');
  }
  await server.push('chat-42-a', '{"n":0}');
  await shows('unauthorized');

  seconds = 600;
  await page.reload();
  await shows(0);
});

test('the console shows a token only its own stores', async (t) => {
  const { server, page } = await setUp(t, manualsToken);
  await server.push('chat-42-a', '{"said":"hello"}');
  await server.push('chat-43', '{"said":"private"}');
  await page.goto(`${server.url}/#chat-42-a`);
  await page.locator('#token').fill(manualsToken());
  await page.keyboard.press('Enter');
  await page.getByText('hello').waitFor();
  await page.locator('#stores b').waitFor();
  assert.deepEqual(await page.locator('#stores b').allTextContents(), ['chat-42-a']);
  assert.equal(await page.locator('#trouble').textContent(), '');
});
