// Matrices: shown rounded, copied in full.
"use strict";

const MATRIX_DIGITS = {
  minimumFractionDigits: 4,
  maximumFractionDigits: 4,
  useGrouping: false,
  signDisplay: "negative",
};

function textElement(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function showMatrix(element, exact) {
  const numbers = exact.split(/\s+/).filter(Boolean).map(Number);
  element.dataset.exact = exact;
  element.classList.remove("in-full");
  element.replaceChildren(...numbers.map((number) => textElement("span", number.toLocaleString("en", MATRIX_DIGITS))));
}

// Shows the pose that a table's row carries, if it has one.
function showDetail({ direction, matrix } = {}) {
  const panel = document.getElementById("detail");
  panel.hidden = !matrix;
  if (!matrix) return;
  panel.querySelector(".direction").textContent = direction;
  showMatrix(panel.querySelector(".matrix"), matrix);
}

for (const matrix of document.querySelectorAll(".matrix")) {
  const button = matrix.parentElement.querySelector(".copy");
  const { textContent } = button;
  showMatrix(matrix, matrix.dataset.exact);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(matrix.dataset.exact);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard, and a browser may deny it.
      matrix.textContent = matrix.dataset.exact;
      matrix.classList.add("in-full");
      getSelection().selectAllChildren(matrix);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected: copy it yourself";
    }
  });
  button.addEventListener("blur", () => Object.assign(button, { textContent }));
}
