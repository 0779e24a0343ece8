// Every page works without this. It loads slow parts, keeps live ones current, and adds rows to tables.

async function fetchPage(url) {
  const answer = await fetch(url);
  if (answer.redirected || !answer.ok) throw new Error(answer.statusText);
  return new DOMParser().parseFromString(await answer.text(), "text/html");
}

// What scrolls must be within the keyboard's reach.
function reachScrollers() {
  for (const box of document.querySelectorAll(".scroll")) {
    if (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
}
new ResizeObserver(reachScrollers).observe(document.body);

for (const place of document.querySelectorAll("[data-load]")) {
  fetchPage(place.dataset.load).then(
    (page) => place.replaceWith(page.querySelector("[data-part]")),
    () => place.firstElementChild.append(" It could not be loaded: follow the link."),
  );
}

// Loading the page again would lose what was typed, also in a form that came back refused.
let isEdited = document.querySelector(".refusal") !== null;
document.addEventListener("input", () => (isEdited = true));

const stale = Object.assign(document.createElement("p"), { className: "banner bad", role: "alert" });
stale.textContent = "This page may be out of date: the server does not answer, or you are signed out. Load it again.";

const haltsOn = (page) => page.getElementById("halted")?.textContent;

// `data-live` gives the seconds between looks. Once the server leaves it off, the rest of the page has changed too.
function keepLive(part) {
  setTimeout(async () => {
    if (document.hidden) return keepLive(part);
    const page = await fetchPage(location.href).catch(() => null);
    if (!page) {
      if (!stale.isConnected) document.querySelector("main").prepend(stale);
      return keepLive(part);
    }
    stale.remove();
    document.title = page.title;
    const fresh = page.getElementById(part.id);
    const moreChanged = !fresh?.hasAttribute("data-live") || haltsOn(page) !== haltsOn(document);
    if (moreChanged && !isEdited) return location.replace(location.href.split("#")[0]);
    if (!fresh || part.querySelector(":focus-visible")) return keepLive(part);
    part.replaceWith(fresh);
    keepLive(fresh);
  }, 1000 * (part.dataset.live || 2));
}
document.querySelectorAll("[data-live]").forEach(keepLive);

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-add-row]")) return;
  const rows = target.closest("fieldset").querySelector("tbody");
  const inputs = rows.appendChild(rows.lastElementChild.cloneNode(true)).querySelectorAll("input");
  for (const input of inputs) input.value = "";
  inputs[0].focus();
});

// The second click of a double click would only be told that the first had got there.
document.addEventListener("click", (event) => event.detail > 1 && event.target.name === "action" && event.preventDefault());

// This makes a reload ask for the page. It would otherwise send the form again, and make or replace another secret.
if (document.getElementById("secrets")) history.replaceState(null, "", location.href);
