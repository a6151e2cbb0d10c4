// Saves a table from the files that the page carries, and a figure from its inline SVG.
(() => {
  const files = JSON.parse(document.getElementById("downloads").textContent);
  const PROPERTIES = ["fill", "fill-opacity", "stroke", "stroke-opacity", "stroke-width",
    "stroke-dasharray", "stroke-linecap", "stroke-linejoin", "opacity", "font", "text-anchor"];

  function save(name, blob) {
    const link = Object.assign(document.createElement("a"), { download: name });
    link.href = URL.createObjectURL(blob);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  // A saved figure has no style sheet, so each mark takes its style along. The copy is styled
  // outside the figure and in the light theme, so that it is the same for every reader.
  function standalone(figure) {
    const svg = figure.querySelector("svg").cloneNode(true);
    const stage = Object.assign(document.createElement("div"), { className: "light unseen" });
    for (const mark of svg.querySelectorAll(".chosen")) mark.classList.remove("chosen");
    document.body.append(stage);
    stage.append(svg);
    // A shared shape under <defs> takes its colours from each <use>.
    const marks = [...svg.querySelectorAll("[class]")].map((mark) => {
      const style = getComputedStyle(mark);
      const names = mark.closest("defs") ? ["stroke-linejoin"] : PROPERTIES;
      return [mark, names.map((name) => `${name}:${style.getPropertyValue(name)}`).join(";")];
    });
    stage.remove();
    for (const [mark, style] of marks) mark.setAttribute("style", style);
    const { width, height } = svg.viewBox.baseVal;
    svg.setAttribute("width", `${width}pt`);
    svg.setAttribute("height", `${height}pt`);
    svg.setAttribute("style", "background:#fff;white-space:pre");
    return new XMLSerializer().serializeToString(svg);
  }

  async function png(source) {
    const image = new Image();
    image.src = `data:image/svg+xml,${encodeURIComponent(source)}`;
    await image.decode();
    const canvas = document.createElement("canvas");
    const scale = 300 / 96;
    [canvas.width, canvas.height] = [image.width * scale, image.height * scale];
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return new Promise((done) => canvas.toBlob(done));
  }

  for (const button of document.querySelectorAll("[data-file]")) {
    button.addEventListener("click", async () => {
      const name = button.dataset.file;
      const figure = button.closest("figure");
      const text = figure
        ? standalone(figure)
        : (files[name] ?? files[`${button.closest("article").lang}/${name}`]);
      save(name, name.endsWith(".png") ? await png(text) : new Blob([text]));
    });
  }
})();
