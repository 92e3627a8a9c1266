// One view on four stacked canvases: the ground, the clouds, the selection, and the marks over them.
"use strict";

const UNLISTED_COLOUR = "#c3c9d2";
const SHELL_COLOUR = "#e4e8ee"; // floors and walls would drown the furniture in colour
const FADED_OPACITY = 0.27;
const PICK_RADIUS_PX = 9;
const MANY_MARKS = 150; // past this many, lines are sampled, and markers go without names and stems
const CROWD = 600; // and past this many, markers are drawn finer
const MANY_PATCHES = 40;
const NAME_DROP_PX = 23;
const SPECK_PX = 12; // a selection smaller than this gets a ring
const MIN_TURN_RADIUS_PX = 24;
const ARC_STEPS = 16;
const WALL_STUB = 0.1; // the share of the height that is left of a wall that is cut away
const FRINGE = 0.004; // the share of a cloud on each side that may fall outside the opening view
const SUNK = 0.1; // what lies this share of the height under the ground is not framed,
const MAX_SUNK_SHARE = 0.05; // unless there is more of it than strays would make
const FOCUS_MARGIN = 0.5; // around chosen objects, as a share of the usual distance between objects
const DWARFED = 6; // laid over a map this many times its size, a scene is framed in place of the map
const IDENTITY = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0];

class Drawing {
  camera = new Camera();
  colourBy = "scene";
  showsLines = true;
  cutsWalls = true;
  cut = 1;
  hiddenLayers = new Set();
  markersInSight = [];

  constructor(picture, things) {
    this.things = things;
    this.ground = new Sketch(picture.querySelector(".ground"));
    this.cloud = new PointPainter(picture.querySelector(".cloud"));
    this.front = new PointPainter(picture.querySelector(".front"));
    this.marks = new Sketch(picture.querySelector(".marks"));
    this.palette = new Uint8Array(3 * things.length);
  }

  resize(width, height) {
    Object.assign(this.camera, { width, height });
    for (const painter of [this.cloud, this.front]) painter.resize(width, height);
  }

  setView(view) {
    Object.assign(this, { view, colourBy: view.colourBy, cut: view.cut });
    this.arrange();
  }

  // The part that depends on which layers are hidden.
  arrange() {
    const { view } = this;
    this.poses = new Map([...view.poses].filter(([layer]) => !this.hiddenLayers.has(layer)));
    const layers = [...this.poses.keys()];
    this.outlines = layers.map((layer) => {
      const all = trimmed(this.outlineOf([layer.whole]), layer.hasSurfaces ? FRINGE : 0);
      const afloat = all.filter(([, , z]) => z >= -SUNK * view.top);
      return layer.hasSurfaces && afloat.length >= (1 - MAX_SUNK_SHARE) * all.length ? afloat : all;
    });
    this.patches = view.apart
      ? layers.map((layer, i) => ({ ...boxOf(this.outlines[i]), name: view.names.get(layer) }))
      : [boxOf(this.outlines.flat())].filter(() => layers.length);
    this.markers = layers.filter((layer) => !layer.hasSurfaces).flatMap((layer) => layer.objects);
  }

  // The places that the view opens on, and the margin around them.
  home() {
    const { view, outlines } = this;
    if (this.shown(view.featured).length) return this.framing(view.featured);
    const sizes = Array.from(this.poses, ([layer, pose]) => layer.size * scaleOf(pose));
    const [least, most] = rangeOf(sizes);
    if (!view.apart && sizes.length === 2 && most > DWARFED * least) {
      const [scene, map] = [least, most].map((size) => outlines[sizes.indexOf(size)]);
      const { low, high } = boxOf(map);
      const isOnMap = (place) => place.every((v, i) => low[i] - least < v && v < high[i] + least);
      if (scene.some(isOnMap)) return [scene, least / 2];
    }
    const corners = ({ low, high }) => [low, high].flatMap(([x]) => [low, high].map(([, y]) => [x, y, 0]));
    return [[...outlines.flat(), ...this.patches.flatMap(corners)], FRINGE * least];
  }

  framing(things) {
    const spacings = this.shown(things).map(({ layer }) => layer.objectSpacing * scaleOf(this.poses.get(layer)));
    return [this.outlineOf(things), FOCUS_MARGIN * rangeOf(spacings)[0]];
  }

  shown(things) {
    return things.filter((thing) => this.poses.has(thing.layer));
  }

  outlineOf(things) {
    return this.shown(things).flatMap((thing) =>
      thing.layer.outline(thing).map((place) => applyPose(this.poses.get(thing.layer), place)),
    );
  }

  pixelOf(thing, place = thing.centre) {
    return applyPose(this.projections.get(thing.layer), place);
  }

