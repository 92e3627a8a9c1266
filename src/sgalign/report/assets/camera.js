// An orthographic camera that orbits a point, with z up. Without perspective, one scale bar holds everywhere.
"use strict";

const HOME_YAW = -0.16;
const HOME_PITCH = 0.9; // steep enough to see over the near wall of a room
const TURN_PER_PIXEL = 0.007;
const FRAME_SHARE = 0.92;
const FOOT_PX = 30; // kept free at the bottom, for names and the scale bar
const HEAD_PX = 16; // and at the top

function dot(a, b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

class Camera {
  target = [0, 0, 0];
  pixelsPerMetre = 1;
  width = 1;
  height = 1;

  constructor() {
    this.face(HOME_YAW, HOME_PITCH);
  }

  face(yaw, pitch) {
    Object.assign(this, { yaw, pitch });
    const [sinYaw, cosYaw, sinPitch, cosPitch] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
    this.right = [cosYaw, sinYaw, 0];
    this.down = [sinYaw * sinPitch, -cosYaw * sinPitch, -cosPitch];
    this.ahead = [-sinYaw * cosPitch, cosYaw * cosPitch, -sinPitch];
  }

  turn(dx, dy) {
    this.face(this.yaw - dx * TURN_PER_PIXEL, this.pitch + dy * TURN_PER_PIXEL);
  }

  pan(dx, dy) {
    this.target = this.target.map((v, i) => v - (dx * this.right[i] + dy * this.down[i]) / this.pixelsPerMetre);
  }

  // Whatever lies under the pixel (x, y) stays there.
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const [dx, dy] = [x - this.width / 2, y - this.height / 2];
    this.pan(-dx, -dy);
    this.pixelsPerMetre *= factor;
    this.pan(dx, dy);
  }

  frame(places, marginM) {
    if (!places.length) return;
    const axes = [this.right, this.down, this.ahead];
    const ranges = axes.map((axis) => rangeOf(places.map((place) => dot(place, axis))));
    const middles = ranges.map(([low, high]) => (low + high) / 2);
    const [widthM, heightM] = ranges.map(([low, high]) => high - low + 2 * marginM);
    this.target = [0, 1, 2].map((i) =>
      dot(
        middles,
        axes.map((axis) => axis[i]),
      ),
    );
    this.pixelsPerMetre =
      FRAME_SHARE * Math.min(this.width / widthM, Math.max(this.height - FOOT_PX - HEAD_PX, 1) / heightM);
    this.pan(0, (HEAD_PX - FOOT_PX) / 2);
  }

  // The pose that takes a layer's coordinates to (x, y, depth) in pixels.
  projection(pose) {
    const columns = [0, 1, 2].map((column) => [pose[column], pose[column + 4], pose[column + 8]]);
    const offset = [pose[3], pose[7], pose[11]].map((v, i) => v - this.target[i]);
    const middle = [this.width / 2, this.height / 2, 0];
    return [this.right, this.down, this.ahead].flatMap((axis, row) => [
      ...columns.map((column) => this.pixelsPerMetre * dot(axis, column)),
      this.pixelsPerMetre * dot(axis, offset) + middle[row],
    ]);
  }
}

function rangeOf(values) {
  return values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
}

function boxOf(places) {
  const ranges = [0, 1, 2].map((axis) => rangeOf(places.map((place) => place[axis])));
  return { low: ranges.map(([low]) => low), high: ranges.map(([, high]) => high) };
}

// The places less the outermost `share` of them at both ends of each axis.
function trimmed(places, share) {
  const skipped = Math.floor(share * places.length);
  const sorted = [0, 1, 2].map((axis) => Float64Array.from(places, (place) => place[axis]).sort());
  return places.filter((place) =>
    sorted.every((all, i) => all[skipped] <= place[i] && place[i] <= all.at(-1 - skipped)),
  );
}
