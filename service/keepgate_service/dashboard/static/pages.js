// What the pages do beyond HTML. Every form and link works without it.
"use strict";

document.querySelector("#theme").addEventListener("click", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
});

document.addEventListener("keydown", (event) => {
  const search = [...document.querySelectorAll("input[type=search]")].at(-1);
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("pointermove", (event) => {
  const map = event.target.closest?.("svg[data-counts]");
  if (!map) return;
  const box = map.getBoundingClientRect();
  const [row, column] = [event.clientY - box.top, event.clientX - box.left].map((offset) =>
    Math.max(0, Math.min(15, Math.floor((16 * offset) / box.width))),
  );
  const cell = 16 * row + column;
  map.parentElement.dataset.pointed = `cell ${cell}, tokens: ${map.dataset.counts.split(" ")[cell]}`;
});

function useLink() {
  const form = document.querySelector("#sign-in");
  if (!form || !location.hash.startsWith("#kgl_")) return;
  form.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  form.submit();
}
useLink();
addEventListener("hashchange", useLink);
