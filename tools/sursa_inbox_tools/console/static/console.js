// Every page works without this. It adds live updates, copying, and a sign that a page is loading.
const byId = (id) => document.getElementById(id);

function showLoading(loading) {
  byId("loading")?.replaceChildren(loading ? "Waiting for AWS…" : "");
}

async function copy(button) {
  const label = button.querySelector("span");
  label.dataset.text ??= label.textContent;
  try {
    await navigator.clipboard.writeText(JSON.parse(button.dataset.copy));
    label.textContent = "Copied";
  } catch {
    label.textContent = "Not allowed: select the text";
  }
  setTimeout(() => (label.textContent = label.dataset.text), 2000);
}

addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (button) copy(button);
  if (event.target.closest("[data-back]") && document.referrer && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") showLoading(false);
  if (event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    byId("find")?.focus();
  }
});
addEventListener("beforeunload", () => showLoading(true));
addEventListener("pageshow", () => showLoading(false));

// A second click would cancel the first request, and hide that it worked.
document.querySelector("form[method=post]")?.addEventListener("submit", ({ submitter }) => {
  submitter.disabled = true;
});
document.querySelector(".filters")?.addEventListener("formdata", ({ formData }) => {
  for (const name of new Set(formData.keys())) {
    if (!formData.getAll(name).some(Boolean)) formData.delete(name);
  }
});
if (matchMedia("(max-width: 800px)").matches) {
  document.querySelector("#filters[data-unused]")?.removeAttribute("open");
}

function keepLive(region, button) {
  let paused = sessionStorage.paused === "true";
  let timer;
  let request;
  let shown = region.innerHTML;

  function replace(fresh) {
    const selection = getSelection();
    if (fresh.innerHTML === shown || (!selection.isCollapsed && region.contains(selection.anchorNode))) return;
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
    region.dataset.seconds = fresh.dataset.seconds;
    if (focused) (twins()[position] ?? byId("main")).focus({ preventScroll: true });
  }

  async function refresh() {
    const { signal } = (request = new AbortController());
    let problem = "";
    try {
      const reply = await fetch(location.href, { signal });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      if (reply.ok) replace(page.getElementById("live"));
      else problem = `Not up to date. ${page.querySelector("h1").textContent}: reload to see what to do.`;
    } catch {
      problem = "Not up to date: the console does not answer. Is it still running?";
    }
    if (signal.aborted) return;
    if (byId("live-status").textContent !== problem) byId("live-status").textContent = problem;
    schedule(region.dataset.seconds);
  }

  function schedule(seconds) {
    clearTimeout(timer);
    request?.abort();
    byId("live-label").textContent = paused ? "Resume live updates" : "Pause live updates";
    button.querySelector(".dot").classList.toggle("good", !paused);
    if (!paused && !document.hidden) timer = setTimeout(refresh, seconds * 1000);
  }

  button.hidden = false;
  button.addEventListener("click", () => {
    sessionStorage.paused = paused = !paused;
    schedule(0);
  });
  document.addEventListener("visibilitychange", () => schedule(0));
  schedule(region.dataset.seconds);
}

if (byId("live-switch")) keepLive(byId("live"), byId("live-switch"));
