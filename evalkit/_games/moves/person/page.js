"use strict";

const byId = (id) => document.getElementById(id);
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const REPLY_PAUSE = 400, RETRY_PAUSE = 1000, DOUBLE_CLICK = 700;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// What a reload must not lose. It is this tab's alone, so participants can share a computer.
const kept = JSON.parse(sessionStorage.getItem("evalkit") ?? "{}");
const keep = (more) => sessionStorage.setItem("evalkit", JSON.stringify(Object.assign(kept, more)));

// By this the server knows the tab that claimed a pseudonym, even if its code never arrived.
if (!kept.tab) keep({ tab: crypto.randomUUID() });

// `waiting` names what the page is waiting for, if anything.
let board, cells, shown, error, waiting, cursor = 0, usesKeyboard = false;
let language = kept.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
const say = (key, values) => board.words[language][key].replace(/{(\w+)}/g, (_, name) => values[name]);

// A move's time counts only while its position is on a visible page.
let since = null;
function time() {
  const now = performance.now();
  if (since !== null) keep({ spent: kept.spent + now - since });
  since = shown?.status === "turn" && !waiting && !document.hidden ? now : null;
}
document.addEventListener("visibilitychange", time);
addEventListener("pagehide", time);

async function post(request) {
  for (;;) {
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch("/play", { method: "POST", headers, body: JSON.stringify(request) });
      // A server that is stopping answers 503. A repeated move is harmless: it names its position.
      if (response.status !== 503) return await response.json();
    } catch {}
    waiting = "action" in request ? "offline_move" : "offline";
    describe();
    await pause(RETRY_PAUSE);
  }
}

// When the port comes to serve other games, the old board must go, with any click made on it.
function reloadsFor({ sitting }) {
  if (!sitting || sitting === board.sitting) return false;
  location.reload();
  return true;
}

async function watchSitting() {
  if (document.hidden || waiting || shown?.status === "done") return;
  const response = await fetch("/sitting").catch(() => null);
  if (response?.ok) reloadsFor(await response.json());
}

// The board may appear under the pointer between the two clicks of a double click on a button.
let pressed = null;
function isSecondClick(event) {
  const isSamePlace = pressed && Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) < 5;
  return event.detail > 1 || (event.detail > 0 && isSamePlace && event.timeStamp - pressed.timeStamp < DOUBLE_CLICK);
}
document.addEventListener("click", (event) => {
  if (event.detail > 0 && !event.target.closest("#board")) pressed = event;
}, true);

async function send(request, cell = null) {
  if (waiting) return;
  [waiting, error] = ["action" in request ? "thinking" : "preparing", null];
  time();
  if (shown) place(shown.pieces.map((piece, at) => (at === cell ? shown.seat : piece)), null);
  describe();
  const answer = await post({
    sitting: board.sitting, tab: kept.tab, pseudonym: kept.pseudonym, code: kept.code, seconds: kept.spent / 1000, ...request,
  });
  if (reloadsFor(answer)) return;
  if (answer.error) {
    keep({ sitting: null });
    [shown, error] = [null, answer.errors ?? { [language]: answer.error }];
    byId("code-row").hidden = !answer.needs_code;
  } else {
    if ("action" in request && answer.before && answer.reply) {
      place(answer.before, null);
      await pause(REPLY_PAUSE);
    }
    shown = answer;
    const spent = kept.stamp === shown.stamp ? kept.spent : 0;
    byId("pseudonym").value = shown.pseudonym;
    keep({ pseudonym: shown.pseudonym, code: shown.code, stamp: shown.stamp, spent });
  }
  waiting = null;
  show();
  time();
  // The focus never lands on a move by itself, so that no key plays one that nobody chose.
  if (shown && usesKeyboard && "stamp" in request) {
    const button = byId("controls").firstChild;
    if (button) button.focus();
    else if (!byId("board").contains(document.activeElement)) byId("board").focus();
  }
}

function moveAt(at) {
  if (waiting || !shown) return undefined;
  const sameColumn = (cell) => board.drops && board.cells[cell]?.x === board.cells[at].x;
  return shown.moves.find(({ cell }) => cell === at || sameColumn(cell));
}

const pieceName = (seat) => say(seat < 0 ? "empty" : `piece_${seat}`);

function place(pieces, reply) {
  const rows = [...new Set(board.cells.map(({ y }) => y))];
  cells.forEach((cell, at) => {
    const seat = pieces[at], move = moveAt(at), { x, y } = board.cells[at];
    cell.className = seat < 0 ? "cell" : `cell seat-${seat} ${board.pieces[seat]}`;
    cell.classList.toggle("reply", at === reply);
    cell.classList.toggle("open", move?.cell === at);
    cell.setAttribute("aria-disabled", !move);
    const where = { row: rows.indexOf(y) + 1, column: Math.floor(x) + 1, piece: pieceName(seat) };
    cell.setAttribute("aria-label", say("place", where));
  });
}

const forcedPass = () => shown.moves.find(({ cell }) => cell === null);

