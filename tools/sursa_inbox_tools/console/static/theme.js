// Runs before the page is drawn, so that a dark page does not flash white.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    document.documentElement.dataset.bsTheme = localStorage.theme ?? (system.matches ? "dark" : "light");
  };
  apply();
  system.addEventListener("change", apply);
  addEventListener("click", ({ target }) => {
    if (!target.closest("#theme")) return;
    localStorage.theme = document.documentElement.dataset.bsTheme === "dark" ? "light" : "dark";
    apply();
  });
}
