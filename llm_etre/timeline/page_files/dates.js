// Dates as people write them. A value is ISO 8601, as exact as the text was, or a range of two.
const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const dayOf = (value) => value.split("T")[0];

function spellDay(value) {
  const [, year, month, day] = value.match(/^(-?\d+)(?:-(\d\d))?(?:-(\d\d))?/);
  return [day && +day, MONTHS[month - 1], year > 0 ? +year : `${1 - year} BC`].filter(Boolean).join(" ");
}

function spellClock(value) {
  const [, clock, zone] = value.match(/T([\d:]+)(.*)/) ?? [];
  return clock ? clock.padEnd(3, ":").padEnd(5, "0") + (zone && ` UTC${zone.replace("Z", "")}`) : "";
}

const spellDate = (value) =>
  value.split("/").map((each) => [spellDay(each), spellClock(each)].filter(Boolean).join(", ")).join(" to ");

function spellHeading(value) {
  const days = [...new Set(value.split("/").map(dayOf))];
  // Before 1753, English texts use another calendar, with other weekdays.
  const weekday = days.length === 1 && days[0].length === 10 && days[0] > "1753";
  return (weekday ? `${WEEKDAYS[new Date(days[0]).getUTCDay()]} ` : "") + spellSpan(days[0], days.at(-1));
}

// As in "6 to 9 July 2024": without the month and the year that the second day repeats.
function shortened(first, second) {
  const [one, other] = [first, second].map((day) => day.split(" "));
  while (one.length > 1 && one.at(-1) === other.pop() && !first.endsWith("BC")) one.pop();
  return one.join(" ");
}

const spellSpan = (first, last) => (first === last ? spellDay(first) : `${shortened(spellDay(first), spellDay(last))} to ${spellDay(last)}`);

// From the first and the last day on which an undated event can have started.
function spellLimits([first, last]) {
  const [from, to] = [first.replace(/-01-01$/, ""), last.replace(/-12-31$/, "")].map((day) => day && spellDay(day));
  if (first && first === last) return `On ${spellDay(first)}`;
  if (from && to) return from === to ? `In ${from}` : `Between ${shortened(from, to)} and ${to}`;
  return from ? `Not before ${from}` : to ? `Not after ${to}` : "No date";
}

// Null if it is no date. 03/04/2024 is none, since it may be in March or in April.
function readDate(typed) {
  const [, date, hour, minute] = typed.trim().match(/^(.*?)(?:[T, ]+(?:at )?(\d\d?)(:\d\d(?::\d\d)?))?$/);
  const named = date.toLowerCase().match(/^(?:(\d\d?)\w* )?([a-z]{3,})\.?(?: (\d\d?)\w*)?,? (\d{4})$/);
  const month = named && MONTHS.findIndex((name) => name.toLowerCase().startsWith(named[2])) + 1;
  const parts = named ? [named[4], month, named[1] ?? named[3]] : /^\d{4}(-\d\d?){0,2}$/.test(date) && date.split("-");
  if (!parts) return typed.trim() ? null : "";
  const day = parts.filter((part) => part !== undefined).map((part) => `${part}`.padStart(2, "0")).join("-");
  const value = hour ? `${day}T${hour.padStart(2, "0")}${minute}` : day;
  return new Date(hour ? `${value}Z` : value).toJSON()?.startsWith(value) ? value : null;
}
