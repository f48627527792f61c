// Sorting the tables, fitting them to the window, and copying their commands.
"use strict";

function sortBy(heading) {
  // The first click puts the largest number on top, or the first word.
  const first = heading.classList.contains("number") ? -1 : 1;
  const sign = { ascending: -1, descending: 1 }[heading.getAttribute("aria-sort")] ?? first;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const words = new Intl.Collator("en", { numeric: true });
  const byText = (a, b) => sign * words.compare(a.textContent, b.textContent);
  // A missing number comes last in either direction.
  const byNumber = (a, b) => !a.dataset.key - !b.dataset.key || sign * (a.dataset.key - b.dataset.key) || 0;
  const body = heading.closest("table").tBodies[0];
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  cells.sort(heading.classList.contains("number") ? byNumber : byText);
  body.replaceChildren(...cells.map((cell) => cell.parentNode));
}

async function copyCommand(button) {
  const code = button.closest("tr, .command").querySelector("code");
  getSelection().selectAllChildren(code);
  // A page served over plain HTTP has no clipboard.
  const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = copied || document.execCommand("copy") ? "copied" : "selected: press Ctrl+C";
  setTimeout(() => (button.textContent = "copy"), 3000);
}

// A table that is too wide even with its text wrapped becomes a list of cards, so no column is out of sight.
function fitTables() {
  for (const frame of document.querySelectorAll(".scroll")) {
    if (frame.firstChild.checkVisibility?.({ contentVisibilityAuto: true }) === false) continue;
    frame.classList.remove("cards");
    frame.classList.toggle("cards", frame.scrollWidth > frame.clientWidth);
  }
}
for (const event of ["load", "resize", "contentvisibilityautostatechange"]) addEventListener(event, fitTables, true);
document.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (target.matches("[data-copy]")) copyCommand(target);
});
