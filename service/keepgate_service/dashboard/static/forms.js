// Keeps what people have typed or ticked. Every form works without it.
"use strict";

const main = document.querySelector("main");

// The answer to a refused form takes its page's address, so that reloading it sends nothing again.
if (main.dataset.address) {
  const absolute = (address) => new URL(address, location).href;
  for (const name of ["href", "action", "formaction", "data-follow"]) {
    for (const each of document.querySelectorAll(`[${name}^="."]`)) each.setAttribute(name, absolute(each.getAttribute(name)));
  }
  history.replaceState(null, "", absolute(main.dataset.address));
}

// A second press would be refused, and that refusal would hide the first one's success.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method === "post" && submitter) submitter.disabled = true;
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("button:disabled")) button.disabled = false;
});

// A review is long, so this tab keeps it until it is sent. If it is refused, the service gives it back.
const draftKey = (holder) => `${main.dataset.member} ${holder.dataset.draft}`;
const draftFields = (holder) => [...holder.querySelectorAll("textarea")];

function saveDraft(holder) {
  const typed = draftFields(holder).filter((field) => field.value).map((field) => [field.name, field.value]);
  sessionStorage.setItem(draftKey(holder), JSON.stringify(Object.fromEntries(typed)));
  if (typed.length) holder.hidden = false;
}

function restoreDraft() {
  const holder = main.querySelector("[data-draft]");
  if (!holder) return;
  const draft = JSON.parse(sessionStorage.getItem(draftKey(holder)) ?? "{}");
  for (const field of draftFields(holder)) field.value ||= draft[field.name] ?? "";
  saveDraft(holder);
}

main.addEventListener("input", ({ target }) => target.closest("[data-draft]") && saveDraft(target.closest("[data-draft]")));
main.addEventListener("submit", ({ target }) => {
  const holder = target.closest("[data-draft]");
  if (!holder) return;
  sessionStorage.removeItem(draftKey(holder));
  delete holder.dataset.draft;
});
document.addEventListener("renewed", restoreDraft);
restoreDraft();

// Ticked runs go along with every link that leads to the same list.
main.addEventListener("change", ({ target }) => {
  if (target.name !== "run") return;
  const ticked = new FormData(target.form).getAll("run");
  const withTicks = (address) => {
    const url = new URL(address);
    url.searchParams.delete("run");
    for (const run of ticked) url.searchParams.append("run", run);
    return url;
  };
  for (const link of target.form.querySelectorAll("a")) if (link.pathname === location.pathname) link.href = withTicks(link.href);
  history.replaceState(null, "", withTicks(location));
});
