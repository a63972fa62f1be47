// The console in headless Chromium. `cargo xtask console` runs this.
'use strict';

const assert = require('node:assert/strict');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const { after, before, test } = require('node:test');
const { chromium } = require('playwright-core');
const { Server } = require('./server.js');

const TOKEN = 'a-token-for-tests';

let browser;
before(async () => {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
});
after(() => browser.close());

/** A new server and tab. The test fails if a script throws, or the page's policy blocks anything. */
async function setUp(t, token) {
  const server = new Server(token);
  const page = await browser.newPage();
  const [faults, urls] = [[], []];
  t.after(async () => {
    await page.close();
    await server.remove();
    assert.deepEqual(faults, []);
  });
  await server.start();
  page.setDefaultTimeout(90_000);
  page.on('pageerror', (error) => faults.push(error));
  page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => urls.push(request.url()));
  const shows = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
  const press = (name) => page.getByRole('button', { name, exact: true }).click();
  const open = (hash) => page.goto(`${server.url}/#${hash}`);
  return { server, page, urls, shows, press, open };
}

const numbered = (start, end) => Array.from({ length: end - start }, (_, i) => `{"n":${start + i}}\n`).join('');

const table = (page) => page.$$eval('#records tr', (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

async function download(page) {
  const [saved] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name: 'Download' }).click()]);
  return [saved.suggestedFilename(), fs.readFileSync(await saved.path(), 'utf8')];
}

test('the list keeps up with counts, sizes and what is not yet in the bucket', async (t) => {
  const { server, page, urls, shows, open } = await setUp(t);
  await open('');
  await shows('No stores yet');
  await server.push('events', numbered(0, 1200));
  await shows('1,200 not yet in the bucket');
  await server.call('POST', 'events/flush');
  await shows('All in the bucket');
  assert.match(await page.textContent('#stores'), /^events1,200 records · \d+\.\d KiB/);
  assert.deepEqual(urls.filter((url) => !url.startsWith(server.url)), []);
});

test('a long list of stores has pages', async (t) => {
  const { server, page, shows, press, open } = await setUp(t);
  await Promise.all(Array.from({ length: 101 }, (_, i) => server.push(`s${100 + i}`, '')));
  await open('');
  await press('Later names');
  await shows('s200');
  assert.equal(await page.locator('#stores a').count(), 1);
  await press('Earlier names');
  await shows('s199');
});

test('the keyboard alone opens a store, pages, jumps and shows a record', async (t) => {
  const { server, page, shows, open } = await setUp(t);
  const tabTo = async (selector) => {
    for (let tabs = 0; !(await page.evaluate((wanted) => document.activeElement.matches(wanted), selector)); tabs++) {
      assert.ok(tabs < 30, `Tab does not reach ${selector}`);
      await page.keyboard.press('Tab');
    }
  };
  const enter = async (text) => {
    await page.keyboard.press('Enter');
    await shows(text);
  };
  await server.push('events', numbered(0, 1250));
  await open('');
  await shows('Choose a store');
  await tabTo('#stores a');
  await enter('Offsets 0 to 99');
  await tabTo('#next');
  await enter('Offsets 100 to 199');
  await enter('Offsets 200 to 299');
  await tabTo('#last');
  await enter('Offsets 1,150 to 1,249');
  await tabTo('#offset');
  await page.keyboard.type('1,248');
  await enter('Offsets 1,248 to 1,249');
  assert.deepEqual(await table(page), [['offset', 'n'], ['1,248', '1248'], ['1,249', '1249']]);
  await tabTo('#records button');
  await enter('"n": 1248');
  await page.keyboard.press('Escape');
  await page.goBack();
  await shows('Offsets 1,150 to 1,249');
});

test('values show as typed, and markup as text', async (t) => {
  const { server, page, shows, press, open } = await setUp(t);
  const markup = '<img src=x onerror=alert(1)></script>';
  await server.push('odd', `{"id":18446744073709551617,"2":1.10,"${markup}":"${markup}","a":{"b":[1E400,{}]},"2":"\\"\\u00e9"}
    {"__proto__": null, "id": -0}`);
  await open('odd');
  await shows('Offsets 0 to 1');
  assert.deepEqual(await table(page), [
    ['offset', 'id', '2', markup, 'a.b.0', 'a.b.1', '2', '__proto__'],
    ['0', '18446744073709551617', '1.10', markup, '1E400', '{}', '"é', ''],
    ['1', '-0', '', '', '', '', '', 'null'],
  ]);
  await page.getByLabel('Flatten').uncheck();
  await shows('{"b":[1E400,{}]}');
  await press('0');
  assert.match(await page.textContent('#record-text'), /^{\n {2}"id": 18446744073709551617,\n.* {6}1E400,\n {6}{}\n {4}]/s);
  assert.equal(await page.locator('img').count(), 0);
});

test('wide and long records are cut with a word, and pages of them miss none', async (t) => {
  const { server, page, shows, press, open } = await setUp(t);
  const wide = JSON.stringify({ v: Array(5000).fill(1) });
  await server.push('big', wide + `{"text":"${'x'.repeat(3 << 20)}"}`.repeat(4));
  await open('big');
  await shows('Offsets 0 to 2');
  await shows('The first 100 columns');
  await shows('Too long for the table');
  assert.equal((await table(page))[0].length, 101);
  await press('Next');
  await shows('Offsets 3 to 4');
  await press('Previous');
  await shows('Offsets 1 to 2');
});

