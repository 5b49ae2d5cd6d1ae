// The form that corrects one entry. A change holds for all its mentions.
const NEAREST = 100; // events on each side that an order can name
const MOST_MENTIONS = 20; // that an open entry spells out

const option = (value, text) => make("option", { value }, text);
const field = (label, control) => make("label", {}, label, " ", control);

function excerpt({ quote: [before, word, after] }) {
  return `${word}: ${before.replace(/^.*\s(?=(\S+\s+){3}\S*$)/s, "… ")}${word}${after.replace(/^(\S*(\s+\S+){4})\s.*$/s, "$1 …")}`;
}

function dateChange(event, date, end_date) {
  const isSame = (value) => value === date || dayOf(value) === date || value === dayOf(date);
  const [date_text] = (date && event.times?.find(([, value]) => isSame(value))) || [];
  // Other words may have been the right ones, and only their value wrong.
  const isWrong = event.date && event.date_text && (date ? date_text && !isSame(event.date) : true);
  const wrong_date_text = isWrong && event.date_text !== date_text ? event.date_text : undefined;
  return { date, end_date: end_date || undefined, date_text, wrong_date_text };
}

function editor(entry, done) {
  const now = current(entry);
  const [date, until] = [now.date, now.end_date].map((value, number) => {
    const input = make("input", { name: number ? "until" : "date", defaultValue: value && spellDate(value), autocomplete: "off" });
    input.setAttribute("aria-describedby", "date-hint");
    input.read = () => (input.value === input.defaultValue ? value : readDate(input.value));
    return input;
  });
  const factuality = make("select", { name: "factuality" }, Object.entries(FACTUALITY).map((pair) => option(...pair)));
  factuality.value = now.factuality;

  const pairs = [];
  const groups = entry.mentions.slice(0, MOST_MENTIONS).map((event) => {
    const near = event.document.events.slice(Math.max(0, event.place - NEAREST), event.place + NEAREST + 1);
    const others = near.filter((each) => each.entry !== entry && !current(each.entry).removed);
    return make("optgroup", { label: event.document.name }, others.map((each) => option(pairs.push([event, each]) - 1, excerpt(each))));
  });
  const order = make("select", { name: "order" }, option("before", "before"), option("after", "after"), option("equal", "together with"));
  const other = make("select", { name: "other" }, option("", "(no change)"), groups);

  function apply(submit) {
    submit.preventDefault();
    const [start, end] = [date.read(), until.read()];
    date.setCustomValidity(start === null ? "Write a date such as 6 July 2024, July 2024 or 2024-07-06 14:05." : "");
    const isRedated = start !== now.date || end !== now.end_date;
    const isBackwards = isRedated && end && `${end}~` < start;
    until.setCustomValidity(end === null ? "Write a date such as 6 July 2024." : isBackwards ? "It cannot end before it starts." : "");
    if (!form.reportValidity()) return;
    editDrafts(() => {
      for (const event of entry.mentions) {
        if (isRedated) correct([event], dateChange(event, start, end));
        if (factuality.value !== now.factuality) correct([event], { factuality: factuality.value });
      }
      if (!other.value) return;
      // In the order of the text, as training needs them.
      const pair = pairs[other.value];
      if (pair[0].offset < pair[1].offset) correct(pair, { order: order.value });
      else correct([pair[1], pair[0]], { order: { before: "after", after: "before" }[order.value] ?? "equal" });
    });
    done();
  }

  function remove() {
    editDrafts(() => entry.mentions.forEach((event) => correct([event], { remove: true })));
    done();
  }

  const form = make(
    "form",
    { className: "editor", noValidate: true, onsubmit: apply },
    make("div", { className: "controls" }, field("Date", date), field("Until", until), field("Factuality", factuality)),
    make("p", { id: "date-hint", className: "note" }, "Such as 6 July 2024, July 2024 or 2024-07-06 14:05. Leave it empty for no date."),
    make("div", { className: "controls", hidden: !pairs.length }, field("It starts", order), field("Other event", other)),
    make("div", { className: "controls" }, make("button", {}, "Apply"), make("button", { type: "button", onclick: remove }, "Remove this event")),
  );
  return form;
}
