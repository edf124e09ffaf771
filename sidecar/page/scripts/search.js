// Finds tags by their name, their statements, or the sessions of their holds.

import { chosen } from "./view.js";

export function searchText() {
  return chosen("search")?.trim().toLowerCase() || null;
}

/** @param {(string | number | null)[]} texts */
function anyMatches(texts) {
  const wanted = searchText() ?? "";
  return texts.some((text) => text !== null && String(text).toLowerCase().includes(wanted));
}

/** @param {OpenHold} hold */
export function isHoldFound({ tag, last_statement, client, user, trace_id, session }) {
  const isSession = searchText() === String(session);
  return isSession || anyMatches([tag, last_statement, client, user, trace_id]);
}

/** @param {Details} details */
function hasMatch({ statements, pins, worst_holds }) {
  const lines = [...statements, ...pins, ...worst_holds.flatMap((hold) => hold.timeline)];
  const sessions = worst_holds.flatMap(({ client, user, trace_id }) => [client, user, trace_id]);
  return anyMatches([...lines.map((line) => line.statement), ...sessions]);
}

/**
 * Those found by name come first. With no search, it is every tag.
 * @param {Page} page
 */
export function foundTags({ report, details, live }) {
  const names = [...report.tags, ...(live?.top.tags ?? [])].map(({ tag }) => tag);
  const inside = [...details.filter(hasMatch), ...(live?.top.holds.filter(isHoldFound) ?? [])];
  return new Set([...names.filter((tag) => anyMatches([tag])), ...inside.map(({ tag }) => tag)]);
}
