// Pointer and keyboard input of the viewer, saving, and the animation that plays on opening.

const DRAG_THRESHOLD_PX = { mouse: 6, touch: 14 };
const FULL_DRAG_FRACTION = 0.5; // a drag over this fraction of the width crosses the whole grid
const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FOCUS_POINT_STEP_FRACTION = 0.02; // of the canvas's longer side, per key press
const FOCUSING_APERTURE = 0.5;
const INTRO_MS = 4800;
const INTRO_REVOLUTIONS = 3;

let isIntroPlaying = false;

/** Orbit the viewpoint to show the parallax, and end where it started. */
function playIntroAnimation() {
  isIntroPlaying = !matchMedia("(prefers-reduced-motion: reduce)").matches;
  let startTime;
  requestAnimationFrame(function drawIntroFrame(time) {
    if (!isIntroPlaying) return;
    const progress = (time - (startTime ??= time)) / INTRO_MS;
    if (progress >= 1) return stopIntroAnimation();
    const angle = 2 * Math.PI * INTRO_REVOLUTIONS * progress;
    const amplitude = Math.min(1, 6 * progress, 6 * (1 - progress));
    const direction = [Math.sin(angle), Math.cos(angle)];
    const orbit = center.map((radius, i) => radius * (1 + direction[i]));
    setViewpoint(referenceView.map((value, i) => value + amplitude * (orbit[i] - value)));
    requestAnimationFrame(drawIntroFrame);
  });
}

function stopIntroAnimation() {
  if (isIntroPlaying) setViewpoint(referenceView);
  isIntroPlaying = false;
}

/** Focusing has no visible effect through a closed aperture. */
function openClosedAperture() {
  if (aperture.valueAsNumber === 0) aperture.value = FOCUSING_APERTURE;
}

function saveImage() {
  drawFrame();
  canvas.toBlob((blob) => {
    const attributes = { href: URL.createObjectURL(blob), download: `${document.title}.png` };
    Object.assign(document.createElement("a"), attributes).click();
  });
}

/** Return the position of a pointer event in `element`, where the element measures `size`. */
function getPointerPosition(event, element, size) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [((event.clientX - left) / width) * size[0], ((event.clientY - top) / height) * size[1]];
}

function addViewportHandlers() {
  let drag = null;
  viewport.onpointerdown = (event) => {
    if (!event.isPrimary || event.button !== 0) return;
    viewport.setPointerCapture(event.pointerId);
    drag = { start: event, viewpoint, hasMoved: false };
  };
  viewport.onpointermove = (event) => {
    if (!drag || !event.isPrimary) return;
    const delta = [drag.start.clientX - event.clientX, drag.start.clientY - event.clientY];
    const threshold = DRAG_THRESHOLD_PX[event.pointerType] ?? DRAG_THRESHOLD_PX.touch;
    drag.hasMoved ||= Math.hypot(...delta) > threshold;
    if (!drag.hasMoved) return;
    viewport.classList.add("dragging");
    // The foreground follows the pointer.
    const stepsPerPixel = (Math.max(...grid) - 1) / (FULL_DRAG_FRACTION * viewport.clientWidth);
    moveViewpoint(drag.viewpoint, delta.map((pixels) => pixels * stepsPerPixel));
  };
  viewport.onpointerup = (event) => {
    if (!drag || drag.hasMoved || !event.isPrimary) return;
    focusOnCanvasPixel(getPointerPosition(drag.start, canvas, canvasSize));
    openClosedAperture();
  };
  viewport.onlostpointercapture = () => {
    drag = null;
    viewport.classList.remove("dragging");
  };
}

function addViewGridHandlers() {
  const viewGrid = getElement("view-grid");
  const selectView = (event) =>
    setViewpoint(getPointerPosition(event, viewGrid, grid).map(Math.floor));
  viewGrid.onpointerdown = (event) => {
    if (event.button !== 0) return;
    viewGrid.setPointerCapture(event.pointerId);
    selectView(event);
  };
  viewGrid.onpointermove = (event) => {
    if (viewGrid.hasPointerCapture(event.pointerId)) selectView(event);
  };
}

function addKeyboardHandlers() {
  // A slider takes the arrow keys only if it was reached by keyboard.
  let isSliderClicked = false;
  document.querySelector("form").onpointerdown = () => {
    isSliderClicked = true;
  };
  document.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Tab") isSliderClicked = false;
    if (event.key.toLowerCase() === "s" && !event.repeat) saveImage();
    const direction = KEY_STEPS[event.key];
    if (!direction || (event.target.matches("input") && !isSliderClicked)) return;
    event.preventDefault();
    if (!event.shiftKey) return moveViewpoint(viewpoint, direction);
    const stepPixels = Math.ceil(FOCUS_POINT_STEP_FRACTION * Math.max(...canvasSize));
    moveFocusPoint(direction.map((sign) => sign * stepPixels));
    openClosedAperture();
  };
}

function addEventHandlers() {
  for (const type of ["pointerdown", "keydown", "input"]) {
    document.addEventListener(type, stopIntroAnimation, { capture: true });
  }
  addViewportHandlers();
  addViewGridHandlers();
  addKeyboardHandlers();
  getElement("save").onclick = saveImage;
  // Once the user has set the aperture, the focus slider leaves it as it is.
  let isApertureSet = false;
  aperture.oninput = () => {
    isApertureSet = true;
    requestRedraw();
  };
  focus.oninput = () => {
    if (!isApertureSet) openClosedAperture();
    requestRedraw();
  };
}
