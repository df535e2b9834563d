// Keeps all of a page in step with the service, and leaves alone whatever its reader is in the middle of.
"use strict";

const sameChart = (old, fresh) => old.querySelector("script").textContent === fresh.querySelector?.("script")?.textContent;
// `builds_on` says what the reviewer has read, so it must not move on without them.
const isReadersOwn = (node) => node.matches("textarea, select, input:not([type=hidden]), [name=builds_on]");

const SPARING = {
  callbacks: {
    beforeNodeMorphed: (old, fresh) => !(old instanceof Element && (isReadersOwn(old) || (old.matches("figure.chart") && sameChart(old, fresh)))),
    beforeNodeRemoved: (node) => !node.matches?.(".refused"),
    beforeAttributeUpdated: (name) => name !== "open",
  },
};

function renew(fresh) {
  // What is being reviewed or released never changes under its reader, who is shown the diff.
  if (fresh.dataset.edition !== main.dataset.edition && main.querySelector("#review, #release")) {
    Idiomorph.morph(main.querySelector("#amended"), fresh.querySelector("#amended"));
  } else {
    Idiomorph.morph(main, fresh, SPARING);
  }
}

let lastAnswer;

async function follow() {
  const answer = await fetch(main.dataset.follow);
  const signedOut = document.querySelector("#signed-out");
  signedOut.hidden = !answer.redirected;
  if (answer.redirected) {
    if (![...main.querySelectorAll("textarea, input")].some((field) => field.value !== field.defaultValue && field.type !== "radio")) location.reload();
    return;
  }
  if (!answer.ok) throw new Error(answer.statusText);
  const html = await answer.text();
  if (html === lastAnswer) return;
  lastAnswer = html;
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title;
  Idiomorph.morph(document.querySelector(".account"), page.querySelector(".account"));
  renew(page.querySelector("main"));
  document.dispatchEvent(new Event("renewed"));
}

(async () => {
  const offline = document.querySelector("#offline");
  while (main.dataset.follow) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * main.dataset.pause));
    if (!document.hidden) offline.hidden = await follow().then(() => true, () => false);
  }
})();
