// The view: filters, the part of the list and the open row. It lives in the address, so Back and reload keep it.
const ROWS = 200; // on the screen at once; paper gets them all
const FILTERS = ["search", "from", "to", "document", "factuality"];
const controls = $("filters").elements;
const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").toLowerCase();
let view, shown, lit;

function filtered() {
  const words = plain(view.search ?? "").split(/\s+/).filter(Boolean);
  const { from = "", to = "~", document: number, factuality } = view;
  return ordered.filter((entry) => {
    if (number && !entry.mentions.some((event) => event.document.number === number - 1)) return false;
    if (factuality || view.from || view.to) {
      const now = current(entry);
      const [first, last] = now.days;
      if (factuality && now.factuality !== factuality) return false;
      if ((view.from || view.to) && !((first || last) && first <= to && (last || "~") >= from)) return false;
    }
    if (words.length) entry.text ??= plain(entry.mentions.map((e) => `${e.quote.join("")} ${e.speaker ?? ""}`).join(" "));
    return words.every((word) => entry.text.includes(word));
  });
}

function drawRows(own, open) {
  const nodes = [];
  let last;
  for (const entry of own) {
    const [heading, className] = headingOf(entry);
    if (heading !== last) nodes.push(make("h2", { className }, (last = heading)), make("ol", {}));
    nodes.at(-1).append(row(entry, entry === open));
  }
  const nothing = entries.length ? "No event fits these filters." : "No events were found.";
  $("events").replaceChildren(make("div", {}, nodes.length ? nodes : make("p", {}, nothing)));
}

function spellFilters() {
  const chosen = (name) => controls[name].selectedOptions[0].text;
  const parts = {
    search: () => `with “${view.search}”`,
    from: () => `from ${spellDay(view.from)}`,
    to: () => `to ${spellDay(view.to)}`,
    document: () => `in ${chosen("document")}`,
    factuality: () => `marked “${chosen("factuality")}”`,
  };
  return FILTERS.filter((name) => view[name]).map((name) => parts[name]()).join(", ");
}

function drawCorrections() {
  const listed = [...corrections.values()].filter((each) => !each.record.undone || each.wasApplied);
  const problems = listed.filter((each) => each.problem);
  const [summary, list] = $("corrections").children;
  $("corrections").hidden = !listed.length;
  $("corrections").className = problems.length ? "notice" : "";
  summary.textContent = count(listed.length, "correction") + (problems.length ? `, of which ${problems.length} could not be applied` : "");
  const items = $("corrections").open ? [...problems, ...listed.filter((each) => !each.problem)] : [];
  list.replaceChildren(...items.map(correctionItem));
  $("saving").hidden = ![...corrections.values()].some((each) => each.isDraft);
  const place = isIndex || data.index ? "in the folder of your documents, or beside their table" : "beside your document";
  $("saved").textContent = unsaved()
    ? `${count(unsaved(), "change")} not saved.`
    : `Saved. Put the downloaded file ${place}, and run the same llm-etre command again.`;
}

function draw() {
  view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  for (const name of FILTERS) {
    // A control refuses a value that it cannot take, as from an address typed by hand.
    if (controls[name].value !== (view[name] ?? "")) controls[name].value = view[name] ?? "";
    if (!controls[name].value) {
      delete view[name];
      if (controls[name].selectedIndex < 0) controls[name].selectedIndex = 0;
    }
  }
  shown = filtered();
  const place = shown.findIndex((entry) => entry.key === view.event);
  const parts = Math.ceil(shown.length / ROWS);
  const part = place < 0 ? Math.max(1, Math.min(parseInt(view.part) || 1, parts)) : Math.floor(place / ROWS) + 1;
  view.part = part > 1 ? part : "";
  drawRows(shown.slice((part - 1) * ROWS, part * ROWS), shown[place]);
  $("pages").hidden = parts < 2;
  $("pages").children[1].textContent = `Part ${part} of ${parts}`;
  [$("earlier").disabled, $("later").disabled] = [part === 1, part === parts];
  const filters = spellFilters();
  $("count").textContent = filters && `${shown.length.toLocaleString("en")} of ${count(entries.length, "event")}, ${filters}.`;
  drawCorrections();
  lit?.classList.remove("chosen");
  lit = shown[place]?.lead.mark;
  if (lit) {
    lit.classList.add("chosen");
    $("text").scrollTop += lit.getBoundingClientRect().top - $("text").getBoundingClientRect().top - $("text").clientHeight / 3;
  }
}

