// Brings the page up to date in place. Only what has changed is touched, so scrolling, selection and typing stay as they are.
// The page works without this script.

const EVERY_MS = 15000;

function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.nodeName === 'FORM') return;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(shown);
  const isAlike = shown instanceof Element && shown.nodeName === fresh.nodeName;
  if (!isAlike || shown.childNodes.length !== fresh.childNodes.length) {
    if (isSelected || shown.querySelector?.('input:focus')) return;
    return shown.replaceWith(fresh.cloneNode(true));
  }
  // Rows change places, so half of one must not be updated beside a selected half of another.
  if (isSelected && shown.nodeName === 'TBODY') return;
  for (const { name } of [...shown.attributes]) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  [...shown.childNodes].forEach((child, place) => update(child, fresh.childNodes[place]));
}

async function refresh() {
  if (document.hidden) return;
  try {
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(EVERY_MS) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), 'text/html');
    for (const part of ['header', 'main']) update(document.querySelector(part), fresh.querySelector(part));
  } catch {
    const state = document.querySelector('#state .pill');
    [state.className, state.textContent] = ['pill bad', 'No answer: these figures are old'];
  }
}

setInterval(refresh, EVERY_MS);
document.addEventListener('visibilitychange', refresh);
