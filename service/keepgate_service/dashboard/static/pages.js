// What the pages do beyond HTML. Every form and link works without it.
"use strict";

const FOLLOW_MS = 2000;
const main = document.querySelector("main");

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

// A second press would be refused, and that refusal would hide the first one's success.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method === "post" && submitter) submitter.disabled = true;
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button:disabled")) button.disabled = false;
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

// Each live region as the service last sent it, before any chart was drawn into it.
const sent = new Map([...main.querySelectorAll("[data-live]")].map((region) => [region.id, region.outerHTML]));

function renew(region, fresh) {
  const focusable = (within) => [...within.querySelectorAll("a, button, summary, [tabindex]")];
  const focus = focusable(region).indexOf(document.activeElement);
  const scrolled = [...region.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  sent.set(region.id, fresh.outerHTML);
  region.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, place) => box.scrollTo(...(scrolled[place] ?? [0, 0])));
  focusable(fresh)[focus]?.focus({ preventScroll: true });
}

// Not `location.reload()`: this page may be the answer to a form, which that would send again.
const reload = () => location.assign(main.dataset.follow);

async function follow() {
  const answer = await fetch(main.dataset.follow);
  if (answer.redirected) return reload();
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const { follow: next, edition } = page.querySelector("main").dataset;
  if (edition !== main.dataset.edition) return reload();
  let behind = false;
  for (const region of main.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || fresh.outerHTML === sent.get(region.id)) continue;
    // An open form may be half filled in.
    if (region.querySelector("details[open]")) behind = true;
    else renew(region, fresh);
  }
  document.title = page.title;
  if (!behind) main.dataset.follow = next;
  document.dispatchEvent(new Event("renewed"));
}

(async () => {
  const offline = document.querySelector("#offline");
  while (main.dataset.follow) {
    await new Promise((resolve) => setTimeout(resolve, FOLLOW_MS));
    if (!document.hidden) offline.hidden = await follow().then(() => true, () => false);
  }
})();
