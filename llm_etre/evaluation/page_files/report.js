// Draws the page from the address, and wires the controls to it.
// The tables that stand open above the pairs, each with the figure beside it.
const HEADLINE = { leaderboard: null, effects: "effects", cost: "efficiency" };
let view, found, page, tables, drawn = {};

// A part is drawn anew only if what it shows has changed, so that the others keep their focus and scroll.
function when(part, facts, action) {
  const last = drawn[part];
  drawn[part] = facts;
  if (!last || facts.some((fact, i) => fact !== last[i])) action();
}

const figure = ({ caption, png }) => make("figure", {},
  make("img", { alt: `A chart of the figures in the tables. ${caption}`, src: "data:image/png;base64," + png }),
  make("figcaption", { className: "note" }, caption));

function drawSet({ set }) {
  $("findings").replaceChildren(...sets.map((each) => make("p", { className: each === set ? "shown" : "" }, each.finding)));
  $("set-name").textContent = sets.length > 1 ? `What follows is for ${set.name}.` : "";
  $("figures").replaceChildren(...set.figures.filter(({ name }) => !Object.values(HEADLINE).includes(name)).map(figure));
  for (const id of ["headline", "tables"]) $(id).replaceChildren();
  tables = set.tables.map((table) => {
    const { node, update } = screenTable(table), id = `table-${table.name}`;
    if (table.name in HEADLINE) {
      const paper = make("div", { className: "print-only" });
      const beside = set.figures.filter(({ name }) => name === HEADLINE[table.name]).map(figure);
      $("headline").append(make("section", { id }, make("h2", {}, table.title), make("div", { className: "beside" }, node, paper, beside)));
      return { table, update, paper };
    }
    const onclick = (event) => {
      event.preventDefault();
      go({ [`open.${table.name}`]: box.open ? "" : "yes" }, { replace: true });
    };
    const box = $("tables").appendChild(make("details", { id }, make("summary", { onclick }, table.title), node));
    return { table, update: () => (box.open = address().has(`open.${table.name}`)) && update() };
  });
  // Buttons, since a link's "#" would replace the view.
  $("jumps").replaceChildren("Go to", ...[...document.querySelectorAll("h2")].slice(1).map((title) =>
    make("button", { onclick: () => jumpTo(title) }, title.textContent)));
}

function jumpTo(title) {
  Object.assign(title, { tabIndex: -1 }).focus({ preventScroll: true });
  title.scrollIntoView();
}

function draw() {
  view = readView();
  const { set, run, other, pair, unknown } = view, filters = [set, ...PAIR_FILTERS.map((name) => view[name])];
  $("unknown").hidden = !unknown.length;
  $("unknown").textContent = unknown.length ? `This report has no ${unknown.join(" and no ")}, so that part of the address is ignored.` : "";
  when("set", [set], () => drawSet(view));
  for (const table of tables) table.update();
  when("found", filters, () => {
    found = filtered(view);
    $("count").textContent = `${found.length} of ${set.pairs.length} pairs`;
    $("agreement").textContent = agreement(view);
  });
  const at = found.indexOf(pair), pages = Math.max(1, Math.ceil(found.length / PAGE));
  page = Math.max(1, Math.min(parseInt(address().get("page")) || Math.floor(at / PAGE) + 1, pages));
  when("list", [...filters, page], () => drawList(view, found, page));
  when("mark", [...filters, page, pair], () => markChosen(pair));
  when("detail", [run, other, pair], () => drawDetail(view));
  $("pager").hidden = pages < 2;
  $("place").textContent = `${page} of ${pages}`;
  // A disabled button would drop the focus.
  const ends = { earlier: page === 1, later: page === pages, previous: at < 1, next: at === found.length - 1 };
  for (const [id, isOff] of Object.entries(ends)) $(id).ariaDisabled = String(isOff);
}

function choosePair(pair) {
  go({ pair: pair.id, page: "" });
  // On a narrow screen the pair stands below the list, out of sight.
  if ($("to-list").offsetParent) $("chosen").scrollIntoView();
}

function drawPaper() {
  const more = [];
  for (const { table, paper } of tables) {
    if (paper) paper.replaceChildren(...paperTable(table));
    else more.push(make("h2", {}, table.title), ...paperTable(table));
  }
  const filters = PAIR_FILTERS.filter((id) => view[id]).map((id) =>
    `${$(id).labels[0].firstChild.textContent.trim()}: ${$(id).selectedOptions?.[0].text ?? view[id]}.`);
  const columns = pairColumns(view);
  $("paper").replaceChildren(...more, make("h2", {}, "Pairs"),
    make("p", {}, [`${$("count").textContent}.`, ...filters, agreement(view)].join(" ")), meanings(columns),
    Object.assign(plainTable(columns, found.map((pair) => pairCells(view, pair, "span"))), { className: "pairs" }));
  for (const box of $("detail").querySelectorAll("details")) Object.assign(box, { wasOpen: box.open, open: true });
}

function clearPaper() {
  for (const paper of [$("paper"), ...tables.map((table) => table.paper)]) paper?.replaceChildren();
  for (const box of $("detail").querySelectorAll("details")) box.open = box.wasOpen;
}

const onPress = (id, action) => { $(id).onclick = () => { if ($(id).ariaDisabled !== "true") action(); }; };
onPress("earlier", () => go({ page: page - 1 }));
onPress("later", () => go({ page: page + 1 }));
onPress("previous", () => choosePair(found[found.indexOf(view.pair) - 1]));
onPress("next", () => choosePair(found[found.indexOf(view.pair) + 1]));
onPress("to-list", () => (pairButtons().find((button) => !button.tabIndex) ?? $("export")).focus());
onPress("export", () => exportPairs(view, found));
$("pairs").onkeydown = moveInList;

// The chosen pair stays when the runs change, so that one pair can be followed through them.
const filter = (changes, options) => go({ page: "", ...changes }, options);
for (const id of ["show", "gold", "label", "status"]) $(id).onchange = () => filter({ [id]: $(id).value, pair: "" });
$("run").onchange = () => filter({ run: $("run").value });
$("other").onchange = () => {
  const other = $("other").value, show = SHOWS[view.show].needsOther ? other && view.show : view.show || (other && !view.other ? "disagreements" : "");
  filter({ other, show });
};
// One search is one step for Back, however many letters it has.
$("search").oninput = () => filter({ search: $("search").value, pair: "" }, { replace: Boolean(view.search && $("search").value) });
$("set").onchange = () => filter({ ...Object.fromEntries(PAIR_FILTERS.map((id) => [id, ""])), pair: "", set: $("set").value });
$("set-choice").hidden = sets.length < 2;

addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
addEventListener("popstate", draw);
addEventListener("beforeprint", drawPaper);
addEventListener("afterprint", clearPaper);
draw();
// A link to a view opens at its pairs. After a reload or Back, the browser restores the scroll itself.
const namesPairs = [...PAIR_FILTERS, "pair"].some((name) => address().has(name)) && !view.unknown.length;
if (namesPairs && performance.getEntriesByType("navigation")[0]?.type === "navigate") $("pairs-title").scrollIntoView();
