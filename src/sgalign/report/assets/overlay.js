// What is drawn with strokes: the ground, lines, markers, names and the scale bar. Places are in CSS pixels.
"use strict";

const SCALE_BAR_PX = 90;
const GRID_SQUARES = 5;
const ARROWHEAD_PX = 9;
const MIN_ARROW_PX = 30; // a shorter move is drawn this long, and its name gives the true length
const LINE_HEIGHT_PX = 14;
const LINE_BOW = 0.12; // lines arch by this share of their length, so that parallel ones stay apart from the scene
const MAX_NAME_LENGTH = 40;

// The largest of 1, 2, 5, 10, 20... that is at most `value`.
function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [5, 2, 1].find((step) => step * power <= value * (1 + 1e-9));
}

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

class Sketch {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  clear({ width, height }) {
    this.canvas.width = Math.ceil(width * devicePixelRatio);
    this.canvas.height = Math.ceil(height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.context, { font: "600 11.5px system-ui, sans-serif", lineCap: "round", lineJoin: "round" });
    Object.assign(this, { width, height, ink: themeColour("ink"), paper: themeColour("card") });
    this.nameBoxes = [{ x: width - SCALE_BAR_PX / 2, y: height - LINE_HEIGHT_PX, half: SCALE_BAR_PX / 2 + 14 }];
  }

  shows([x, y]) {
    return x >= 0 && y >= 0 && x <= this.width && y <= this.height;
  }

  polyline(places, colour, width = 1) {
    const { context } = this;
    context.beginPath();
    for (const [x, y] of places) context.lineTo(x, y);
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  // A tiled patch of ground under the box from `low` to `high`. `project` takes view coordinates to pixels.
  grid(low, high, project) {
    const [widthM, depthM] = [0, 1].map((axis) => high[axis] - low[axis]);
    if (!widthM || !depthM) return;
    const step = roundDown(Math.max(widthM, depthM) / GRID_SQUARES);
    const at = (x, y) => project([low[0] + x, low[1] + y, 0]);
    const colour = themeColour("grid");
    this.polyline([at(0, 0), at(widthM, 0), at(widthM, depthM), at(0, depthM), at(0, 0)], colour);
    Object.assign(this.context, { fillStyle: themeColour("wash") }).fill();
    for (let x = step; x < widthM; x += step) this.polyline([at(x, 0), at(x, depthM)], colour);
    for (let y = step; y < depthM; y += step) this.polyline([at(0, y), at(widthM, y)], colour);
  }

  link(from, to, colour, width) {
    const { context } = this;
    const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
    context.beginPath();
    context.moveTo(from[0], from[1]);
    context.quadraticCurveTo((from[0] + to[0]) / 2, (from[1] + to[1]) / 2 - LINE_BOW * length, to[0], to[1]);
    Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
  }

  // A straight arrow, since a bow would read as a lift, and an `arc` for the turn.
  motion(start, end, arc) {
    const length = Math.hypot(end[0] - start[0], end[1] - start[1]);
    if (arc) this.arrow(arc, 1.5);
    if (arc && length < 1) return;
    const stretch = Math.max(MIN_ARROW_PX / (length || 1), 1) / 2;
    const along = (share) => [0, 1].map((i) => (start[i] + end[i]) / 2 + share * (end[i] - start[i]));
    this.arrow([along(-stretch), along(stretch)], 2.5);
    for (const [x, y] of [-stretch, stretch].map(along)) this.nameBoxes.push({ x, y, half: ARROWHEAD_PX });
  }

  // Ink on a rim of paper shows against anything, in either theme.
  arrow(places, width) {
    const [[lastX, lastY], [x, y]] = places.slice(-2);
    const heading = Math.atan2(y - lastY, x - lastX);
    const barb = (side) => [x - ARROWHEAD_PX * Math.cos(heading + side), y - ARROWHEAD_PX * Math.sin(heading + side)];
    const path = [...places, barb(-0.45), [x, y], barb(0.45)];
    this.polyline(path, this.paper, width + 3);
    this.polyline(path, this.ink, width);
  }

  ring([x, y], radius) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(this.context, { strokeStyle: this.ink, lineWidth: 1.5 }).stroke();
  }

  marker([x, y], colour, radius, outline = this.paper) {
    const { context } = this;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colour }).fill();
    if (outline) Object.assign(context, { strokeStyle: outline, lineWidth: 1.25 }).stroke();
  }

  // Writes a name over a place, wholly in the picture, unless it would cover another or an arrow. Says whether it did.
  name(place, fullText) {
    if (!this.shows(place)) return false;
    const kept = MAX_NAME_LENGTH / 2;
    const text = fullText.length > MAX_NAME_LENGTH ? `${fullText.slice(0, kept)}…${fullText.slice(-kept)}` : fullText;
    const half = this.context.measureText(text).width / 2 + 3;
    const [x, y] = [Math.min(Math.max(place[0], half), this.width - half), Math.max(place[1] - 9, LINE_HEIGHT_PX)];
    const covers = (box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < LINE_HEIGHT_PX;
    if (this.nameBoxes.some(covers)) return false;
    this.nameBoxes.push({ x, y, half });
    this.write(text, x, y, this.ink);
    return true;
  }

  scaleBar(pixelsPerMetre) {
    const metres = roundDown(SCALE_BAR_PX / pixelsPerMetre);
    const [right, y] = [this.width - 14, this.height - 12];
    const left = right - metres * pixelsPerMetre;
    const colour = themeColour("soft");
    this.polyline(
      [
        [left, y - 4],
        [left, y],
        [right, y],
        [right, y - 4],
      ],
      colour,
    );
    this.write(`${metres.toLocaleString("en", { maximumSignificantDigits: 1 })} m`, (left + right) / 2, y - 5, colour);
  }

  write(text, x, y, colour) {
    const { context } = this;
    Object.assign(context, { textAlign: "center", strokeStyle: this.paper, lineWidth: 4, fillStyle: colour });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}
