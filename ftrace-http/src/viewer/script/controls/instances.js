// Choosing, making and removing instances.

import { perform } from "../actions.js";
import { byId, setOptions, typed } from "../dom.js";
import { escaped } from "../format.js";
import { go, instancePath, place } from "../place.js";
import { onSettings } from "../settings.js";
import { goByHand } from "../views.js";

/** @param {SubmitEvent} event */
async function createInstance(event) {
  event.preventDefault();
  const field = typed("instance-name", HTMLInputElement);
  const instance = field.value.trim();
  if (!(await perform({ method: "PUT", path: instancePath(instance) }))) return;
  field.value = "";
  byId("instance-form").hidePopover();
  go({ instance, side: "trace" });
}

function removeInstance() {
  const { instance } = place;
  if (!confirm(`Remove the instance "${escaped(instance)}" and its records?`)) return;
  go({ instance: "" });
  perform({ method: "DELETE", path: instancePath(instance) });
}

export function startInstances() {
  const menu = typed("instance", HTMLSelectElement);
  const remove = typed("instance-remove", HTMLButtonElement);
  onSettings(({ instance, instances }) => {
    setOptions(menu, ["", ...instances], instance, "(top)");
    remove.disabled = instance === "";
  });
  menu.addEventListener("change", () => goByHand({ instance: menu.value }));
  remove.addEventListener("click", removeInstance);
  byId("instance-form").addEventListener("submit", createInstance);
}
