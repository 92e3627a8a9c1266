// Tables that sort by any column.
"use strict";

const TEXT_ORDER = new Intl.Collator("en", { numeric: true });

// Equal numbers fall through to the text, which also orders ids that are too long for a double.
function compareCells(a, b) {
  return parseFloat(a) - parseFloat(b) || TEXT_ORDER.compare(a, b);
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = Array.from(body.rows, (row) => [row.cells[heading.cellIndex].textContent, row]);
  keyed.sort(([a], [b]) => sign * compareCells(a, b));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

// Scrolls the list alone: on a phone, scrolling the page would take the picture out of sight.
function scrollToRow(list, row) {
  const [frame, box] = [list, row].map((element) => element.getBoundingClientRect());
  const top = frame.top + list.querySelector("thead").offsetHeight;
  list.scrollTop += Math.min(box.top - top, 0) + Math.max(box.bottom - frame.top - list.clientHeight, 0);
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
