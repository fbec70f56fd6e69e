// State and drawing of the viewer. Pairs are [x, y] for pixels and [column, row] for views.

const getElement = (id) => document.getElementById(id);
const clamp = (value, minimum, maximum) => Math.min(Math.max(value, minimum), maximum);
const formatPercent = (fraction) => `${100 * fraction}%`;

const [viewport, canvas] = ["viewport", "canvas"].map(getElement);
const [aperture, focus] = ["aperture", "focus"].map(getElement);
const scene = JSON.parse(getElement("scene").textContent);
const { grid, referenceView, viewSize, canvasSize, margin, disparityMapSize: mapSize } = scene;
const images = [...getElement("views").children];
const disparityMap = atob(scene.disparityMap);
const center = grid.map((count) => (count - 1) / 2);

let viewpoint = referenceView;
let focusPoint; // in canvas pixels
let renderImage;
let isFramePending = false;

/** Return `pixel` plus the parallax of a point at `disparity` from view `from` to view `to`. */
function projectPixel(pixel, disparity, from, to) {
  const [dx, dy] = to.map((value, i) => value - from[i]);
  return scene.parallax.map(([a, b], i) => pixel[i] + disparity * (a * dx + b * dy));
}

/** Return the disparity at a pixel of the reference view. */
function getDisparity(pixel) {
  const [x, y] = mapSize.map((n, i) => clamp(Math.floor((pixel[i] / viewSize[i]) * n), 0, n - 1));
  const level = disparityMap.charCodeAt(y * mapSize[0] + x) / 255;
  const { min, max } = scene.focusSlider;
  return min + level * (max - min);
}

const clampToCanvas = (pixel) => pixel.map((value, i) => clamp(value, 0, canvasSize[i] - 1));
const addMargin = (pixel) => pixel.map((value, i) => value + margin[i]);

/** Focus on a pixel of the reference view, and mark it. */
function focusOnReferencePixel(pixel) {
  focus.value = getDisparity(pixel);
  const centralPixel = projectPixel(pixel, focus.valueAsNumber, referenceView, center);
  focusPoint = clampToCanvas(centralPixel.map((value, i) => value - margin[i]));
  requestRedraw();
}

/** Focus on what a canvas pixel displays from the current viewpoint. */
function focusOnCanvasPixel(pixel) {
  const viewPixel = projectPixel(addMargin(pixel), focus.valueAsNumber, center, viewpoint);
  const disparity = getDisparity(addMargin(pixel));
  focusOnReferencePixel(projectPixel(viewPixel, disparity, viewpoint, referenceView));
}

/** Move the focus point by `offset` canvas pixels, and focus on it. */
function moveFocusPoint(offset) {
  focusPoint = clampToCanvas(focusPoint.map((value, i) => value + offset[i]));
  const pixel = addMargin(focusPoint);
  focus.value = getDisparity(projectPixel(pixel, getDisparity(pixel), center, referenceView));
  requestRedraw();
}

function setViewpoint(position) {
  viewpoint = position.map((value, i) => clamp(value, 0, grid[i] - 1));
  requestRedraw();
}

/** Move the viewpoint from `origin` by `offset`: [right, down] on screen, in view steps. */
function moveViewpoint(origin, offset) {
  const [[a, b], [c, d]] = scene.parallax;
  const steps = [a * offset[0] + c * offset[1], b * offset[0] + d * offset[1]];
  // A single row or column responds to either direction.
  if (grid.includes(1)) steps.fill(steps[0] + steps[1]);
  setViewpoint(origin.map((value, i) => value + steps[i]));
}

function drawEpis() {
  const [x, y] = focusPoint.map(Math.floor);
  const [column, row] = viewpoint.map(Math.round);
  const [[columns, rows], [width, height], [left, top]] = [grid, canvasSize, margin];
  if (columns > 1) {
    const epi = Object.assign(getElement("horizontal-epi"), { width, height: columns });
    for (let c = 0; c < columns; c++) {
      const image = images[row * columns + c];
      epi.getContext("2d").drawImage(image, left, top + y, width, 1, 0, c, width, 1);
    }
    getElement("row-text").textContent = top + y;
  }
  if (rows > 1) {
    const epi = Object.assign(getElement("vertical-epi"), { width: rows, height });
    for (let r = 0; r < rows; r++) {
      const image = images[r * columns + column];
      epi.getContext("2d").drawImage(image, left + x, top, 1, height, r, 0, 1, height);
    }
    getElement("column-text").textContent = left + x;
  }
}

function drawFrame() {
  const radius = aperture.valueAsNumber * Math.hypot(...center);
  renderImage(viewpoint, radius, focus.valueAsNumber);
  drawEpis();
  getElement("aperture-text").textContent = `${Math.round(100 * aperture.valueAsNumber)}%`;
  getElement("focus-text").textContent = `${focus.valueAsNumber.toFixed(2)} px`;
  viewport.style.setProperty("--x", formatPercent(focusPoint[0] / canvasSize[0]));
  viewport.style.setProperty("--y", formatPercent(focusPoint[1] / canvasSize[1]));
  const [width, height] = grid.map((count) => (count > 1 ? (2 * radius) / count : 0));
  Object.assign(getElement("viewpoint").style, {
    left: formatPercent((viewpoint[0] + 0.5) / grid[0]),
    top: formatPercent((viewpoint[1] + 0.5) / grid[1]),
    width: formatPercent(width),
    height: formatPercent(height),
  });
}

function requestRedraw() {
  if (isFramePending) return;
  isFramePending = true;
  requestAnimationFrame(() => {
    isFramePending = false;
    drawFrame();
  });
}

async function initializeViewer() {
  const gl = canvas.getContext("webgl2", { antialias: false, preserveDrawingBuffer: true });
  if (!gl) throw new Error("Open this file in a browser with WebGL 2 to look around and refocus.");
  await Promise.all(images.map((image) => image.decode())).catch(() => {
    throw new Error("The views in this file cannot be decoded. Download or copy it again.");
  });
  renderImage = createRenderer(gl, images, scene);
  // Mobile browsers discard the WebGL context of a background page.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => {
    renderImage = createRenderer(gl, images, scene);
    requestRedraw();
  });
  focusOnReferencePixel(scene.subject);
  drawFrame();
  document.querySelector("main").removeAttribute("aria-busy");
}
