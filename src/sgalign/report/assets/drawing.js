// One view on three stacked canvases: the ground, the clouds, and the marks over them.
"use strict";

const UNLISTED_COLOUR = "#c3c9d2";
const SHELL_COLOUR = "#e4e8ee"; // floors and walls would drown the furniture in colour
const FADED_ALPHA = 70;
const PICK_RADIUS_PX = 9;
const MANY_MARKS = 150; // past this many, lines are sampled, and markers go without names and stems
const CROWD = 600; // and past this many, markers are drawn finer
const MANY_PATCHES = 40;
const SCENE_NAME_DROP_PX = 28;
const WALL_STUB = 0.1; // the share of the height that is left of a wall that is cut away
const FRINGE = 0.004; // the share of a cloud on each side that may fall outside the opening view
const IDENTITY = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0];

class Drawing {
  camera = new Camera();
  colourBy = "scene";
  showsLines = true;
  cutsWalls = true;
  cut = 1;
  markersInSight = [];

  constructor(picture, things) {
    this.things = things;
    this.ground = new Sketch(picture.querySelector(".ground"));
    this.cloud = new PointPainter(picture.querySelector(".cloud"));
    this.marks = new Sketch(picture.querySelector(".marks"));
    this.palette = new Uint8Array(4 * things.length);
  }

  resize(width, height) {
    Object.assign(this.camera, { width, height });
    this.cloud.resize(width, height);
  }

  setView(view) {
    Object.assign(this, { view, colourBy: view.colourBy, cut: view.cut });
    const layers = [...view.poses.keys()];
    const outlines = layers.map((layer) => trimmed(this.outlineOf([layer.whole]), layer.hasPoints ? FRINGE : 0));
    this.patches = view.apart
      ? layers.map((layer, i) => ({ ...boxOf(outlines[i]), name: layer.name }))
      : [boxOf(outlines.flat())];
    const corners = ({ low, high }) => [low, high].flatMap(([x]) => [low, high].map(([, y]) => [x, y, view.bottom]));
    this.outline = [...outlines.flat(), ...this.patches.flatMap(corners)];
    this.markers = layers.filter((layer) => !layer.hasPoints).flatMap((layer) => layer.objects);
  }

  shown(things) {
    return things.filter((thing) => this.view.poses.has(thing.layer));
  }

  outlineOf(things) {
    return this.shown(things).flatMap((thing) => {
      const pose = this.view.poses.get(thing.layer);
      return thing.layer.outline(thing).map((place) => applyPose(pose, place));
    });
  }

  pixelOf(thing) {
    return applyPose(this.projections.get(thing.layer), thing.centre);
  }

  thingAt(x, y) {
    let [nearest, least] = [null, PICK_RADIUS_PX];
    for (const thing of this.markersInSight) {
      const [thingX, thingY] = this.pixelOf(thing);
      const distance = Math.hypot(thingX - x, thingY - y);
      if (distance < least) [nearest, least] = [thing, distance];
    }
    return nearest ?? this.things[this.cloud.slotAt(x, y)] ?? null;
  }

  // The part that depends on the camera.
  place() {
    const { camera, view } = this;
    const heightAt = (share) => view.bottom + share * (view.top - view.bottom);
    const maxHeight = this.cut < 1 ? heightAt(this.cut) : Infinity;
    const wallHeight = this.cutsWalls ? Math.min(maxHeight, heightAt(WALL_STUB)) : maxHeight;
    const limits = { maxHeight, wallHeight, maxSpacing: view.maxSpacing };
    this.projections = new Map([...view.poses].map(([layer, pose]) => [layer, camera.projection(pose)]));
    this.cloud.clear();
    for (const [layer, pose] of view.poses) this.cloud.add(layer, pose, camera, limits);

    const projection = camera.projection(IDENTITY);
    const project = (place) => applyPose(projection, place);
    this.ground.clear(camera);
    for (const { low, high } of this.patches) this.ground.grid(low, high, view.bottom, project);
    this.markersInSight = this.markers.filter((thing) => this.ground.shows(this.pixelOf(thing)));
    this.namedMarkers = this.markersInSight.length > MANY_MARKS ? [] : this.markersInSight;
    const stemColour = themeColour("rule");
    for (const thing of this.namedMarkers) {
      const [x, y, z] = applyPose(view.poses.get(thing.layer), thing.centre);
      this.ground.polyline([project([x, y, z]), project([x, y, view.bottom])], stemColour, 1.5);
    }
  }

