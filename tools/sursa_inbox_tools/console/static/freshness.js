// One rule for every page: the dot is green only while the page is being updated. Otherwise the page says why not,
// and how old it is.
const byId = (id) => document.getElementById(id);
const [bar, region, button] = ["freshness", "live", "live-switch"].map(byId);
const CHECK_SECONDS = 10; // between checks that the server answers, while the page is not being updated
const PATIENCE_SECONDS = 10;

let paused = Boolean(region) && new URL(location).searchParams.has("as_of");
let readAt = Date.now();
let problem = "";
let shown = region?.innerHTML;
let timer;
let request;

// Why the page must stay as it is, if it must.
function hold() {
  const selection = getSelection();
  if (paused) return region.dataset.until ? `Paused at ${region.dataset.until}.` : "Paused.";
  if (!selection.isCollapsed && region.contains(selection.anchorNode)) return "Held while text is selected.";
  return "rowsMove" in region.dataset && scrollY > 0 ? "Held until you scroll to the top." : "";
}

function age() {
  const seconds = Math.round((Date.now() - readAt) / 1000);
  if (seconds < 90) return `${seconds} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function describe() {
  const isLate = region && Date.now() - readAt > (Number(region.dataset.seconds) + PATIENCE_SECONDS) * 1000;
  const why = region ? hold() || (isLate ? "Updating." : "") : "";
  const tone = problem ? "bad" : why ? "warn" : region ? "good" : "quiet";
  const state = problem || why || (region ? "Live." : "");
  bar.className = `freshness ${tone}`;
  bar.querySelector(".dot").className = `dot ${tone}`;
  if (byId("freshness-state").textContent !== state) byId("freshness-state").textContent = state;
  byId("freshness-age").textContent = tone === "good" ? "" : `Read ${age()} ago.`;
  button.textContent = paused ? "Resume live updates" : "Pause live updates";
}

// In the address, so that going back to the page finds the same rows.
function pin(isPinned) {
  const address = new URL(location);
  if (!isPinned) address.searchParams.delete("as_of");
  else if (!address.searchParams.has("as_of")) address.searchParams.set("as_of", region.dataset.readAt);
  history.replaceState(null, "", address);
}

function replace(fresh) {
  readAt = Date.now();
  delete region.dataset.until;
  Object.assign(region.dataset, fresh.dataset);
  if (fresh.innerHTML === shown) return;
  shown = fresh.innerHTML;
  for (const details of fresh.querySelectorAll("details[id]")) {
    details.open = byId(details.id)?.open ?? details.open;
  }
  // Someone at the keyboard keeps their place.
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const identity = (element) => element.getAttribute("href") ?? element.textContent;
  const twins = () =>
    [...region.querySelectorAll("a, button, summary")].filter((each) => identity(each) === identity(focused));
  const position = focused ? twins().indexOf(focused) : -1;
  region.replaceChildren(...fresh.childNodes);
  if (focused) (twins()[position] ?? byId("main")).focus({ preventScroll: true });
}

async function poll() {
  const mine = (request = new AbortController());
  const isUpdate = region && !hold();
  // A page may take long for good reasons. That the server answers at all must not.
  const patience = setTimeout(() => mine.abort(), PATIENCE_SECONDS * 1000);
  let found = "";
  try {
    let reply = await fetch(bar.dataset.alive, { signal: mine.signal });
    clearTimeout(patience);
    if (reply.ok && isUpdate) {
      pin(false);
      reply = await fetch(location.href, { signal: mine.signal });
    }
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok) found = `Not up to date. ${page.querySelector("h1").textContent}: reload to see what to do.`;
    else if (isUpdate && !hold()) replace(page.getElementById("live"));
  } catch {
    found = `Not up to date. ${bar.dataset.server} does not answer: it has stopped, or hangs.`;
  }
  clearTimeout(patience);
  if (mine !== request) return;
  problem = found;
  schedule();
}

function schedule(seconds = region && !paused ? region.dataset.seconds : CHECK_SECONDS) {
  clearTimeout(timer);
  request?.abort();
  request = null;
  describe();
  if (!document.hidden) timer = setTimeout(poll, seconds * 1000);
}

if (bar) {
  bar.hidden = false;
  button.hidden = !region;
  button.addEventListener("click", () => {
    pin((paused = !paused));
    schedule(paused ? CHECK_SECONDS : 0);
  });
  region?.addEventListener("click", ({ target }) => target.closest("a") && hold() && pin(true));
  document.addEventListener("visibilitychange", () => schedule(0));
  setInterval(describe, 1000);
  schedule();
}