  thingAt(x, y) {
    let [nearest, least] = [null, PICK_RADIUS_PX];
    for (const thing of this.markersInSight) {
      const [thingX, thingY] = this.pixelOf(thing);
      const distance = Math.hypot(thingX - x, thingY - y);
      if (distance < least) [nearest, least] = [thing, distance];
    }
    return nearest ?? this.things[this.front.slotAt(x, y)] ?? this.things[this.cloud.slotAt(x, y)] ?? null;
  }

  // The part that depends on the camera.
  place() {
    const { camera, view } = this;
    const maxHeight = this.cut < 1 ? this.cut * view.top : Infinity;
    const wallHeight = this.cutsWalls ? Math.min(maxHeight, WALL_STUB * view.top) : maxHeight;
    const limits = { maxHeight, wallHeight, maxSpacing: this.hiddenLayers.size ? null : view.maxSpacing };
    this.projections = new Map([...view.poses].map(([layer, pose]) => [layer, camera.projection(pose)]));
    this.cloud.clear();
    for (const [layer, pose] of this.poses) this.cloud.add(layer, pose, camera, limits);
    this.cloud.paint(this.paletteOf((thing) => this.colourOf(thing)), camera, view.top);

    const projection = camera.projection(IDENTITY);
    const project = (place) => applyPose(projection, place);
    this.ground.clear(camera);
    for (const { low, high } of this.patches) this.ground.grid(low, high, project);
    this.markersInSight = this.markers.filter((thing) => this.ground.shows(this.pixelOf(thing)));
    this.namedMarkers = this.markersInSight.length > MANY_MARKS ? [] : this.markersInSight;
    const stemColour = themeColour("rule");
    for (const thing of this.namedMarkers) {
      const [x, y, z] = applyPose(view.poses.get(thing.layer), thing.centre);
      this.ground.polyline([project([x, y, z]), project([x, y, 0])], stemColour, 1.5);
    }
  }

  // The part that depends on what is pointed at. `focus` is null, or has the `row` to stand out.
  paint(focus) {
    const members = this.shown(focus?.row.members ?? []);
    const isAllThereIs = this.poses.size === 1 && members[0]?.node === WHOLE_LAYER;
    const lit = new Set(focus?.fades && !isAllThereIs ? members : []);
    const isFaded = (thing) => lit.size > 0 && !lit.has(thing) && !lit.has(thing.layer.whole);
    this.cloud.canvas.classList.toggle("faded", lit.size > 0);
    if (lit.size) this.drawInFront(lit, (thing) => thing.layer.colour);
    else this.drawInFront(new Set(this.shown(this.view.featured)), (thing) => this.colourOf(thing, true));

    this.marks.clear(this.camera);
    if (this.showsLines) this.drawLines(lit.size > 0);
    this.drawMarkers(isFaded);
    if (members.length) this.drawFocus(focus.row, members);
    if (this.view.apart && this.patches.length <= MANY_PATCHES) this.drawSceneNames();
    if (this.view.arrows && this.showsLines && !lit.size) this.drawMotionNames();
    for (const thing of this.namedMarkers.filter((thing) => !isFaded(thing) && thing.layer.labels[thing.node])) {
      this.marks.name(this.pixelOf(thing), nameOf(thing));
    }
    this.marks.scaleBar(this.camera.pixelsPerMetre);
  }

  // These things have a depth buffer to themselves, so nothing else hides them and no cut removes them.
  drawInFront(things, colourOf) {
    const { front, camera } = this;
    if (!things.size && front.canvas.hidden) return;
    front.canvas.hidden = !things.size;
    front.clear();
    const keeps = (thing) => things.has(thing) || things.has(thing.layer.whole);
    for (const layer of new Set([...things].map((thing) => thing.layer))) {
      front.add(layer, this.poses.get(layer), camera, { keeps });
    }
    if (things.size) front.paint(this.paletteOf(colourOf), camera);
  }

  paletteOf(colourOf) {
    for (const thing of [...this.poses.keys()].flatMap((layer) => (layer.hasSurfaces ? layer.things : layer.whole))) {
      const rgb = parseInt(colourOf(thing).slice(1), 16);
      this.palette.set([rgb >> 16, rgb >> 8, rgb], 3 * thing.slot);
    }
    return this.palette;
  }

  colourOf(thing, isInFront = false) {
    if (this.colourBy === "scene") return thing.layer.colour;
    if (thing.layer.shell.has(thing.node) && !isInFront) return SHELL_COLOUR;
    return thing.colour ?? UNLISTED_COLOUR;
  }

