// Ties the page to its address: `#STORE`, `#STORE/OFFSET` or `#STORE/live`.

const REFRESH_MS = 2000;

const list = new StoreList();
/** @type {StoreView | null} */
let view = null;
/** @type {string | null} A token that is not told the server's settings. */
let tokenForSomeStores = null;

function openAddress() {
  const [, name, place] = location.hash.match(/^#(\w[\w.-]*)(?:\/(live|\d{1,15}))?$/) ?? [];
  if (name !== view?.name) byId('store').hidden = byId('scroller').hidden = byId('footer').hidden = true;
  view?.close();
  view = name ? new StoreView(name, place === 'live' ? place : place ? Number(place) : null) : null;
  document.title = name ? `${name} · bucketlog` : 'bucketlog';
  say('notice', '');
  return refresh();
}

/** @param {number | 'live'} place */
function go(place) {
  if (view) location.hash = `${view.name}/${place}`;
}

/** Never fails: the page says what is wrong. */
async function refresh() {
  const tokenUsed = token.get();
  try {
    const [failure] = await Promise.all([uploadFailure(), list.refresh(), view?.refresh(), showBucket()]);
    if (tokenUsed !== token.get()) return;
    say('trouble', failure && `Records are not reaching the bucket, and wait in the buffer: ${failure}`);
    byId('sign-in').hidden = true;
    byId('console').hidden = false;
    byId('forget').hidden = !tokenUsed;
    list.draw(view?.name);
    if (view) return;
    if (list.stores.length > 0) showState('Choose a store', 'Its records appear here as a table.');
    else showState('No stores yet', `The first push creates one: curl -d '{"a":1}' ${HOME}/v1/stores/events/records`);
  } catch (error) {
    if (tokenUsed !== token.get()) return;
    if (isRefusal(error, 'unauthorized')) askForToken();
    else say('trouble', error instanceof Refusal ? `The server refuses: ${error.message}` : 'Cannot reach the server. Trying again…');
  }
}

async function showBucket() {
  if (byId('bucket').textContent || tokenForSomeStores === token.get()) return;
  try {
    say('bucket', (await getJson('/v1/settings')).bucket);
  } catch (error) {
    if (!isRefusal(error, 'forbidden')) throw error;
    tokenForSomeStores = token.get();
  }
}

function askForToken() {
  say('trouble', '');
  byId('token-refused').hidden = !token.get();
  token.set('');
  byId('console').hidden = byId('forget').hidden = true;
  if (!byId('sign-in').hidden) return;
  byId('sign-in').hidden = false;
  byId('token').focus();
}

async function downloadChosen() {
  if (!view?.info || byId('save').ariaBusy) return;
  const range = field('extent').value === 'shown' ? { offset: view.start, limit: view.lines.length } : null;
  byId('save').ariaBusy = 'true';
  say('notice', 'Preparing the download…');
  try {
    await download(view.info, range);
    say('notice', '');
  } catch (error) {
    say('notice', `Nothing was saved: ${error instanceof Refusal ? error.message : 'the download broke off'}`);
  }
  byId('save').ariaBusy = null;
}

/** @param {1 | -1} step */
function turnList(step) {
  list.turn(step);
  refresh();
}

/** @param {(view: StoreView, info: StoreInfo) => number} offsetOf */
const goToPage = (offsetOf) => () => view?.info && go(Math.max(view.info.first_offset, offsetOf(view, view.info)));

onPress('first', goToPage(() => 0));
onPress('previous', goToPage(({ start, stride }, { count }) => Math.min(start, count) - stride));
onPress('next', goToPage(({ start, end, stride }) => (end > start ? end : start + stride)));
onPress('last', goToPage(({ stride }, { count }) => count - stride));
onPress('follow', () => go(view?.place === 'live' ? view.start : 'live'));
onPress('earlier-stores', () => turnList(-1));
onPress('later-stores', () => turnList(1));
onPress('skip', () => byId('main').focus());
onPress('forget', () => {
  token.set('');
  location.reload();
});
onSubmit('jump', () => go(Number(field('offset').value.replaceAll(',', ''))));
onSubmit('download', downloadChosen);
onSubmit('sign-in', () => {
  token.set(field('token').value.trim());
  field('token').value = '';
  openAddress();
});
byId('flatten').addEventListener('change', () => view?.drawRecords());
addEventListener('hashchange', openAddress);

await openAddress();
while (true) {
  await pause(REFRESH_MS);
  if (!document.hidden && byId('sign-in').hidden) await refresh();
}
