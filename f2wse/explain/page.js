// Choosing a line marks it and its counterparts, and brings the first of those into view.
function choose(row) {
  for (const listing of row.closest(".listings").children) {
    const rows = [...listing.querySelectorAll(".row")];
    for (const other of rows) other.classList.toggle("chosen", other.dataset.link === row.dataset.link);
    const first = listing.querySelector(".chosen");
    if (first && !listing.contains(row)) listing.scrollTop = first.offsetTop - 60;
  }
}

for (const row of document.querySelectorAll(".row[data-link]")) {
  row.addEventListener("click", () => choose(row));
  row.addEventListener("keydown", (event) => event.key === "Enter" && choose(row));
}

// At first, show the region's arithmetic and not the declarations above it.
for (const listings of document.querySelectorAll(".listings")) {
  const rows = listings.querySelectorAll(".fortran .device[data-link]");
  if (rows.length) choose(rows[Math.min(1, rows.length - 1)]);
}