function status() {
  if (waiting || !shown) return waiting ? [say(waiting)] : [];
  if (shown.status !== "turn") return [say(["lost", "drew", "won"][shown.outcome + 1]), say(shown.status, shown)];
  if (forcedPass()) return [say("must_pass")];
  const reply = shown.reply === "pass" ? "passed" : shown.reply_cell !== null && "replied";
  return reply ? [say(reply), say("turn")] : [say("turn")];
}

function control(key, request) {
  const button = Object.assign(document.createElement("button"), { textContent: say(key) });
  button.onclick = (event) => event.detail > 1 || send({ stamp: shown.stamp, ...request });
  byId("controls").append(button);
}

function describe() {
  byId("error").textContent = error ? error[language] ?? Object.values(error)[0] : "";
  byId("status").textContent = status().join(" ");
  byId("board").setAttribute("aria-busy", Boolean(waiting));
  byId("board").classList.toggle("no-move", Boolean(shown && !waiting && forcedPass()));
  byId("controls").replaceChildren();
  if (!shown || waiting) return;
  if (forcedPass()) control("pass", { action: forcedPass().action });
  if (shown.status === "over") control("next", {});
}

const otherLanguage = () => Object.keys(board.words).find((code) => code !== language);

function show() {
  document.documentElement.lang = language;
  document.title = say("name");
  for (const part of document.querySelectorAll("[data-says]")) part.textContent = say(part.dataset.says);
  Object.assign(byId("language"), { lang: otherLanguage(), textContent: board.words[otherLanguage()].language });
  byId("board").setAttribute("aria-label", say("board"));
  byId("join").hidden = Boolean(shown || waiting);
  for (const id of ["board", "help", "progress"]) byId(id).hidden = !shown;
  byId("count").hidden = !(shown && board.counts_pieces);
  describe();
  if (!shown) return;
  const count = (seat) => shown.pieces.filter((piece) => piece === seat).length;
  byId("count").textContent = say("count", { own: count(shown.seat), other: count(1 - shown.seat) });
  byId("progress").textContent = say("progress", { ...shown, piece: pieceName(shown.seat) });
  byId("resume").textContent = say("resume", shown);
  if (!waiting) place(shown.pieces, shown.reply_cell);
}

function aim(at) {
  const target = at === null ? undefined : moveAt(at)?.cell;
  cells.forEach((cell, other) => cell.classList.toggle("aimed", other === target));
}

function makeCell({ name, x, y }, at, width, height) {
  const cell = document.createElement("button");
  cell.dataset.cell = name;
  cell.tabIndex = at === cursor ? 0 : -1;
  Object.assign(cell.style, { width: `${100 / width}%`, left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%` });
  cell.onclick = (event) => {
    const move = moveAt(at);
    if (move && !isSecondClick(event)) send({ stamp: shown.stamp, action: move.action }, move.cell);
  };
  cell.onfocus = () => {
    cells[cursor].tabIndex = -1;
    cells[(cursor = at)].tabIndex = 0;
    aim(at);
  };
  cell.onmouseenter = () => aim(at);
  cell.onmouseleave = cell.onblur = () => aim(null);
  return cell;
}

// The nearest cell in that direction; on the cat's board, rows are shifted by half a cell.
function neighbour([right, down]) {
  const from = board.cells[cursor];
  const distance = ({ x, y }) => {
    const along = (x - from.x) * right + (y - from.y) * down;
    const isInLine = down || y === from.y;
    return along > 0 && isInLine ? 10 * along + Math.abs(Math.floor(x) - Math.floor(from.x)) : Infinity;
  };
  return board.cells.reduce((best, cell, at) => (distance(cell) < distance(board.cells[best]) ? at : best), cursor);
}

document.addEventListener("keydown", (event) => {
  usesKeyboard = true;
  if (event.repeat && [" ", "Enter"].includes(event.key) && shown) event.preventDefault();
  if (!shown || !(event.key in ARROWS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  cells[cells.includes(document.activeElement) ? neighbour(ARROWS[event.key]) : cursor].focus();
});
// A mouse gives no button the focus: Space would press it again.
document.addEventListener("mousedown", (event) => {
  usesKeyboard = false;
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});

async function load() {
  board = await (await fetch("/board")).json();
  const [width, height] = ["x", "y"].map((axis) => Math.max(...board.cells.map((c) => c[axis])) + 1);
  byId("board").style.setProperty("--shape", width / height);
  cursor = Math.floor(board.cells.length / 2);
  cells = board.cells.map((cell, at) => makeCell(cell, at, width, height));
  byId("board").append(...cells);
  byId("language").onclick = () => {
    keep({ language: (language = otherLanguage()) });
    show();
  };
  byId("leave").onclick = () => {
    shown = since = null;
    sessionStorage.setItem("evalkit", JSON.stringify({ language }));
    location.reload();
  };
  byId("join").onsubmit = (event) => {
    event.preventDefault();
    if (waiting) return;
    const pseudonym = byId("pseudonym").value;
    const code = byId("code").value || (pseudonym === kept.pseudonym ? kept.code : "");
    keep({ sitting: board.sitting, pseudonym, code });
    send({ join: true });
  };
  byId("pseudonym").value = kept.pseudonym ?? "";
  if (kept.sitting === board.sitting) send({ join: true });
  setInterval(watchSitting, 2 * RETRY_PAUSE);
  show();
}

load();
