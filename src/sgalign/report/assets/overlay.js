// What is drawn with strokes: the ground, lines, markers, names and the scale bar. Places are in CSS pixels.
"use strict";

const SCALE_BAR_PX = 90;
const GRID_SQUARES = 5;
const ARROW_PX = 10;
const LINE_BOW = 0.12; // lines arch by this share of their length, so that parallel ones stay apart from the scene
const MAX_NAME_LENGTH = 24;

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
    Object.assign(this, { width, height, ink: themeColour("ink"), paper: themeColour("card"), nameBoxes: [] });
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
  grid(low, high, z, project) {
    const [widthM, depthM] = [0, 1].map((axis) => Math.max(high[axis] - low[axis], MIN_FRAME_M / 10));
    const step = roundDown(Math.max(widthM, depthM) / GRID_SQUARES);
    const at = (x, y) => project([low[0] + x, low[1] + y, z]);
    const colour = themeColour("grid");
    this.polyline([at(0, 0), at(widthM, 0), at(widthM, depthM), at(0, depthM), at(0, 0)], colour);
    Object.assign(this.context, { fillStyle: themeColour("wash") }).fill();
    for (let x = step; x < widthM; x += step) this.polyline([at(x, 0), at(x, depthM)], colour);
    for (let y = step; y < depthM; y += step) this.polyline([at(0, y), at(widthM, y)], colour);
  }

  link(from, to, colour, { width, opacity, arrow }) {
    const { context } = this;
    const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
    const bend = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2 - LINE_BOW * length];
    context.beginPath();
    context.moveTo(from[0], from[1]);
    context.quadraticCurveTo(...bend, to[0], to[1]);
    if (arrow) {
      const heading = Math.atan2(to[1] - bend[1], to[0] - bend[0]);
      for (const side of [-0.45, 0.45]) {
        context.moveTo(to[0], to[1]);
        context.lineTo(to[0] - ARROW_PX * Math.cos(heading + side), to[1] - ARROW_PX * Math.sin(heading + side));
      }
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: width, globalAlpha: opacity }).stroke();
    context.globalAlpha = 1;
  }

  marker([x, y], colour, radius, outline = this.paper) {
    const { context } = this;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colour }).fill();
    if (outline) Object.assign(context, { strokeStyle: outline, lineWidth: 1.25 }).stroke();
  }

  // Writes a name over a place, unless it would cover one that is already there.
  name([x, y], fullText) {
    const text = fullText.length > MAX_NAME_LENGTH ? `${fullText.slice(0, MAX_NAME_LENGTH)}…` : fullText;
    const half = this.context.measureText(text).width / 2 + 2;
    if (this.nameBoxes.some((box) => Math.abs(box.x - x) < box.half + half && Math.abs(box.y - y) < 14)) return;
    this.nameBoxes.push({ x, y, half });
    this.write(text, x, y - 9, this.ink);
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
    Object.assign(context, { textAlign: "center", strokeStyle: this.paper, lineWidth: 3, fillStyle: colour });
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}