test('following holds one page, and goes on after the server has been away', async (t) => {
  const { server, page, shows, press, open } = await setUp(t);
  await server.push('events', '');
  await open('events');
  await shows('No records yet');
  await press('Follow');
  await shows('Waiting for the next push');
  await server.push('events', numbered(0, 5000));
  await shows('Following. Offsets 4,900 to 4,999');
  await server.kill();
  await shows('Cannot reach the server');
  await server.start();
  await server.push('events', numbered(5000, 5003));
  await shows('Following. Offsets 4,903 to 5,002');
  await page.locator('#trouble').waitFor({ state: 'hidden' });
  const values = (await table(page)).slice(1).map(([, n]) => Number(n));
  assert.deepEqual(values, Array.from({ length: 100 }, (_, i) => 4903 + i));
  await press('Follow');
  await shows(/^Offsets 4,903 to 5,002/);
});

test('a missing, trimmed, deleted or replaced store says so', async (t) => {
  const { server, shows, press, open } = await setUp(t);
  await open('events');
  await shows('There is no store named events');
  await server.push('events', numbered(0, 300));
  await shows('Offsets 0 to 99');
  await open('events/900');
  await shows('Offset 900 is past the end');
  await press('Previous');
  await shows('Offsets 200 to 299');
  await server.call('POST', 'events/trim?before=250');
  await shows('Offset 200 is trimmed away');
  await shows('Offsets 250 to 299');
  await server.call('POST', 'events/trim?before=300');
  await shows('All records are trimmed away');
  await press('Follow');
  await shows('Waiting for the next push');
  await server.call('DELETE', 'events');
  await shows('events has been deleted');
  await server.push('events', numbered(0, 2));
  await shows('deleted or recovered while it was open');
  await shows('Following. Offsets 0 to 1');
});

test('a lost object gives its reason, and later records still show', async (t) => {
  const { server, shows, press, open } = await setUp(t);
  await server.push('events', numbered(0, 100));
  await server.call('POST', 'events/flush');
  await server.push('events', numbered(100, 200));
  fs.rmSync(`${server.dir}/objects/events`, { recursive: true });
  await open('events');
  await shows('These records cannot be read');
  await press('Last');
  await shows('Offsets 100 to 199');
});

test('failing uploads are announced, with their reason', async (t) => {
  const { server, shows, open } = await setUp(t);
  await server.push('events', numbered(0, 3));
  fs.writeFileSync(`${server.dir}/objects/events`, 'a file where the folder belongs');
  await assert.rejects(server.call('POST', 'events/flush'));
  await open('events');
  await shows(/Records are not reaching the bucket.*objects\/events/);
  await shows('Offsets 0 to 2');
});

test('the token is asked for, and is in no URL, even of a download', async (t) => {
  const { server, page, urls, shows, press, open } = await setUp(t, TOKEN);
  await server.push('events', `{"a":{"b":1.10}}{"a":{"b":2},"c":"${'x'.repeat(40_000)}"}{"d":3}`);
  await open('events/2');
  await page.getByLabel('Token').fill('wrong');
  await press('Open');
  await shows('does not know that token');
  await page.getByLabel('Token').fill(` ${TOKEN} `);
  await press('Open');
  await shows('Offsets 2 to 2');
  await page.reload();
  await shows('Offsets 2 to 2');
  assert.deepEqual(await download(page), ['events.csv', `\ufeffa.b,c,d\n1.10,,\n2,${'x'.repeat(40_000)},\n,,3\n`]);
  await page.getByLabel('Format').selectOption('xlsx');
  await press('Download');
  await shows(/Nothing was saved: .*32,?767/);
  await page.getByLabel('Records to download').selectOption('shown');
  await page.getByLabel('Format').selectOption('jsonl');
  assert.deepEqual(await download(page), ['events.jsonl', '{"d":3}\n']);
  await press('Follow');
  await shows('Following');
  assert.deepEqual(urls.filter((url) => url.includes(TOKEN)), []);
  await press('Forget token');
  await shows('This server needs a token');
});

test('a large store downloads through a link', async (t) => {
  const { server, page, shows, open } = await setUp(t, TOKEN);
  const records = '{}\n'.repeat(1_000_001);
  await server.push('large', records);
  await open('large');
  await page.getByLabel('Token').fill(TOKEN);
  await page.keyboard.press('Enter');
  await shows('Offsets 0 to 99');
  await page.getByLabel('Format').selectOption('jsonl');
  const [name, text] = await download(page);
  assert.ok(name === 'large.jsonl' && text === records);
});

test('it works under a prefix, with or without the last slash', async (t) => {
  const { server, page, shows } = await setUp(t);
  const proxy = http.createServer((request, response) => {
    const [, rest] = request.url.match(/^\/tools\/log\/?(.*)/) ?? [];
    if (rest === undefined) return response.writeHead(404).end();
    http.get(`${server.url}/${rest}`, { headers: request.headers }, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    }).on('error', () => response.destroy());
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.after(() => proxy.close());
  await server.push('events', numbered(0, 2));
  for (const prefix of ['/tools/log', '/tools/log/']) {
    await page.goto(`http://127.0.0.1:${proxy.address().port}${prefix}#events`);
    await shows('Offsets 0 to 1');
    assert.deepEqual(await download(page), ['events.csv', '\ufeffn\n0\n1\n']);
  }
});
