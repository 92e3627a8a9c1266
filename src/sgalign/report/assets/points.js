// Draws clouds into a depth buffer of our own, which also says what lies under the pointer.
// It needs no WebGL, so it is as quick on a server or a remote desktop as on a machine with a graphics card.
"use strict";

const NOTHING = -1;
const MAX_BUFFER_PIXELS = 1.6e6; // beyond this, a frame takes long enough to feel
const DOT_PER_SPACING = 2.1; // random samples need dots this much wider than their spacing to close a surface
const MIN_DOT_PX = 2;
const MAX_DOT_PX = 11;
const EDGE_ON = 0.25; // a wall that is nearly edge-on hides little
const FLOOR_HAZE = 0.45; // low points are paler, which tells furniture from floor in a cloud of one colour
const HAZE_HEIGHT = 0.3; // the share of the height at which it ends
const EDGE_DARKNESS = 0.42;
const EDGE_STEP = 5; // a step in depth of this many times the probing distance is a full edge

class PointPainter {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  resize(cssWidth, cssHeight) {
    this.density = Math.min(devicePixelRatio, Math.sqrt(MAX_BUFFER_PIXELS / (cssWidth * cssHeight)));
    this.width = this.canvas.width = Math.ceil(cssWidth * this.density);
    this.height = this.canvas.height = Math.ceil(cssHeight * this.density);
    this.image = this.context.createImageData(this.width, this.height);
    this.depths = new Float32Array(this.width * this.height);
    this.slots = new Int32Array(this.width * this.height).fill(NOTHING);
  }

  clear() {
    this.depths.fill(Infinity);
    this.slots.fill(NOTHING);
    this.reach = 1;
  }

  // `pose` places the layer in the view, where points above `maxHeight` are left out, and walls that are in
  // the way end at `wallHeight`. Only the things that `keeps` accepts are drawn.
  add(layer, pose, camera, { maxHeight = Infinity, wallHeight = Infinity, maxSpacing, keeps = () => true }) {
    const { width, height, depths, slots } = this;
    const { points, nodes } = layer;
    if (!nodes.length) return;
    const m = Float64Array.from(camera.projection(pose), (value) => value * this.density);
    const spacing = Math.min(layer.spacing * scaleOf(pose), maxSpacing ?? Infinity);
    const wanted = DOT_PER_SPACING * spacing * camera.pixelsPerMetre;
    const size = Math.max(Math.round(Math.min(Math.max(wanted, MIN_DOT_PX), MAX_DOT_PX) * this.density), 1);
    const disc = discOffsets(size, width);
    const firstObject = layer.whole.slot - WHOLE_LAYER;
    const ahead = m.slice(8, 11).map((value) => value / scaleOf(m));
    // A wall seen from outside would hide the room.
    const isInTheWay = ({ node }) => node in layer.walls && dot(layer.walls[node], ahead) > EDGE_ON;
    const heightLimits = Float64Array.from(layer.things, (thing) =>
      !keeps(thing) ? -Infinity : isInTheWay(thing) ? wallHeight : maxHeight,
    );
    const [upX, upY, upZ, lift] = pose.slice(8);
    this.reach = Math.max(this.reach, Math.ceil(size / 2));
    for (let i = 0; i < nodes.length; i++) {
      const x = points[3 * i],
        y = points[3 * i + 1],
        z = points[3 * i + 2];
      const left = m[0] * x + m[1] * y + m[2] * z + m[3] - size / 2;
      const top = m[4] * x + m[5] * y + m[6] * z + m[7] - size / 2;
      if (left < 0 || top < 0 || left >= width - size || top >= height - size) continue;
      if (upX * x + upY * y + upZ * z + lift > heightLimits[nodes[i] - WHOLE_LAYER]) continue;
      const depth = m[8] * x + m[9] * y + m[10] * z + m[11];
      const corner = (top | 0) * width + (left | 0);
      for (let k = 0; k < disc.length; k++) {
        const pixel = corner + disc[k];
        if (depth < depths[pixel]) {
          depths[pixel] = depth;
          slots[pixel] = firstObject + nodes[i];
        }
      }
    }
  }

  // Eye-dome lighting: a pixel is darker the further it lies behind its neighbours. `palette` is RGB by slot.
  // Given the view's `top`, low points are paler.
  paint(palette, camera, top = 0) {
    const { width, depths, slots, reach } = this;
    const perPixel = top && 1 / (camera.pixelsPerMetre * this.density * top);
    const [risePerRow, risePerDepth] = [camera.down[2] * perPixel, camera.ahead[2] * perPixel];
    const riseAtTop = top ? camera.target[2] / top - (risePerRow * this.height) / 2 : 1;
    const pixels = this.image.data.fill(0);
    const [across, down, fullStep] = [reach, reach * width, EDGE_STEP * reach];
    for (let pixel = down; pixel < slots.length - down; pixel++) {
      if (slots[pixel] === NOTHING) continue;
      const depth = depths[pixel];
      const behind =
        stepShare(depth - depths[pixel - across], fullStep) +
        stepShare(depth - depths[pixel + across], fullStep) +
        stepShare(depth - depths[pixel - down], fullStep) +
        stepShare(depth - depths[pixel + down], fullStep);
      const light = 1 / (1 + EDGE_DARKNESS * behind);
      const from = 3 * slots[pixel],
        to = 4 * pixel;
      const rise = riseAtTop + (risePerRow * pixel) / width + risePerDepth * depth;
      const haze = FLOOR_HAZE * (1 - stepShare(rise, HAZE_HEIGHT));
      for (let channel = 0; channel < 3; channel++) {
        pixels[to + channel] = (palette[from + channel] * (1 - haze) + 255 * haze) * light;
      }
      pixels[to + 3] = 255;
    }
    this.context.putImageData(this.image, 0, 0);
  }

  slotAt(cssX, cssY) {
    return this.slots[Math.floor(cssY * this.density) * this.width + Math.floor(cssX * this.density)] ?? NOTHING;
  }
}

function stepShare(step, fullStep) {
  return step <= 0 ? 0 : step < fullStep ? step / fullStep : 1;
}

// The pixels of a round dot, counted from the corner of its square in a buffer `stride` wide.
function discOffsets(size, stride) {
  const offsets = [];
  const middle = (size - 1) / 2;
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      if (Math.hypot(row - middle, column - middle) <= size / 2) offsets.push(row * stride + column);
    }
  }
  return Int32Array.from(offsets);
}
