// The view lives in the address, after the "#". A control changes the address, and the page is drawn from it.
const PAIR_FILTERS = ["run", "other", "show", "gold", "label", "status", "search"];
const address = () => new URLSearchParams(location.hash.slice(1));

// An empty value takes its name out of the address.
function go(changes, { replace = false } = {}) {
  const next = address();
  for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
  if (String(next) !== String(address())) history[replace ? "replaceState" : "pushState"](null, "", "#" + next);
  draw();
}

// Sets a select to what the address asks for, and returns that. `choices` are [value, text], the default first.
function choice(id, choices, unknown) {
  const select = $(id), wanted = address().get(id), signature = JSON.stringify(choices);
  if (select.signature !== signature) select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  select.signature = signature;
  const index = choices.findIndex(([value]) => value === wanted);
  if (wanted && index < 0) unknown.push(`${id} “${wanted}”`);
  select.selectedIndex = Math.max(index, 0);
  return choices[select.selectedIndex][0];
}

function readView() {
  const unknown = [], plain = (names) => names.map((name) => [name, name]);
  const named = (id, items, ...none) => {
    const name = choice(id, [...none, ...plain(items.map((item) => item.name))], unknown);
    return items.find((item) => item.name === name);
  };
  const set = prepared(named("set", sets));
  const run = named("run", set.runs), other = named("other", set.runs, ["", "no other run"]);
  const shows = Object.entries(SHOWS).filter(([, show]) => other || !show.needsOther);
  const view = { set, run, other, unknown, search: address().get("search") ?? "" };
  view.show = choice("show", shows.map(([value, show]) => [value, show.text]), unknown);
  for (const id of ["gold", "label", "status"]) view[id] = choice(id, [["", "any"], ...plain(set.values[id])], unknown);
  if ($("search").value !== view.search) $("search").value = view.search;
  const wanted = address().get("pair");
  view.pair = set.pairs.find((pair) => pair.id === wanted);
  if (wanted && !view.pair) unknown.push(`pair “${wanted}”`);
  return view;
}

// A set's pairs as objects, and the values that its filters offer. Done when the set is first shown.
function prepared(set) {
  if (set.values) return set;
  set.pairs = set.pairs.map(([document, id1, id2, repeat, word1, word2, gold, passage], index) => {
    const marked = passage ? passage.slice(1).map((span) => [...texts[passage[0]]].slice(...span).join("")) : [];
    const words = [word1 || marked[0] || id1, word2 || marked[1] || id2];
    const id = [document, id1, id2, ...(repeat ? [`(${repeat + 1})`] : [])].join(" ");
    return { index, id, document, ids: [id1, id2], words, gold, passage };
  });
  const sorted = (values) => [...new Set(values)].filter(Boolean).sort();
  const used = (key) => sorted(set.runs.flatMap((run) => [...new Set(run[key])]).map((n) => texts[n]));
  set.values = { gold: sorted(set.pairs.map((pair) => pair.gold)), label: used("labels"), status: used("statuses") };
  return set;
}
