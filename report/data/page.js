"use strict";
// Hands each chart to Plotly, and works the page's controls and its links to details.
const shared = JSON.parse(document.getElementById("shared").textContent);
const overview = document.getElementById("overview");
const detail = document.getElementById("detail");

// Named one by one, as Plotly's own set has a button that uploads the chart.
const PANNING = ["zoomIn2d", "zoomOut2d", "resetScale2d"];
const BUTTONS = {
  chart: ["toImage"],
  space: ["resetCameraLastSave3d", "toImage"],
  photo: ["pan2d", ...PANNING],
  map: PANNING,
  globe: PANNING,
};

async function draw(plot) {
  const block = plot.closest(".block");
  const chart = JSON.parse(block.querySelector("script").textContent);
  const backdrop = structuredClone(shared.backdrops[chart.backdrop]);
  const traces = [...backdrop.map((trace, i) => ({ ...trace, ...chart.tints[i] })), ...chart.traces];
  const fast = traces.filter((trace) => trace.type === "scattergl");
  if (fast.length && !document.createElement("canvas").getContext("webgl")) {
    for (const trace of fast) trace.type = "scatter";
  }
  const isMap = chart.kind === "map" || chart.kind === "globe";
  await Plotly.newPlot(plot, traces, { template: shared.theme, ...chart.layout }, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [BUTTONS[chart.kind]],
    displayModeBar: isMap || "hover",
    scrollZoom: isMap || "gl3d",
    showTips: false,
    plotGlPixelRatio: isMap ? Math.min(Math.max(devicePixelRatio, 1), 2) : 2,
  });
  plot.on("plotly_click", ({ points }) => {
    if (points[0].customdata) location.hash = points[0].customdata;
  });
  for (const button of block.querySelectorAll(".zoom")) {
    button.onclick = () => Plotly.relayout(plot, structuredClone(chart.zooms[button.textContent]));
  }
  if (chart.kind === "globe") offerTiles(plot, block);
  if (chart.kind === "space") offerRotation(plot, block.querySelector(".rotate"));
}

function offerTiles(plot, block) {
  const box = block.querySelector(".tiles");
  const update = () => {
    block.querySelector(".attribution").hidden = !box.checked;
    Plotly.relayout(plot, { images: box.checked ? tilesInView(plot) : [] });
  };
  box.onchange = update;
  plot.on("plotly_relayout", (change) => {
    if (box.checked && !("images" in change)) update();
  });
  if (box.checked) update();
}

// The axes are in degrees. From zoom 5 on, a Mercator tile is near enough to linear in them.
function tilesInView(plot) {
  const [west, east] = plot.layout.xaxis.range;
  const [south, north] = plot.layout.yaxis.range;
  const zoom = Math.min(Math.floor(Math.log2((360 / (east - west)) * (plot.clientWidth / 256))), 19);
  if (!(zoom >= 5)) return [];
  const count = 2 ** zoom;
  const radians = Math.PI / 180;
  const column = (lon) => Math.floor(((lon + 180) / 360) * count);
  const row = (lat) => {
    const height = Math.asinh(Math.tan(Math.max(-85, Math.min(lat, 85)) * radians));
    return Math.floor(((1 - height / Math.PI) / 2) * count);
  };
  const top = (y) => Math.atan(Math.sinh(Math.PI * (1 - (2 * y) / count))) / radians;
  const tiles = [];
  for (let x = column(west); x <= column(east); x++) {
    for (let y = row(north); y <= row(south); y++) {
      const address = { z: zoom, x: ((x % count) + count) % count, y };
      tiles.push({
        source: shared.tiles.replace(/{([xyz])}/g, (_, name) => address[name]),
        xref: "x", x: (x / count) * 360 - 180, sizex: 360 / count,
        yref: "y", y: top(y), sizey: top(y) - top(y + 1),
        sizing: "stretch", layer: "below",
      });
    }
  }
  return tiles;
}

function offerRotation(plot, box) {
  box.checked = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  for (const touch of ["pointerdown", "wheel"]) {
    plot.addEventListener(touch, () => (box.checked = false), { passive: true });
  }
  const turn = async () => {
    const { top, bottom } = plot.getBoundingClientRect();
    if (box.checked && bottom > 0 && top < innerHeight) {
      const { x, y, z } = plot.layout.scene.camera.eye;
      const [cos, sin] = [Math.cos(0.015), Math.sin(0.015)];
      await Plotly.relayout(plot, { "scene.camera.eye": { x: x * cos - y * sin, y: x * sin + y * cos, z } });
    }
    setTimeout(() => requestAnimationFrame(turn), 30);
  };
  turn();
}

// One chart at a time, so that the page answers meanwhile.
let drawing = Promise.resolve();
function drawVisible() {
  for (const plot of document.querySelectorAll(".plot")) {
    drawing = drawing.then(async () => {
      if (plot.data || !plot.offsetParent || plot.closest("details:not([open])")) return;
      await new Promise((resume) => setTimeout(resume));
      if (plot.offsetParent) await draw(plot).catch(console.error);
    });
  }
}

let shown = null;
let overviewScroll = 0;
function route() {
  const source = document.getElementById(`detail-${location.hash.slice(1)}`);
  if (source !== shown) {
    if (!shown) overviewScroll = scrollY;
    shown = source;
    // A browser keeps only a few WebGL contexts.
    const plots = [...document.querySelectorAll(".js-plotly-plot")];
    drawing = drawing.then(() => plots.forEach((plot) => Plotly.purge(plot)));
    detail.innerHTML = source ? source.textContent : "";
    detail.hidden = !source;
    overview.hidden = !!source;
    scrollTo(0, source ? 0 : overviewScroll);
  }
  drawVisible();
}

addEventListener("toggle", drawVisible, true);
addEventListener("hashchange", route);
addEventListener("DOMContentLoaded", route);
drawVisible();