function go(changes, isStep = true) {
  const address = `#${new URLSearchParams(Object.entries({ ...view, ...changes }).filter(([, value]) => value))}`;
  history[isStep && address !== (location.hash || "#") ? "pushState" : "replaceState"](null, "", address);
  draw();
}

function focusOn(entry) {
  const item = [...$("events").querySelectorAll(".event")].find((each) => each.entry === entry);
  (item?.querySelector(".toggle") ?? $("list")).focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}

const noFilters = Object.fromEntries(FILTERS.map((name) => [name, ""]));

function reveal(entry) {
  go({ ...(shown.includes(entry) ? {} : noFilters), event: entry.key });
  focusOn(entry);
}

// After a correction or its undoing, in an entry's details or else in the list of corrections.
function changed(entry) {
  draw();
  if (entry || $("corrections").hidden) focusOn(entry);
  else $("corrections").firstChild.focus();
  $("said").textContent = $("saving").hidden ? "Nothing is changed." : $("saved").textContent;
}

function drawSummary() {
  const days = entries.map((entry) => entry.lead.date).filter(Boolean).flatMap((date) => date.split("/").map(dayOf));
  const last = days.reduce((most, day) => (day[0] === "-" || day > most ? day : most), "");
  const [{ date }] = documents;
  const opening = isIndex ? `${count(documents.length, "document")}, ` : date ? `Written on ${spellDay(date)}. ` : "";
  $("summary").textContent = `${opening}${count(entries.length, "event")}${last && `, dated ${spellSpan(days[0], last)}`}.`;
  $("documents")?.querySelectorAll("span").forEach((note, number) => {
    const own = documents[number];
    note.textContent = [own.date && spellDay(own.date), count(own.events.length, "event")].filter(Boolean).join(" · ");
  });
}

let typing; // the field whose further keys make no new step for Back
$("filters").oninput = ({ target }) => {
  go({ [target.name]: target.value, part: "", event: "" }, typing !== target);
  typing = target.tagName === "INPUT" ? target : undefined;
};
$("filters").addEventListener("focusout", () => (typing = undefined));
$("filters").onsubmit = (submit) => submit.preventDefault();
$("clear").onclick = () => go({ ...noFilters, part: "" });
for (const [id, step] of [["earlier", -1], ["later", 1]]) {
  $(id).onclick = () => {
    go({ part: (view.part || 1) + step, event: "" });
    $("list").focus({ preventScroll: true });
    $("list").scrollIntoView();
  };
}
$("events").onclick = (click) => {
  const { target } = click;
  const link = target.closest("a[href^='#']");
  if (link) {
    click.preventDefault();
    const key = new URLSearchParams(link.hash.slice(1)).get("event");
    reveal(entries.find((entry) => entry.key === key));
  } else if (target.closest(".toggle") || (target.closest(".line") && !target.closest("a") && getSelection().isCollapsed)) {
    const { entry } = target.closest(".event");
    go({ event: view.event === entry.key ? "" : entry.key }, false);
    focusOn(entry);
  }
};
$("events").onkeydown = ({ key, target }) => {
  const entry = target.closest(".event.chosen")?.entry;
  if (key !== "Escape" || !entry) return;
  go({ event: "" }, false);
  focusOn(entry);
};
$("text")?.addEventListener("click", ({ target }) => target.entry && reveal(target.entry));
$("corrections").ontoggle = drawCorrections;
$("save").onclick = () => {
  save();
  drawCorrections();
  $("said").textContent = $("saved").textContent;
};

function refresh() {
  typing = undefined;
  editDrafts();
  draw();
}
addEventListener("popstate", refresh);
addEventListener("storage", ({ key }) => key === STORE && refresh());
addEventListener("pageshow", ({ persisted }) => persisted && refresh());
addEventListener("beforeunload", (leaving) => !isKept && unsaved() && leaving.preventDefault());
let wasOpen;
addEventListener("beforeprint", () => {
  [wasOpen, $("corrections").open] = [$("corrections").open, true];
  drawCorrections();
  drawRows(shown.filter((entry) => !current(entry).removed));
});
addEventListener("afterprint", () => {
  $("corrections").open = wasOpen;
  draw();
});

for (const own of documents) controls.document.append(option(own.number + 1, own.name));
for (const pair of Object.entries(FACTUALITY)) controls.factuality.append(option(...pair));
if (!isIndex) drawText();
drawSummary();
refresh();
$("events").querySelector(".chosen")?.scrollIntoView({ block: "center" });
