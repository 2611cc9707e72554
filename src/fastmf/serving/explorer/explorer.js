// Ids and names enter the page only as text nodes, through `element`.

const byId = (id) => document.getElementById(id);
const cart = new Map(); // id -> entry, oldest first
let token = "";
let offersAgain = false;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== undefined));
  return node;
}

// Ids are kept as they were spelled: a JavaScript number holds only 53 bits.
function idsAsText(key, value, context) {
  const isId = (key === "item" || key === "id") && typeof value === "number";
  return isId ? context?.source ?? String(value) : value;
}

async function ask(route, fields) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const post = fields && { method: "POST", body: JSON.stringify(fields) };
  const response = await fetch(route, { headers, ...post });
  const answer = JSON.parse(await response.text(), idsAsText);
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

// Parts of a list

const figure = (text) => element("span", { className: "figure" }, text);
const note = (...children) => element("p", { className: "note" }, ...children);
const problem = (error) => element("p", { className: "problem" }, error.message);
const rounded = (score) => (Math.abs(score) >= 1000 ? score.toFixed(0) : score.toPrecision(3));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function button(text, ariaLabel, onclick) {
  return element("button", { type: "button", title: ariaLabel, ariaLabel, onclick }, text);
}

function label(role, id, name) {
  const link = element("a", { href: `#${new URLSearchParams({ [role]: id })}` }, name ?? id);
  const besides = name ? element("span", { className: "id" }, ` ${id}`) : undefined;
  return element("span", { className: "label" }, link, besides);
}

function addButton(entry) {
  return button("+", "Add to the cart", () => {
    cart.set(entry.item, entry);
    showCart();
  });
}

function itemRow(entry, ...more) {
  return element("li", {}, label("item", entry.item, entry.name), ...more, addButton(entry));
}

function reasonRow(reason, largest) {
  const bar = element("span", { className: reason.score < 0 ? "bar against" : "bar" });
  bar.style.setProperty("--share", `${(100 * Math.abs(reason.score)) / largest}%`);
  const isItem = reason.item !== null;
  const what = isItem ? label("item", reason.item, reason.name) : element("span", { className: "label" }, reason.signal);
  if (isItem && reason.signal) what.append(" ", figure(`· ${reason.signal}`));
  return element("li", {}, what, bar);
}

async function reasons(fields) {
  const { items } = await ask("explain", { ...fields, n: 4 });
  const largest = Math.max(...items.map((reason) => Math.abs(reason.score))) || 1;
  return items.length ? element("ol", {}, ...items.map((reason) => reasonRow(reason, largest))) : note("None.");
}

// `whose` is {user} or {basket}.
function recommendedRow(entry, whose) {
  const box = element("div", { className: "reasons", hidden: true });
  const why = button("why", "Show the reasons", async () => {
    if (box.hidden) box.replaceChildren(await reasons({ ...whose, item: entry.item }).catch(problem));
    box.hidden = !box.hidden;
    why.ariaExpanded = String(!box.hidden);
  });
  const row = itemRow(entry, figure(rounded(entry.score)), why);
  row.append(box);
  return row;
}

const list = (rows) => (rows.length ? element("ol", {}, ...rows) : note("Nothing here."));

// A card whose body fails says why, and leaves the others standing.
async function card(id, heading, body) {
  const children = await body().catch((error) => [problem(error)]);
  return element("section", { id }, element("h2", {}, heading), ...children);
}

// Views

async function nameOf(side, id) {
  const [first] = (await ask("search", { q: id.slice(0, 100), n: 1 }).catch(() => ({})))[side] ?? [];
  return first?.id === id ? first.name : null;
}

async function searchView(q) {
  const found = ask("search", { q, n: 15 });
  const userRow = ({ id, name, count }) => element("li", {}, label("user", id, name), figure(counted(count, "item")));
  const foundRow = ({ id, name, count }) => itemRow({ item: id, name }, figure(counted(count, "user")));
  const order = () => note(q ? "Matching the search" : "The busiest");
  return [
    card("users", "Users", async () => [order(), list((await found).users.map(userRow))]),
    card("items", "Items", async () => [order(), list((await found).items.map(foundRow))]),
  ];
}

