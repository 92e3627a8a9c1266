// Opens a benchmark pair's own page over the comparison.
"use strict";

const pairDialog = document.getElementById("pair");
const pairFrame = pairDialog.querySelector("iframe");

for (const button of document.querySelectorAll(".open-pair")) {
  button.addEventListener("click", () => {
    pairDialog.showModal();
    pairFrame.srcdoc = JSON.parse(button.nextElementSibling.textContent);
  });
}
pairDialog.querySelector("button").addEventListener("click", () => pairDialog.close());
pairDialog.addEventListener("close", () => (pairFrame.srcdoc = ""));
