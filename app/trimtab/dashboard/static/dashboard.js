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

const isEdited = () => [...document.querySelectorAll("textarea")].some((area) => area.value !== area.defaultValue);

// `data-live` gives the seconds between looks. Once the server leaves it off, the rest of the page has changed too.
function keepLive(part) {
  setTimeout(async () => {
    const page = document.hidden ? null : await fetchPage(location.href).catch(() => null);
    const fresh = page?.getElementById(part.id);
    if (page && !fresh?.hasAttribute("data-live") && !isEdited()) return location.replace(location.href.split("#")[0]);
    if (!fresh || part.contains(document.activeElement)) return keepLive(part);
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