// Times that are dates are seconds since 1970. Other numbers are shown as they are.
function when(time) {
  if (time === undefined) return undefined;
  return figure(time > 1e8 && time < 1e10 ? new Date(1000 * time).toISOString().slice(0, 10) : String(time));
}

async function userView(user) {
  const who = (await nameOf("users", user)) ?? `user ${user}`;
  const again = element("input", { type: "checkbox", id: "again", checked: offersAgain });
  again.onchange = () => {
    offersAgain = again.checked;
    showView();
  };
  const history = card("history", `History of ${who}`, async () => {
    const { items, total } = await ask("history", { user, n: 15 });
    const part = total > items.length ? `${items.length} of ` : "";
    const order = items[0]?.time === undefined ? "" : ", the latest first";
    return [note(part, counted(total, "item"), order), list(items.map((entry) => itemRow(entry, when(entry.time))))];
  });
  const best = card("recommended", "Recommended", async () => {
    const rows = ask("recommend", { user, n: 10, exclude_seen: !offersAgain, unknown: "error" })
      .then(({ items }) => list(items.map((entry) => recommendedRow(entry, { user }))));
    return [note(element("label", {}, again, " also what they have had")), await rows.catch(problem)];
  });
  return [history, best];
}

async function itemView(item) {
  const name = await nameOf("items", item);
  const neighbours = card("similar", name ?? `Item ${item}`, async () => {
    const { items } = await ask("similar", { item, n: 15 });
    const rows = items.map((entry) => itemRow(entry, figure(rounded(entry.score))));
    return [note(addButton({ item, name }), ` Item ${item}, and those most like it`), list(rows)];
  });
  return [neighbours];
}

async function cartView() {
  const basket = [...cart.keys()];
  const cartRow = (entry) => {
    const remove = button("×", "Take out of the cart", () => {
      cart.delete(entry.item);
      showCart();
    });
    return element("li", {}, label("item", entry.item, entry.name), remove);
  };
  const rows = [...cart.values()].map(cartRow);
  const contents = card("contents", "Cart", async () => [
    rows.length ? list(rows) : note("Add items with +, and see what goes with them."),
  ]);
  if (!basket.length) return [contents];
  const suggested = card("suggested", "Goes with it", async () => {
    const { items } = await ask("recommend_for", { item: basket, n: 10 });
    return [list(items.map((entry) => recommendedRow(entry, { basket })))];
  });
  return [contents, suggested];
}

// Answers can overtake one another, so only the latest call draws.
function drawing(id, view) {
  let latest = 0;
  return async () => {
    const call = ++latest;
    const cards = await Promise.all(await view());
    if (call === latest) byId(id).replaceChildren(...cards);
  };
}

const showCart = drawing("cart", cartView);
const showView = drawing("view", () => {
  const place = new URLSearchParams(location.hash.slice(1));
  if (place.has("user")) return userView(place.get("user"));
  if (place.has("item")) return itemView(place.get("item"));
  return searchView(place.get("q") ?? "");
});

async function start() {
  try {
    const health = await ask("health");
    byId("model").replaceChildren(`${health.method} · ${counted(health.users, "user")} · ${counted(health.items, "item")}`);
    if (health.problem) byId("model").append(element("span", { className: "problem" }, ` · ${health.problem}`));
    byId("sign-in").hidden = true;
    await Promise.all([showView(), showCart()]);
  } catch (error) {
    byId("sign-in").hidden = error.status !== 401;
    if (error.status !== 401 || token) byId("view").replaceChildren(problem(error));
  }
}

byId("search").oninput = (event) => {
  const place = `#${new URLSearchParams({ q: event.target.value })}`;
  if (location.hash.startsWith("#q=")) location.replace(place);
  else location.assign(place);
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  start();
};
addEventListener("hashchange", showView);
start();
