"use strict";

const byId = (id) => document.getElementById(id);
const REPLY_PAUSE = 400;
let board, cells, shown;

async function send(request) {
  byId("error").textContent = "";
  const hadFocus = byId("table").contains(document.activeElement);
  for (const button of byId("table").querySelectorAll("button")) button.disabled = true;
  try {
    const response = await fetch("/play", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(request),
    });
    const answer = await response.json();
    if (!response.ok) return fail(answer.error);
    shown = answer;
  } catch {
    return fail("The server does not answer. Your moves so far are saved.");
  }
  if ("action" in request && shown.before && shown.reply) {
    place(shown.before, null);
    await new Promise((done) => setTimeout(done, REPLY_PAUSE));
  }
  show();
  if (hadFocus) byId("table").querySelector("button:enabled")?.focus({ preventScroll: true });
}

function fail(text) {
  byId("error").textContent = text;
  byId("join").hidden = false;
  byId("table").hidden = true;
}

const answer = (more) => send({ pseudonym: shown.pseudonym, stamp: shown.stamp, ...more });

function place(pieces, reply) {
  cells.forEach((cell, at) => {
    const piece = board.pieces[pieces[at]];
    cell.className = piece ? `cell seat-${pieces[at]} ${piece}` : "cell";
    cell.classList.toggle("reply", at === reply);
    cell.setAttribute("aria-label", `${board.cells[at].name}, ${piece ?? "empty"}`);
  });
}

function control(text, more) {
  const button = document.createElement("button");
  button.textContent = text;
  button.onclick = () => answer(more);
  byId("controls").append(button);
}

function show() {
  byId("join").hidden = true;
  byId("table").hidden = false;
  byId("controls").replaceChildren();
  byId("progress").textContent =
    `${shown.pseudonym} · game ${shown.game} · your piece: ${board.pieces[shown.seat]}`;
  place(shown.pieces, shown.reply_cell);
  for (const move of shown.moves) {
    if (move.cell === null) {
      control(move.name, { action: move.action });
    } else {
      cells[move.cell].disabled = false;
      cells[move.cell].onclick = () => answer({ action: move.action });
    }
  }
  const ending = ["You lost.", "A draw.", "You won."][shown.outcome + 1];
  byId("status").textContent = {
    turn: `${shown.reply ? `Your opponent played ${shown.reply}. ` : ""}Your move.`,
    over: `${ending} ${shown.left} more to play.`,
    done: `${ending} That was the last game. Thank you.`,
  }[shown.status];
  if (shown.status === "over") control("Next game", {});
}

async function load() {
  board = await (await fetch("/board")).json();
  document.title = byId("title").textContent = board.name;
  byId("rules").textContent = board.rules;
  const [width, height] = ["x", "y"].map((axis) => Math.max(...board.cells.map((c) => c[axis])) + 1);
  byId("board").style.aspectRatio = width / height;
  cells = board.cells.map(({ name, x, y }) => {
    const cell = document.createElement("button");
    cell.title = cell.dataset.cell = name;
    cell.style.width = `${100 / width}%`;
    cell.style.left = `${(100 * x) / width}%`;
    cell.style.top = `${(100 * y) / height}%`;
    return cell;
  });
  byId("board").append(...cells);
}

const loaded = load();
byId("join").onsubmit = async (event) => {
  event.preventDefault();
  await loaded;
  send({ pseudonym: byId("pseudonym").value, join: true });
};
