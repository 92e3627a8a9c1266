// The scenes. Every object of every layer has one slot, and so have each layer's unlabelled points.
"use strict";

const WHOLE_LAYER = -1;
const FRAMING_SAMPLE = 1500;

function unpack(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ArrayType(bytes.buffer);
}

// A pose is the top three rows of a 4x4 matrix, flat.
function applyPose(pose, [x, y, z]) {
  return [0, 4, 8].map((row) => pose[row] * x + pose[row + 1] * y + pose[row + 2] * z + pose[row + 3]);
}

function scaleOf(pose) {
  return Math.hypot(pose[0], pose[1], pose[2]);
}

function tripleAt(values, index) {
  return [values[3 * index], values[3 * index + 1], values[3 * index + 2]];
}

class Layer {
  constructor(packed, firstSlot) {
    Object.assign(this, packed);
    this.points = unpack(packed.points, Float32Array);
    this.centres = unpack(packed.centres, Float32Array);
    this.nodes = unpack(packed.nodes, Int32Array);
    this.shell = new Set(packed.shell);
    this.things = Array.from({ length: this.ids.length + 1 }, (_, offset) => ({
      layer: this,
      node: offset + WHOLE_LAYER,
      slot: firstSlot + offset,
      centre: offset ? tripleAt(this.centres, offset - 1) : [0, 0, 0],
      colour: null, // set by the table row that lists it
      rows: [],
    }));
    this.whole = this.things[0];
    this.objects = this.things.slice(1);
  }

  thing(node) {
    return this.things[node - WHOLE_LAYER];
  }

  // Places that a camera should frame to show one thing. Strays are left out of a whole layer.
  outline(thing) {
    return (thing.outline ??= this.sampleOf(thing));
  }

  sampleOf(thing) {
    const isWhole = thing === this.whole;
    if (!isWhole && !this.hasSurfaces) return [thing.centre];
    const places = isWhole ? this.objects.map((object) => object.centre) : [thing.centre];
    for (let i = 0, taken = 0; i < this.nodes.length && taken < FRAMING_SAMPLE; i++) {
      if (isWhole || this.nodes[i] === thing.node) {
        places.push(tripleAt(this.points, i));
        taken++;
      }
    }
    return isWhole ? places.filter((place) => Math.hypot(...place) <= 1.01 * this.radius) : places;
  }
}

function readLayers(packedLayers) {
  let slots = 0;
  return packedLayers.map((packed) => {
    const layer = new Layer(packed, slots);
    slots += layer.things.length;
    return layer;
  });
}

function nameOf({ layer, node }) {
  return node === WHOLE_LAYER ? layer.shortName : layer.labels[node] || `object ${layer.ids[node]}`;
}
