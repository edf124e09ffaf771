// Where the figures come from: the file itself, or else the server, every two seconds.

import { archive, savedPage } from "./archive.js";
import { askedRange } from "./range.js";
import { chosen } from "./view.js";

const POLL_MS = 2000;
const LATE_MS = { now: 8000, range: 30_000 };
const PATIENCE_MS = 60_000;
const NO_ANSWER = "The server does not answer";
/** A range that is past, or longer than this, changes slowly and may cost the server much. */
const SHORT_RANGE = 1800;
const SLOW_POLL = 30;
/** Figures older than this, in seconds, are not called live. */
const FRESH = 10;

export const feed = {
  /** @type {Page | null} */
  page: null,
  isLive: archive === null,
  isPaused: false,
  /** No answer has come since the pause ended. */
  isResuming: false,
  /** Of `page.live.top`, in Unix seconds by the browser's clock. */
  receivedAt: 0,
  /** Why the latest request brought nothing. @type {string | null} */
  failure: null,
};

/** What `feed.page` answers, and when it came. */
const answered = { range: "", query: "", at: 0 };
/** @type {{ query: string, control: AbortController } | null} */
let request = null;

function rangeQuery() {
  const pairs = Object.entries(askedRange()).map(([name, value]) => [name, String(value)]);
  return String(new URLSearchParams(pairs));
}

/** The server lists the opened tag and those searched for, however little they hold. */
function wholeQuery() {
  const query = new URLSearchParams(rangeQuery());
  for (const name of /** @type {const} */ (["tag", "search"])) {
    const value = chosen(name);
    if (value !== null) query.set(name, value.slice(0, 600));
  }
  return String(query);
}

/** The figures are still those of the range before. */
export function isLoading() {
  return feed.isLive && feed.page !== null && answered.range !== rangeQuery();
}

export function isFresh() {
  return !feed.failure && !feed.isResuming && Date.now() / 1000 - feed.receivedAt < FRESH;
}

/**
 * Brings `feed` up to date with the link and the server.
 * @param {() => void} onChange called when the server has answered or failed to
 */
export async function refresh(onChange) {
  if (archive) {
    feed.page = savedPage(archive, askedRange());
    return;
  }
  const [range, query, { page }] = [rangeQuery(), wholeQuery(), feed];
  if (request?.query === query) return;
  request?.control.abort();
  request = null;
  if (feed.isPaused && !isLoading()) return;

  const control = new AbortController();
  request = { query, control };
  const age = Date.now() / 1000 - answered.at;
  const isCurrent = page && query === answered.query && age < SLOW_POLL && changesSlowly(page);
  const path = isCurrent ? "api/top" : `api/page${query && `?${query}`}`;
  // A sidecar may be slow just when it is needed, so a late answer is still waited for.
  const sayLate = () => {
    feed.failure = NO_ANSWER;
    onChange();
  };
  const late = setTimeout(sayLate, range && !isCurrent ? LATE_MS.range : LATE_MS.now);
  const signal = AbortSignal.any([control.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const answer = await askServer(path, signal);
  clearTimeout(late);
  if (control.signal.aborted) return;
  request = null;
  if (typeof answer === "string") {
    feed.failure = answer;
  } else if (!feed.isPaused || isLoading()) {
    const receivedAt = Date.now() / 1000;
    Object.assign(feed, { failure: null, isResuming: false, receivedAt });
    if (isCurrent && page.live) {
      page.live.top = /** @type {Top} */ (answer);
    } else {
      feed.page = /** @type {Page} */ (answer);
      Object.assign(answered, { range, query, at: receivedAt });
    }
  }
  onChange();
}

/** @param {Page} page */
function changesSlowly({ since, until, live }) {
  const isPast = (askedRange().until ?? Infinity) < (live?.latest ?? 0) - SLOW_POLL;
  return isPast || until - since > SHORT_RANGE;
}

/** @param {() => void} onChange also called with no answer, as the figures age */
export function follow(onChange) {
  const poll = () => {
    if (document.hidden) return;
    if (feed.isPaused || !isFresh()) onChange();
    refresh(onChange);
  };
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", poll);
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<object | string>} the answer, or why there is none
 */
async function askServer(path, signal) {
  // `fetch` refuses a URL with a password in it. The browser sends the one that it has by itself.
  const url = new URL(path, location.origin + location.pathname);
  try {
    const response = await fetch(url, { signal });
    if (response.ok) return await response.json();
    if (response.status === 401) return "The server does not accept the token";
    const why = (await response.text()).trim().slice(0, 300).replace(/\.$/, "");
    return `The server answers with ${response.status}${why && `: ${why}`}`;
  } catch {
    return NO_ANSWER;
  }
}