  // Thousands of lines would be one smear, so an even sample of those in sight is drawn. Zooming in shows the rest.
  drawLines(areFaded) {
    const { arrows, lineRows } = this.view;
    const inSight = lineRows
      .filter(({ members }) => arrows || this.shown(members).length === members.length)
      .map((row) => ({ row, ends: row.members.map((thing) => this.pixelOf(thing)) }))
      .filter(({ ends }) => ends.some((end) => this.marks.shows(end)));
    const every = Math.ceil(inSight.length / MANY_MARKS);
    this.lines = inSight.filter((_, i) => i % every === 0);
    this.marks.context.globalAlpha = areFaded ? 0.12 : every > 1 ? 0.5 : 1;
    for (const { row, ends } of this.lines) {
      if (arrows) this.drawMotion(row);
      else this.marks.link(...ends, row.colour, 1.4);
      for (const end of areFaded || arrows ? [] : ends) this.marks.marker(end, row.colour, 3);
    }
    this.marks.context.globalAlpha = 1;
    if (every > 1) this.marks.write(`1 line in ${every}`, 46, this.camera.height - 12, themeColour("soft"));
  }

  // The arc runs around the rim of the object at its new place.
  drawMotion({ motion, members: [, thing] }) {
    const [start, end] = motion.path.map((place) => this.pixelOf(thing, place));
    const { low, high } = this.pixelBoxOf([thing]);
    const radiusM = Math.max((high[0] - low[0]) / 2, MIN_TURN_RADIUS_PX) / this.camera.pixelsPerMetre;
    const onRim = (angle) => {
      const [cos, sin] = [radiusM * Math.cos(angle), radiusM * Math.sin(angle)];
      const [first, second] = motion.circle;
      return this.pixelOf(thing, motion.path[1].map((middle, i) => middle + cos * first[i] + sin * second[i]));
    };
    this.marks.motion(start, end, motion.circle && clearestArc(onRim, motion.turn, end));
  }

  drawMotionNames() {
    for (const { row } of this.lines) this.drawName(row.members, `${nameOf(row.members[0])} ${row.motion.text}`);
  }

  // Objects without points. Those of the first layer are larger, so that both of a coinciding pair show.
  drawMarkers(isFaded) {
    const isCrowded = this.markersInSight.length > CROWD;
    const larger = this.view.apart ? null : this.markers[0]?.layer;
    for (const thing of this.markersInSight) {
      const radius = (isCrowded ? 1.8 : 4.5) * (thing.layer === larger ? 1.5 : 1);
      this.marks.context.globalAlpha = isFaded(thing) ? FADED_OPACITY : 1;
      this.marks.marker(this.pixelOf(thing), this.colourOf(thing, true), radius, isCrowded ? null : this.marks.paper);
    }
    this.marks.context.globalAlpha = 1;
  }

  drawFocus(row, members) {
    const { marks } = this;
    const places = members.map((thing) => this.pixelOf(thing));
    const isMotion = this.view.arrows && row.motion;
    if (!isMotion && places.length === 2) marks.link(...places, marks.ink, 1.5);
    members.forEach((thing, i) => {
      const { low, high } = this.pixelBoxOf([thing]);
      if (Math.max(high[0] - low[0], high[1] - low[1]) < SPECK_PX) marks.ring(places[i], SPECK_PX);
      if (!thing.layer.hasSurfaces) marks.marker(places[i], thing.layer.colour, i ? 4.5 : 7);
    });
    if (isMotion) {
      this.drawMotion(row);
      this.drawName(members, `${nameOf(members[0])} ${row.motion.text}`);
    } else for (const thing of members) this.drawName([thing], nameOf(thing));
  }

  pixelBoxOf(things) {
    return boxOf(things.flatMap((thing) => thing.layer.outline(thing).map((place) => this.pixelOf(thing, place))));
  }

  // Above the things or else under them, where it covers none of them.
  drawName(things, text) {
    const { low, high } = this.pixelBoxOf(things);
    const [x, y] = [0, 1].map((axis) => (low[axis] + high[axis]) / 2);
    const reach = Math.max((high[1] - low[1] + SPECK_PX) / 2, SPECK_PX);
    const [above, under] = [y - reach, y + reach + NAME_DROP_PX];
    if (!this.marks.name([x, above], text)) this.marks.name([x, under], text);
  }

  drawSceneNames() {
    const projection = this.camera.projection(IDENTITY);
    for (const { low, high, name } of this.patches) {
      const [x, y] = applyPose(projection, [(low[0] + high[0]) / 2, low[1], 0]);
      this.marks.name([x, y + NAME_DROP_PX], name);
    }
  }
}

// Of the arcs of `turn` rad on a circle seen at a slant, one that looks long and keeps clear of the `middle`.
function clearestArc(pixelAt, turn, middle) {
  const steps = Array.from({ length: ARC_STEPS + 1 }, (_, step) => step / ARC_STEPS);
  const arcs = steps.map((start) => steps.map((share) => pixelAt(2 * Math.PI * start + share * turn)));
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  const clarity = (arc) => apart(arc.at(-2), arc.at(-1)) * apart(arc.at(-1), middle);
  return arcs.reduce((best, arc) => (clarity(arc) > clarity(best) ? arc : best));
}