  // The part that depends on what is pointed at. `focus` is null, or has the `members` to stand out.
  paint(focus) {
    const members = this.shown(focus?.members ?? []);
    const lit = new Set(members.flatMap((thing) => (thing.node === WHOLE_LAYER ? thing.layer.things : [thing])));
    const isFaded = (thing) => focus?.fades && lit.size > 0 && !lit.has(thing);
    for (const layer of this.view.poses.keys()) {
      for (const thing of layer.hasPoints ? layer.things : []) {
        const rgb = parseInt(this.colourOf(thing, lit.has(thing) && focus.fades).slice(1), 16);
        this.palette.set([rgb >> 16, rgb >> 8, rgb, isFaded(thing) ? FADED_ALPHA : 255], 4 * thing.slot);
      }
    }
    this.cloud.paint(this.palette, this.camera, this.view.bottom, this.view.top);

    this.marks.clear(this.camera);
    if (this.showsLines) this.drawLines(focus?.fades && lit.size > 0);
    this.drawMarkers(isFaded);
    if (focus) this.drawFocus(members);
    if (this.view.apart && this.patches.length <= MANY_PATCHES) this.drawSceneNames();
    this.drawNames(this.namedMarkers.filter((thing) => !isFaded(thing)));
    this.marks.scaleBar(this.camera.pixelsPerMetre);
  }

  colourOf(thing, isLit = false) {
    if (this.colourBy === "scene") return thing.layer.colour;
    if (thing.layer.shell.has(thing.node) && !isLit) return SHELL_COLOUR;
    return thing.colour ?? UNLISTED_COLOUR;
  }

  // Thousands of lines would be one smear, so an even sample of those in sight is drawn. Zooming in shows the rest.
  drawLines(areFaded) {
    const { arrows } = this.view;
    const inSight = this.view.lineRows
      .map((row) => ({ colour: row.colour, ends: row.members.map((thing) => this.pixelOf(thing)) }))
      .filter(({ ends }) => ends.some((end) => this.marks.shows(end)));
    const every = Math.ceil(inSight.length / MANY_MARKS);
    const lines = inSight.filter((_, i) => i % every === 0);
    const style = { width: arrows ? 2.5 : 1.4, opacity: areFaded ? 0.12 : every > 1 ? 0.5 : 0.9, arrow: arrows };
    for (const { colour, ends } of lines) {
      this.marks.link(...ends, arrows ? this.marks.ink : colour, style);
      for (const end of areFaded || arrows ? [] : ends) this.marks.marker(end, colour, 3);
    }
    if (every > 1) this.marks.write(`1 line in ${every}`, 46, 16, themeColour("soft"));
  }

  // Objects without points. Those of the first layer are larger, so that both of a coinciding pair show.
  drawMarkers(isFaded) {
    const isCrowded = this.markersInSight.length > CROWD;
    const larger = this.view.apart ? null : this.markers[0]?.layer;
    for (const thing of this.markersInSight) {
      const radius = (isCrowded ? 1.8 : 4.5) * (thing.layer === larger ? 1.5 : 1);
      this.marks.context.globalAlpha = isFaded(thing) ? FADED_ALPHA / 255 : 1;
      this.marks.marker(this.pixelOf(thing), this.colourOf(thing, true), radius, isCrowded ? null : this.marks.paper);
    }
    this.marks.context.globalAlpha = 1;
  }

  drawFocus(members) {
    const places = members.map((thing) => this.pixelOf(thing));
    const style = { width: 2, opacity: 1, arrow: this.view.arrows };
    places.slice(1).forEach((place, i) => this.marks.link(places[i], place, this.marks.ink, style));
    members.forEach((thing, i) => this.marks.marker(places[i], this.colourOf(thing, true), 5, this.marks.ink));
    this.drawNames(members);
  }

  drawSceneNames() {
    const projection = this.camera.projection(IDENTITY);
    for (const { low, high, name } of this.patches) {
      const [x, y] = applyPose(projection, [(low[0] + high[0]) / 2, low[1], this.view.bottom]);
      this.marks.name([x, y + SCENE_NAME_DROP_PX], name);
    }
  }

  drawNames(things) {
    for (const thing of things) this.marks.name(this.pixelOf(thing), nameOf(thing));
  }
}
