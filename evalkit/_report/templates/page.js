// The page reads well without this script, which adds the choice of a seed and keeps the
// language in the address.
(() => {
  const root = document.documentElement;
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];

  const switches = all("[name=language]");
  const speak = (input) => {
    input.checked = true;
    root.lang = input.value;
    document.title = input.dataset.title;
  };
  const named = (text) => switches.find((input) => text.split("-")[0] === input.value);
  const follow = () => named(location.hash.slice(1));
  if (switches.length) speak(follow() ?? named(navigator.language) ?? switches[0]);
  // The browser looked for the address's target while its language was still hidden.
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
  addEventListener("hashchange", () => follow() && speak(follow()));
  for (const input of switches) {
    input.addEventListener("change", () => {
      speak(input);
      history.replaceState(null, "", `#${input.value}`);
    });
  }

  const marks = new Map();
  for (const mark of all("[data-seed]")) {
    if (!marks.has(mark.dataset.seed)) marks.set(mark.dataset.seed, []);
    marks.get(mark.dataset.seed).push(mark);
  }
  let chosen = null;
  let lit = null;

  function light(seed) {
    if (seed === lit) return;
    for (const mark of marks.get(lit) ?? []) mark.classList.remove("chosen");
    for (const mark of marks.get(seed) ?? []) mark.classList.add("chosen");
    for (const plot of all(".plot")) {
      plot.classList.toggle("choosing", plot.querySelector(".chosen") !== null);
    }
    lit = seed;
  }

  function choose(seed) {
    chosen = seed;
    light(seed);
    for (const row of all("tr[data-seed]")) {
      row.querySelector("button").setAttribute("aria-pressed", row.dataset.seed === seed);
    }
    revealChosen();
    for (const box of all(".choice")) {
      box.replaceChildren();
      if (seed === null) continue;
      const clear = document.createElement("button");
      clear.textContent = box.dataset.clear;
      clear.addEventListener("click", () => choose(null));
      box.append(`${box.dataset.seedWord} ${seed}`, clear);
    }
  }

  // Scrolls each long table to the chosen seed, and never the page. A hidden table cannot scroll,
  // so this is done again when the language changes.
  function revealChosen() {
    for (const box of all(".tall:has(.chosen)")) reveal(box, box.querySelector(".chosen"));
  }
  for (const input of switches) input.addEventListener("change", revealChosen);
  addEventListener("hashchange", revealChosen);

  function reveal(box, row) {
    const [inner, outer] = [row, box].map((element) => element.getBoundingClientRect());
    const head = box.querySelector("thead").offsetHeight;
    if (inner.top < outer.top + head || inner.bottom > outer.bottom) {
      box.scrollTop += inner.top - outer.top - outer.height / 2;
    }
  }

  // A line is thinner than a finger, so the search spreads out from where it landed.
  function seedNear({ clientX, clientY }, reach) {
    for (let radius = 0; radius <= reach; radius += 1) {
      for (let turn = 0; turn < (radius ? 8 : 1); turn += 1) {
        const x = clientX + radius * Math.cos((turn * Math.PI) / 4);
        const y = clientY + radius * Math.sin((turn * Math.PI) / 4);
        const mark = document.elementFromPoint(x, y)?.closest("[data-seed]");
        if (mark) return mark.dataset.seed;
      }
    }
    return null;
  }

  function step(event, seeds, from) {
    const at = seeds.indexOf(from);
    const next = (at + 1) % seeds.length;
    const previous = (Math.max(at, 0) || seeds.length) - 1;
    const to = {
      ArrowDown: next,
      ArrowRight: next,
      ArrowUp: previous,
      ArrowLeft: previous,
      Home: 0,
      End: seeds.length - 1,
    }[event.key];
    if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return false;
    event.preventDefault();
    choose(seeds[to]);
    return true;
  }

  function link(element, seedAt) {
    element.addEventListener("click", (event) => {
      const seed = seedAt(event, 18);
      choose(seed === chosen ? null : seed);
    });
    element.addEventListener("pointermove", (event) => {
      if (event.pointerType === "mouse") light(chosen ?? seedAt(event, 3));
    });
    element.addEventListener("pointerleave", () => light(chosen));
  }

  const seedsIn = (element) => [...new Set(all("[data-seed]", element).map((m) => m.dataset.seed))];

  for (const plot of all(".plot:has([data-seed])")) {
    const seeds = seedsIn(plot).sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    plot.tabIndex = 0;
    plot.setAttribute("role", "group");
    plot.setAttribute("aria-label", plot.closest("article").querySelector(".choice").dataset.keys);
    plot.addEventListener("keydown", (event) => step(event, seeds, chosen));
    link(plot, seedNear);
  }

  // A table is one stop for the Tab key, however many seeds it has.
  for (const body of all("tbody:has([data-seed])")) {
    const seeds = seedsIn(body);
    const rows = all("tr", body).map((row) => row.dataset.seed);
    const buttons = all("th", body).map((cell, index) => {
      const button = document.createElement("button");
      button.tabIndex = index ? -1 : 0;
      button.setAttribute("aria-pressed", false);
      button.append(...cell.childNodes);
      cell.append(button);
      return button;
    });
    const seedAt = (event) => event.target.closest("tr").dataset.seed;
    body.addEventListener("focusin", (event) => {
      for (const button of buttons) button.tabIndex = button === event.target ? 0 : -1;
    });
    body.addEventListener("keydown", (event) => {
      if (step(event, seeds, seedAt(event))) buttons[rows.indexOf(chosen)].focus();
    });
    link(body, seedAt);
  }

  addEventListener("keydown", (event) => event.key === "Escape" && choose(null));
  root.classList.add("scripted");
})();
