// Unlocks the page, and shows the view that the address names.
import { get, server, setToken, token } from "./api.js";
import { compareView } from "./compare.js";
import { playAlone } from "./elements.js";
import { GalleryView } from "./gallery.js";
import { identifyView } from "./identify.js";

const view = (name) => document.getElementById(`${name}-view`);
const tabs = document.querySelector("nav");

identifyView(view("identify"));
compareView(view("compare"));
const gallery = new GalleryView(view("gallery"));

function show(name) {
  for (const section of document.querySelectorAll("main > section")) section.hidden = section !== view(name);
  for (const tab of tabs.children) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  tabs.hidden = name === "locked";
  playAlone(null);
  if (name === "gallery") gallery.refresh();
}

async function route() {
  if (location.hash.startsWith("#token=")) {
    setToken(new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", location.pathname);
  }
  if (!token()) return show("locked");
  const complaint = view("locked").querySelector(".error");
  try {
    Object.assign(server, await get("status"));
  } catch (error) {
    complaint.textContent = error.status === 401 ? "That token is wrong, or from an earlier start." : error.message;
    // If the server has only gone away, what is on the page can still be read.
    if (error.status === 401 || !server.system) return show("locked");
  }
  const uncalibrated = server.calibrated ? "" : ", which has no calibration and so can name nobody";
  document.getElementById("system").textContent = `System: ${server.system}${uncalibrated}.`;
  show([...tabs.children].find((tab) => tab.hash === location.hash)?.hash.slice(1) ?? "identify");
}

view("locked").querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  setToken(event.target.elements.token.value);
  event.target.reset();
  route();
};
// A file dropped beside its place would otherwise replace the page.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());
addEventListener("locked", () => show("locked"));
addEventListener("hashchange", route);
route();
