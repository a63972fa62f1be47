// Apify's JavaScript client against a new server. `cargo xtask apify` runs this.
'use strict';

const assert = require('node:assert/strict');
const { randomBytes } = require('node:crypto');
const { test } = require('node:test');
const { ApifyClient } = require('apify-client');
const cases = require('./cases.json');

const url = process.env.BUCKETLOG_URL;
assert.ok(url, 'BUCKETLOG_URL must name the server');

// Without retries, a request that fails once fails its test.
const connect = (token) => new ApifyClient({ token, baseUrl: url, publicBaseUrl: url, maxRetries: 0 });
const client = connect(process.env.BUCKETLOG_WRITE_TOKEN);

async function create(t, name, items) {
  const dataset = client.dataset((await client.datasets().getOrCreate(name)).id);
  t.after(() => dataset.delete());
  if (items) await dataset.pushItems(items);
  return dataset;
}

async function all(pages) {
  const items = [];
  for await (const item of pages) items.push(item);
  return items;
}

const refused = (statusCode, type, message, call) => assert.rejects(call, { statusCode, type, message });
const ids = (datasets) => datasets.map((dataset) => dataset.id);

test('get-or-create keeps what is there, and counts are exact at once', async (t) => {
  const dataset = await create(t, 'My-Pages', { a: 1 });
  await dataset.pushItems('[{"b": 2}, {"b": 3}]');
  const again = await client.datasets().getOrCreate('My-Pages');
  assert.deepEqual([again.id, again.itemCount, again.fields], ['my-pages', 3, ['a', 'b']]);
  assert.ok(again.createdAt instanceof Date && again.modifiedAt instanceof Date);
  assert.equal((await client.dataset('someone/My-Pages').get()).itemCount, 3);
  assert.deepEqual(await dataset.getStatistics(), { fieldStatistics: {} });
  assert.equal(await dataset.createItemsPublicUrl(), `${url}/v2/datasets/my-pages/items`);
});

test('lists leave out unnamed datasets unless asked', async (t) => {
  for (const name of 'abc') await create(t, name);
  const unnamed = await (await create(t, undefined, { a: 1 })).get();
  assert.deepEqual([unnamed.name, unnamed.itemCount], [null, 1]);
  assert.deepEqual(ids(await all(client.datasets().list())), ['a', 'b', 'c']);
  assert.deepEqual(ids(await all(client.datasets().list({ unnamed: true }))), ['a', 'b', 'c', unnamed.id]);
  const page = await client.datasets().list({ desc: true, offset: 1, limit: 1 });
  assert.deepEqual([ids(page.items), page.total, page.desc], [['b'], 3, true]);
});

test('a deleted dataset is absent', async (t) => {
  const dataset = await create(t, 'gone', { a: 1 });
  await dataset.delete();
  assert.equal(await dataset.get(), undefined);
  await refused(404, 'record-not-found', /gone/, () => dataset.listItems());
  for (const bytes of [1, 1 << 20]) {
    await refused(404, 'record-not-found', /gone/, () => dataset.pushItems({ a: randomBytes(bytes).toString('hex') }));
  }
  assert.equal(await dataset.get(), undefined);
});

test('each parameter shapes lists and downloads alike', async (t) => {
  const dataset = await create(t, 'shaped', cases.items);
  for (const [options, expected] of [[{}, cases.items], ...cases.reads]) {
    const page = await dataset.listItems(options);
    // As text, so that the order of keys counts.
    assert.equal(JSON.stringify([options, page.items]), JSON.stringify([options, expected]));
    assert.deepEqual([page.total, page.offset, page.desc], [5, options.offset ?? 0, options.desc ?? false]);
    assert.deepEqual(JSON.parse(await dataset.downloadItems('json', options)), expected);
  }
});

test('text downloads are exact, and a workbook is a ZIP file with a sheet', async (t) => {
  const dataset = await create(t, 'texts', cases.items);
  for (const [format, options, expected] of cases.downloads) {
    assert.equal((await dataset.downloadItems(format, options)).toString(), expected);
  }
  const workbook = await dataset.downloadItems('xlsx', { attachment: true });
  assert.match(workbook.toString('latin1'), /^PK.*xl\/worksheets\/sheet1\.xml/s);
});

test('a compressed push of nine mebibytes iterates both ways', async (t) => {
  const items = Array.from({ length: 2500 }, (_, i) => ({ i, text: 'x'.repeat(3770) }));
  const dataset = await create(t, 'large', items);
  assert.deepEqual(await all(dataset.listItems({ chunkSize: 1000 })), items);
  assert.deepEqual(await all(dataset.listItems({ desc: true, chunkSize: 700 })), [...items].reverse());
});

test('one bad item refuses the whole push', async (t) => {
  const dataset = await create(t, 'strict');
  await refused(400, 'invalid-request', /object/, () => dataset.pushItems('[{"a":1},2]'));
  assert.equal((await dataset.get()).itemCount, 0);
});

test('what is not served says so', async (t) => {
  const dataset = await create(t, 'limited');
  await refused(400, 'invalid-request', /renamed/, () => dataset.update({ name: 'other' }));
  await refused(400, 'invalid-request', /views/, () => dataset.listItems({ view: 'overview' }));
  await refused(400, 'invalid-request', /only datasets/, () => client.keyValueStore('a').get());
  for (const other of ['xml', 'html', 'rss']) {
    await refused(400, 'invalid-request', new RegExp(other), () => dataset.downloadItems(other));
  }
});

test('tokens decide who reads and writes', async (t) => {
  await create(t, 'guarded', { a: 1 });
  await refused(401, 'token-not-provided', /token/, () => connect().dataset('guarded').get());
  await refused(401, 'invalid-token', /token/, () => connect('wrong').dataset('guarded').get());
  const readOnly = connect(process.env.BUCKETLOG_READ_TOKEN).dataset('guarded');
  await refused(403, 'insufficient-permissions', /only reads/, () => readOnly.delete());
  assert.deepEqual((await readOnly.listItems()).items, [{ a: 1 }]);
});
