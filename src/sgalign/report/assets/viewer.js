// Ties the panes to the tables: a row and its objects light up together, whichever of them is pointed at.
"use strict";

class Viewer {
  hovered = null;
  selected = null;
  rowsByElement = new Map();

  constructor(data) {
    this.layers = readLayers(data.layers);
    this.things = this.layers.flatMap((layer) => layer.things);
    this.tabs = [...document.querySelectorAll(".tabs button")];
    this.lists = [...document.querySelectorAll(".list")];
    this.filter = document.getElementById("filter");
    this.groupChoice = document.getElementById("group");
    const tables = this.lists.map((list) => this.readRows(list));
    this.views = data.views.map((view) => {
      const poses = new Map(view.placed.map(({ layer, pose }) => [this.layers[layer], pose]));
      const lineRows = (tables[view.lines] ?? []).filter((row) => row.members.every(({ layer }) => poses.has(layer)));
      const names = new Map(view.placed.map(({ layer, name }) => [this.layers[layer], name]));
      const featured = view.featured.flatMap((table) => tables[table].flatMap((row) => row.members));
      return { ...view, poses, names, lineRows, featured };
    });
    this.panes = Array.from(document.querySelectorAll(".pane"), (element) => new Pane(element, this));
    this.showGroup(0);
    this.listen();
  }

  readRows(list) {
    return Array.from(list.querySelectorAll("tbody tr"), (element) => {
      const members = element.dataset.members.split(" ").map((member) => {
        const [layer, node] = member.split(":").map(Number);
        return this.layers[layer].thing(node);
      });
      const row = { element, list, members, colour: element.style.getPropertyValue("--colour") };
      if (element.dataset.motion) row.motion = JSON.parse(element.dataset.motion);
      for (const thing of members) {
        thing.rows.push(row);
        const colours = { row: row.colour, scene: thing.layer.colour };
        if (thing.node !== WHOLE_LAYER) thing.colour ??= colours[list.dataset.paints];
      }
      this.rowsByElement.set(element, row);
      return row;
    });
  }

  // The row that speaks of a thing, from the open table if it has one.
  rowOf(thing) {
    const rows = thing ? [...thing.rows, ...thing.layer.whole.rows] : [];
    return rows.find((row) => !row.list.hidden) ?? rows[0] ?? null;
  }

  // What the panes bring out. Only a choice, or a row under the pointer, fades the rest.
  focus() {
    const row = this.isOverTable ? (this.hovered ?? this.selected) : (this.selected ?? this.hovered);
    return row && { row, fades: this.isOverTable || row === this.selected };
  }

  hover(row, isOverTable = false) {
    if (row === this.hovered && isOverTable === this.isOverTable) return;
    this.hovered?.element.classList.remove("hovered");
    row?.element.classList.add("hovered");
    Object.assign(this, { hovered: row, isOverTable });
    this.redraw();
  }

  select(row) {
    this.selected?.element.classList.remove("selected");
    this.selected = row;
    showDetail(row?.element.dataset);
    if (row) {
      row.element.classList.add("selected");
      if (row.element.hidden) this.keepOnly((this.filter.value = ""));
      this.open(row.list);
      scrollToRow(row.list, row.element);
      const holds = (view) => row.members.some(({ layer }) => view.poses.has(layer));
      if (!this.panes.some((pane) => holds(pane.drawing.view))) this.showGroup(this.views.find(holds).group);
    }
    this.redraw();
  }

  goToSelected() {
    for (const pane of this.selected ? this.panes : []) pane.goTo(this.selected.members);
  }

  redraw() {
    for (const pane of this.panes) pane.redraw();
  }

  showGroup(group) {
    if (this.groupChoice) this.groupChoice.selectedIndex = group;
    for (const pane of this.panes) pane.offer(this.views.filter((v) => v.group === group && v.pane === pane.name));
  }

  open(list) {
    for (const other of this.lists) other.hidden = other !== list;
    press(this.tabs[this.lists.indexOf(list)], this.tabs);
  }

  keepOnly(text) {
    const wanted = text.trim().toLowerCase();
    for (const element of this.rowsByElement.keys()) {
      element.hidden = ![...element.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  }

  step(list, by) {
    const elements = [...list.querySelectorAll("tbody tr:not([hidden])")];
    const next = elements[elements.indexOf(this.selected?.element) + by];
    if (next) this.select(this.rowsByElement.get(next));
  }

  listen() {
    const rowUnder = (event) => this.rowsByElement.get(event.target.closest("tr")) ?? null;
    this.lists.forEach((list, position) => {
      this.tabs[position].addEventListener("click", () => this.open(list));
      list.addEventListener("pointerover", (event) => this.hover(rowUnder(event), true));
      list.addEventListener("pointerleave", () => this.hover(null));
      list.addEventListener("click", (event) => rowUnder(event) && this.select(rowUnder(event)));
      list.addEventListener("dblclick", (event) => rowUnder(event) && this.goToSelected());
      list.addEventListener("keydown", (event) => {
        if (event.key === "Enter" && event.target === list) this.goToSelected();
        if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
        event.preventDefault();
        this.hover(null);
        this.step(list, event.key === "ArrowDown" ? 1 : -1);
      });
    });
    for (const button of document.querySelectorAll("button[data-layer]")) {
      button.addEventListener("click", () => this.select(this.layers[button.dataset.layer].whole.rows[0]));
    }
    this.filter.addEventListener("input", () => this.keepOnly(this.filter.value));
    this.groupChoice?.addEventListener("input", () => this.showGroup(this.groupChoice.selectedIndex));
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.select(null));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
      this.panes.forEach((p) => p.redraw(true)),
    );
  }
}

const viewer = new Viewer(JSON.parse(document.getElementById("data").textContent));
