// Tables: on the screen, on paper and as CSV. A column has a name, a heading and a meaning.
const SHEET = 100, LONG = 28; // in letters: a sheet's width, and a word that may break on it

// As `escape` in _util/tables.py: an apostrophe keeps a spreadsheet from running text as a formula.
function exportCsv(name, header, rows) {
  const isFormula = (text) => /^'*(?:[\t\r]|\s*[=+\-@])/.test(text) && !/^-\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?$/.test(text);
  const cell = (text) => `"${isFormula(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  // Without the byte order mark, Excel does not read it as UTF-8.
  download(`${name}.csv`, "text/csv", "\ufeff" + [header, ...rows].map((row) => row.map(cell).join(",") + "\r\n").join(""));
}

function showTip(head, meaning) {
  const tip = Object.assign($("tip"), { textContent: meaning, hidden: !meaning }), box = head.getBoundingClientRect();
  tip.style.left = Math.max(8, Math.min(box.left, document.documentElement.clientWidth - tip.offsetWidth - 8)) + "px";
  tip.style.top = scrollY + (box.top > tip.offsetHeight + 4 ? box.top - tip.offsetHeight - 4 : box.bottom + 4) + "px";
}
const hideTip = () => { $("tip").hidden = true; };

const cellClass = (column) => ({ className: column.numeric ? "number" : "" });

function headCell(column, content = column.heading) {
  const head = make("th", { ...cellClass(column), scope: "col" }, content);
  for (const type of ["mouseenter", "focusin"]) head.addEventListener(type, () => showTip(head, column.meaning));
  for (const type of ["mouseleave", "focusout"]) head.addEventListener(type, hideTip);
  return head;
}

// A run's name may break between its parts.
const breakable = (cell) => (typeof cell === "string" ? cell.split(/(?<=\.)(?=[a-z])/).flatMap((part, i) => (i ? [make("wbr"), part] : part)) : cell);

function bodyRow(columns, cells) {
  return make("tr", {}, cells.map((cell, i) => {
    const isSignificant = columns[i].name === "p_holm" && cell !== "" && cell <= 0.05;
    const style = cell.length > LONG ? { className: "long" } : cellClass(columns[i]);
    return make("td", style, isSignificant ? make("strong", {}, cell) : breakable(cell));
  }));
}

const grid = (heads, rows) => make("table", {}, make("thead", {}, make("tr", {}, heads)), make("tbody", {}, rows));
const plainTable = (columns, cells) => grid(columns.map((column) => headCell(column)), cells.map((row) => bodyRow(columns, row)));
const notes = (table) => table.notes.map((note) => make("p", { className: "note" }, note));

function meanings(columns) {
  const byMeaning = Map.groupBy(columns.filter((column) => column.meaning), (column) => column.meaning);
  return make("dl", { className: "meanings" }, [...byMeaning].map(([meaning, own]) =>
    make("div", {}, make("dt", {}, own.map((column) => column.heading).join(", ")), " ", make("dd", {}, meaning))));
}
const legend = (columns) => make("details", { className: "legend" }, make("summary", {}, "What the columns mean"), meanings(columns));

// In the address, `sort.leaderboard=-recall` sorts that table by falling recall.
function sorting(table) {
  const wanted = address().get(`sort.${table.name}`) ?? "", falls = wanted.startsWith("-");
  return { index: table.columns.findIndex((column) => column.name === wanted.slice(Number(falls))), falls };
}

function sortedCells(table) {
  const { index, falls } = sorting(table);
  if (index < 0) return table.cells;
  const { numeric } = table.columns[index];
  const lacks = (row) => (numeric ? isNaN(parseFloat(row[index])) : !row[index]);
  const order = (a, b) => (numeric ? a - b : a.localeCompare(b, "en", { numeric: true })) || 0;
  return [...table.cells].sort((a, b) => lacks(a) - lacks(b) || order(a[index], b[index]) * (falls ? -1 : 1));
}

// `update` puts its rows in the address's order, and leaves the focus where it is.
function screenTable(table) {
  const { name, columns } = table;
  const heads = columns.map((column, i) => {
    const onclick = () => {
      const { index, falls } = sorting(table);
      go({ [`sort.${name}`]: ((index === i ? !falls : column.numeric) ? "-" : "") + column.name });
    };
    return headCell(column, make("button", { onclick, ariaDescription: column.meaning }, column.heading));
  });
  const shown = grid(heads, []);
  shown.ariaLabel = table.title;
  const onclick = () => exportCsv(name, columns.map((column) => column.name), sortedCells(table));
  const node = make("div", { className: "screen-only" },
    make("div", { className: "scroll wide" }, shown), notes(table),
    make("div", { className: "below" }, legend(columns), make("button", { onclick, ariaLabel: `Export as CSV: ${table.title}` }, "Export as CSV")));
  let drawn;
  function update() {
    const { index, falls } = sorting(table);
    if (drawn === (drawn = `${index} ${falls}`)) return;
    heads.forEach((head, i) => { head.ariaSort = i === index ? (falls ? "descending" : "ascending") : null; });
    shown.tBodies[0].replaceWith(make("tbody", {}, sortedCells(table).map((row) => bodyRow(columns, row))));
  }
  return { node, update };
}

// A sheet cannot scroll, so a wide table is cut into several, each with the columns that name its rows.
function paperTable(table) {
  const { columns } = table, cells = sortedCells(table), all = [...columns.keys()];
  const words = (i) => [columns[i].heading, ...cells.map((row) => row[i])].flatMap((text) => text.split(" "));
  const widths = all.map((i) => 3 + Math.min(LONG, words(i).reduce((most, word) => Math.max(most, word.length), 0)));
  const names = all.slice(0, Math.max(1, columns.findIndex((column) => column.numeric))), parts = [];
  for (const i of all.slice(names.length)) {
    if (parts.at(-1)?.reduce((sum, each) => sum + widths[each], widths[i]) <= SHEET) parts.at(-1).push(i);
    else parts.push([...names, i]);
  }
  const part = (own) => plainTable(own.map((i) => columns[i]), cells.map((row) => own.map((i) => row[i])));
  return [...parts.map(part), ...notes(table), meanings(columns)];
}
