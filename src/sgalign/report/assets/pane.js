// A drawing with its controls: buttons, pointer and keys.
"use strict";

const ZOOM_PER_WHEEL_PIXEL = 0.0015;
const KEY_ZOOM = 1.25;
const KEY_STEPS = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };
const CLICK_SLACK_PX = 4;
const TIP_OFFSET_PX = 14;

class Pane {
  pointers = new Map();
  isHome = true;

  constructor(element, viewer) {
    Object.assign(this, { element, viewer, name: element.dataset.pane });
    this.picture = this.part(".picture");
    this.drawing = new Drawing(this.picture, viewer.things);
    this.camera = this.drawing.camera;
    this.drawing.resize(this.picture.clientWidth, this.picture.clientHeight);
    new ResizeObserver(() => this.resize()).observe(this.picture);
    this.listenToControls();
    this.listenToPointer();
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  offer(views) {
    const buttons = views.map((view) => {
      const button = textElement("button", view.name);
      button.addEventListener("click", () => {
        press(button, buttons);
        this.show(view);
      });
      return button;
    });
    this.part(".views").replaceChildren(...(views.length > 1 ? buttons : []));
    this.drawing.hiddenLayers.clear();
    this.offerLayers([...views[0].poses.keys()]);
    buttons[0].click();
  }

  // The menu that hides a scene, or shows it alone.
  offerLayers(layers) {
    const { hiddenLayers } = this.drawing;
    const showOnly = (isShown) => {
      layers.forEach((layer, i) => {
        boxes[i].checked = isShown(layer, i);
        if (boxes[i].checked) hiddenLayers.delete(layer);
        else hiddenLayers.add(layer);
      });
      this.part(".scenes b").textContent = hiddenLayers.size ? `(${hiddenLayers.size} hidden)` : "";
      this.drawing.arrange();
      this.redraw(true);
    };
    const lines = layers.map((layer) => {
      const line = this.part(".scenes template").content.firstElementChild.cloneNode(true);
      const name = Object.assign(line.querySelector(".scene"), { textContent: layer.shortName, title: layer.name });
      name.style.setProperty("--colour", layer.colour);
      line.querySelector("input").addEventListener("input", () => showOnly((_, i) => boxes[i].checked));
      line.querySelector("button").addEventListener("click", () => showOnly((other) => other === layer));
      return line;
    });
    const boxes = lines.map((line) => line.querySelector("input"));
    this.part(".scenes .all").onclick = () => showOnly(() => true);
    this.part(".scenes ul").replaceChildren(...lines);
    this.part(".scenes b").textContent = "";
    this.part(".scenes").hidden = layers.length < 2;
  }

  show(view) {
    const keepsCamera = !this.isHome && !view.accepted && !this.drawing.view.accepted; // to compare hypotheses
    this.drawing.setView(view);
    this.part(".caption").textContent = view.caption;
    this.element.classList.toggle("unaccepted", !view.accepted);
    this.part(".colouring").value = view.colourBy;
    this.part(".lines").hidden = view.lineRows.length === 0;
    const layers = [...view.poses.keys()];
    this.part(".cutaway").hidden = layers.every((layer) => Object.keys(layer.walls).length === 0);
    Object.assign(this.part(".cut"), { value: view.cut, hidden: !layers.some((layer) => layer.hasSurfaces) });
    if (keepsCamera) this.redraw(true);
    else this.goHome();
  }

  resize() {
    const { clientWidth: width, clientHeight: height } = this.picture;
    if (!width || !height || (width === this.camera.width && height === this.camera.height)) return;
    this.drawing.resize(width, height);
    if (this.isHome) this.goHome();
    else this.redraw(true);
  }

  goHome() {
    this.camera.face(HOME_YAW, HOME_PITCH);
    this.camera.frame(...this.drawing.home());
    this.redraw(true);
    this.isHome = true;
  }

  goTo(things) {
    this.move(() => this.camera.frame(...this.drawing.framing(things)));
  }

  move(change) {
    change();
    this.isHome = false;
    this.redraw(true);
  }

  // Draws once in the next frame, however often it is asked.
  redraw(hasMoved = false) {
    this.hasMoved ||= hasMoved;
    this.frameRequest ??= requestAnimationFrame(() => {
      if (this.hasMoved) this.drawing.place();
      this.drawing.paint(this.viewer.focus());
      Object.assign(this, { hasMoved: false, frameRequest: null });
      this.element.dataset.drawn = "";
    });
  }

  listenToControls() {
    const { drawing, camera } = this;
    const onInput = (selector, use) =>
      this.part(selector).addEventListener("input", ({ target }) => {
        use(target);
        this.redraw(true);
      });
    onInput(".colouring", ({ value }) => (drawing.colourBy = value));
    onInput(".lines input", ({ checked }) => (drawing.showsLines = checked));
    onInput(".cutaway input", ({ checked }) => (drawing.cutsWalls = checked));
    onInput(".cut", ({ valueAsNumber }) => (drawing.cut = valueAsNumber));
    this.part(".reset").addEventListener("click", () => this.goHome());
    this.part(".enlarge").addEventListener("click", () =>
      document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen(),
    );
    this.picture.addEventListener("keydown", (event) => {
      if (event.target !== this.picture || event.ctrlKey || event.metaKey) return;
      if (event.key in KEY_STEPS) this.move(() => camera[event.shiftKey ? "pan" : "turn"](...KEY_STEPS[event.key]));
      else if (event.key === "+" || event.key === "=") this.move(() => camera.zoom(KEY_ZOOM));
      else if (event.key === "-") this.move(() => camera.zoom(1 / KEY_ZOOM));
      else return;
      event.preventDefault();
    });
  }

  listenToPointer() {
    const { viewer, pointers } = this;
    const surface = this.part(".marks");
    const on = (type, handle) => surface.addEventListener(type, handle, { passive: false });
    const thingUnder = (event) => this.drawing.thingAt(event.offsetX, event.offsetY);
    on("contextmenu", (event) => event.preventDefault());
    on("pointerdown", (event) => {
      surface.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.draggedPx = 0;
    });
    on("lostpointercapture", (event) => pointers.delete(event.pointerId));
    on("pointermove", (event) =>
      pointers.has(event.pointerId) ? this.drag(event) : this.point(thingUnder(event), event),
    );
    on("pointerleave", () => this.point(null));
    on("click", (event) => this.draggedPx < CLICK_SLACK_PX && viewer.select(viewer.rowOf(thingUnder(event))));
    on("dblclick", () => viewer.goToSelected());
    on("wheel", (event) => {
      event.preventDefault();
      this.move(() => this.camera.zoom(Math.exp(-ZOOM_PER_WHEEL_PIXEL * event.deltaY), event.offsetX, event.offsetY));
    });
  }

  drag(event) {
    const { camera, pointers } = this;
    const [from, to] = [pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    const other = [...pointers.values()].find((place) => place !== from);
    pointers.set(event.pointerId, to);
    this.draggedPx += Math.hypot(dx, dy);
    this.part(".tip").hidden = true;
    if (other) {
      const spread = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      // What lay midway between the fingers stays midway.
      this.move(() => camera.pan(dx / 2, dy / 2));
      this.move(() => camera.zoom(spread(to) / spread(from), (to[0] + other[0]) / 2, (to[1] + other[1]) / 2));
    } else if (event.shiftKey || event.buttons > 1) this.move(() => camera.pan(dx, dy));
    else this.move(() => camera.turn(dx, dy));
  }

  point(thing, event) {
    const tip = this.part(".tip");
    this.viewer.hover(this.viewer.rowOf(thing));
    this.picture.classList.toggle("pointing", thing !== null);
    tip.hidden = thing === null;
    if (thing === null) return;
    const { layer, node } = thing;
    const lines =
      node === WHOLE_LAYER ? ["unlabelled", layer.name] : [nameOf(thing), `id ${layer.ids[node]}`, layer.name];
    tip.replaceChildren(...lines.map((line) => textElement("p", line)));
    tip.style.left = "0";
    tip.style.left = `${Math.min(event.offsetX + TIP_OFFSET_PX, this.camera.width - tip.offsetWidth - 1)}px`;
    tip.style.top = `${Math.min(event.offsetY + TIP_OFFSET_PX, this.camera.height - tip.offsetHeight)}px`;
  }
}

// Marks one of a set of buttons as the chosen one.
function press(chosen, buttons) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}
