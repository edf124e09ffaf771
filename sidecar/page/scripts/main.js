// Draws the page from `feed` and the link, and again whenever either changes.

import { watchAim } from "./aim.js";
import { copyText } from "./clipboard.js";
import { assignColours } from "./colours.js";
import { byId, targetOf } from "./dom.js";
import { feed, follow, refresh } from "./feed.js";
import { wholePage } from "./layout.js";
import { learnNames } from "./names.js";
import { patch } from "./patch.js";
import { watchPlots } from "./pointer.js";
import { drawReadout } from "./readout.js";
import { tabTitle } from "./status.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { pickedLink } from "./toolbar.js";
import { amendLink, chosen, fragmentOf, view } from "./view.js";

/** The tag whose panel was last drawn. @type {string | null} */
let drawnTag = null;
/** What had the focus before a tag was opened. @type {Element | null} */
let openedFrom = null;

function draw(isUnasked = false) {
  const focused = document.activeElement;
  if (feed.page) {
    assignColours(feed.page);
    learnNames(feed.page);
  }
  patch(byId("page"), wholePage(), isUnasked);
  drawReadout(feed.page);
  document.title = tabTitle();

  // A link that names a tag has no panel to focus until the first figures have come.
  const tag = feed.page && chosen("tag");
  if (tag === drawnTag) return;
  if (drawnTag === null) openedFrom = focused;
  drawnTag = tag;
  const next = document.querySelector("#drawer .body") ?? openedFrom;
  if (next instanceof HTMLElement) next.focus({ preventScroll: true });
}

const drawAnswer = () => draw(true);

function showLink() {
  refresh(drawAnswer);
  draw();
}

/** @param {HTMLButtonElement} button */
function act({ dataset, value, previousElementSibling: code }) {
  switch (dataset.action) {
    case "copy":
      if (code) copyText(code, value);
      return;
    case "theme":
      return toggleTheme();
    case "pause":
      feed.isResuming = feed.isPaused;
      feed.isPaused = !feed.isPaused;
      refresh(drawAnswer);
      // The reader wants to keep what is on the screen.
      return draw(true);
    case "expand":
      if (!view.expanded.delete(value)) view.expanded.add(value);
      return draw();
    case "pick":
      view.picking = view.picking ? null : feed.page;
      return draw();
    case "evidence":
      byId("evidence").focus();
      return;
    case "sort":
    case "hostgroup":
      return amendLink({ [dataset.action]: value });
  }
}

function closePicker() {
  view.picking = null;
  draw();
  document.getElementById("range")?.focus();
}

addEventListener("click", (event) => {
  const button = targetOf(event, "button");
  if (button instanceof HTMLButtonElement) return act(button);
  if (targetOf(event, "#picker a")) return void setTimeout(closePicker);
  if (targetOf(event, "a.period")) scrollTo({ top: 0 });
  const area = targetOf(event, "[data-opens]");
  const selection = getSelection();
  const isSelecting = area && !selection?.isCollapsed && selection?.containsNode(area, true);
  if (area && !isSelecting && !targetOf(event, "a")) {
    location.hash = area.getAttribute("data-opens") ?? "";
  }
});
addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) amendLink({ sort: target.value });
});
addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "search") {
    amendLink({ search: target.value });
  }
});
addEventListener("submit", (event) => {
  event.preventDefault();
  const link = event.target instanceof HTMLFormElement && pickedLink(event.target);
  if (!link) return;
  location.hash = link;
  closePicker();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && view.picking) closePicker();
  else if (event.key === "Escape" && chosen("tag") !== null) location.hash = fragmentOf(null);
  const first = targetOf(event, "#search") && document.querySelector("#matches a");
  if (event.key === "Enter" && first instanceof HTMLElement) first.click();
  if (event.key === "/" && !targetOf(event, "input")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});
addEventListener("hashchange", showLink);
addEventListener("resize", () => draw(feed.isLive));

restoreTheme();
watchPlots();
watchAim();
showLink();
if (feed.isLive) follow(drawAnswer);
