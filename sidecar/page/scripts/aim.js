// Keeps the rows of a list of KILLs in their places while the reader aims at one. A row that moved
// between the aim and the click would have the wrong session killed.

import { targetOf } from "./dom.js";

/** A finger or the keyboard never says that it has left, so its aim lapses. */
const LAPSE_MS = 5000;

/** The name of the list that is aimed at. */
const aim = { list: "", until: 0 };
/** Each list's rows as they were last drawn with no aim. @type {Map<string, unknown[]>} */
const restingRows = new Map();

export function watchAim() {
  const listOf = (/** @type {Event} */ event) =>
    targetOf(event, "[data-kills]")?.getAttribute("data-kills") ?? "";
  const glance = (/** @type {Event} */ event) => {
    if (aim.until === Infinity && aim.list) return;
    Object.assign(aim, { list: listOf(event), until: Date.now() + LAPSE_MS });
  };
  addEventListener("pointerover", (event) => {
    const until = event.pointerType === "mouse" ? Infinity : Date.now() + LAPSE_MS;
    Object.assign(aim, { list: listOf(event), until });
  });
  addEventListener("focusin", glance);
  document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType === "mouse") aim.list = "";
  });
}

/**
 * An application keeps its session, so the same id with a younger hold is another hold.
 * @param {OpenHold} before
 * @param {OpenHold} now
 */
function isSameHold(before, now) {
  const isAsOld = now.age_seconds >= before.age_seconds - 1;
  return holdKey(before) === holdKey(now) && before.tag === now.tag && isAsOld;
}

/** @param {OpenHold} hold */
export function holdKey({ proxy, side, server, hostgroup, session, is_direct }) {
  return JSON.stringify([proxy, side, server, hostgroup, session, is_direct]);
}

/**
 * The rows to draw. Under an aim, those that were there stay, and new ones come after them. One
 * whose hold is over is marked, so that its KILL is withdrawn.
 * @template {OpenHold} T
 * @param {string} list its name
 * @param {T[]} wanted what it would show with no aim
 * @param {T[]} all that are open
 * @returns {{ hold: T, hasEnded: boolean }[]}
 */
export function steadyRows(list, wanted, all) {
  if (aim.list !== list || Date.now() > aim.until) restingRows.set(list, wanted);
  const resting = /** @type {T[]} */ (restingRows.get(list) ?? []);
  const kept = resting.map((before) => {
    const hold = all.find((it) => isSameHold(before, it));
    return { hold: hold ?? before, hasEnded: !hold };
  });
  const added = wanted.filter((hold) => !kept.some((row) => row.hold === hold));
  return [...kept, ...added.map((hold) => ({ hold, hasEnded: false }))];
}
