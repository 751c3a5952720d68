// Reading a run: prompts, images and long text on demand, the waterfall's pane, citing, and live updates.
import { changed, on, parse, refusalOf, request, toast } from "./dom.js";
import { load, refresh } from "./regions.js";

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

on("click", "[data-prompt]", (button) => {
  const head = button.closest(".turn-head");
  const shown = head.parentElement.querySelector(":scope > .prompt");
  button.ariaExpanded = String(!shown);
  if (shown) return shown.remove();
  const id = `${button.closest(".entry").id}-prompt`;
  head.after(make("div", { id, className: "prompt stack", textContent: "Loading…" }));
  head.closest(".entry").dataset.keep = "";
  load(button.dataset.prompt, head.nextElementSibling);
});

on("toggle", "[data-image]", (fold) => {
  if (!fold.open || fold.querySelector("img")) return;
  fold.append(make("img", { src: fold.dataset.image, alt: "An image that the run recorded" }));
  fold.closest(".entry")?.setAttribute("data-keep", "");
});

on("click", "[data-cut] button", async (button) => {
  const entry = button.closest(".entry");
  const response = await request(entry.dataset.whole);
  if (!response.ok) return toast((await refusalOf(response)).message);
  const whole = parse(await response.text()).querySelector(".entry");
  for (const fold of whole.querySelectorAll("details:not([data-image])")) fold.open = true;
  entry.replaceChildren(...whole.childNodes);
  entry.dataset.keep = "";
  changed();
});

on("click", "[data-unfold]", (button) => {
  const open = button.textContent.startsWith("Unfold");
  for (const fold of document.querySelectorAll(".conversation details:not([data-image])")) fold.open = open;
  button.textContent = open ? "Fold all" : "Unfold all";
});

on("click", ".waterfall a.span", (row, event) => {
  if (event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  document.querySelector(".waterfall [aria-current]")?.removeAttribute("aria-current");
  row.ariaCurrent = "true";
  row.closest(".trace").dataset.picked = "";
  history.replaceState(null, "", row.href);
  load(row.parentElement.dataset.spans + row.id.replace("span-", ""), document.getElementById("pane"));
});

// Citations are kept for the browser tab, so that they can be gathered from several of a run's tabs.
const citedKey = () => `sw-cited ${document.getElementById("cited")?.dataset.subject}`;

function cite(value, text) {
  const list = document.getElementById("cited");
  const known = [...list.querySelectorAll("input")].find((box) => box.value === value);
  if (known) return (known.checked = true);
  const label = make("label");
  label.append(make("input", { type: "checkbox", name: "evidence_refs:json", value, checked: true }), text);
  list.insertBefore(label, list.querySelector("small"));
}

function rememberCited() {
  const boxes = [...document.querySelectorAll("#cited :checked")];
  sessionStorage.setItem(citedKey(), JSON.stringify(boxes.map((box) => [box.value, box.parentElement.textContent])));
}

on("click", "[data-cite]", ({ dataset }) => {
  cite(dataset.cite, dataset.label);
  rememberCited();
  if (!document.getElementById("judge")?.open) document.querySelector("[data-open=judge]")?.click();
});
on("change", "#cited", rememberCited);
on("sw:accepted", "#verdict", () => sessionStorage.removeItem(citedKey()));

let stream = null;
let drawing = Promise.resolve();
let queued = false;

function redraw() {
  if (queued) return;
  queued = true;
  drawing = drawing.then(() => {
    queued = false;
    return refresh("[data-region]");
  });
}

// A browser allows few connections to one server, so a hidden tab gives its stream up.
function follow() {
  const address = !document.hidden && document.querySelector("[data-live]")?.dataset.live;
  if (document.hidden) stop();
  if (!address || stream) return;
  stream = new EventSource(address);
  stream.addEventListener("run", redraw);
  stream.addEventListener("end", stop);
  // The browser reconnects by itself, except after an answer that is an error.
  stream.addEventListener("error", ({ target }) => {
    if (target.readyState !== EventSource.CLOSED) return;
    stop();
    setTimeout(follow, 10_000);
  });
}

function stop() {
  stream?.close();
  stream = null;
}

let subject = citedKey();

function prepare() {
  for (const note of document.querySelectorAll("[data-whole] [data-cut]:not(:has(button))")) {
    note.append(" ", make("button", { type: "button", className: "small", textContent: "Show all" }));
  }
  if (subject !== citedKey()) scrollTo(0, 0);
  subject = citedKey();
  for (const cited of JSON.parse(sessionStorage.getItem(subject) ?? "[]")) cite(...cited);
  follow();
}

document.addEventListener("sw:changed", prepare);
document.addEventListener("visibilitychange", follow);
prepare();
if (/[?&](step|span)=/.test(location.search)) {
  const wanted = document.querySelector(".entry[aria-current] > :last-child, a.span[aria-current]");
  const { bottom, height } = wanted?.getBoundingClientRect() ?? {};
  if (bottom > innerHeight) wanted.scrollIntoView({ block: height > innerHeight / 2 ? "start" : "center" });
}
