// Every page works without this. It adds copying, and a sign that a page is loading.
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
byId(location.hash.slice(1))?.focus({ preventScroll: true });
if (matchMedia("(max-width: 800px)").matches) {
  document.querySelector("#filters[data-unused]")?.removeAttribute("open");
}
