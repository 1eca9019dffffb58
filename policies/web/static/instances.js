// Render references to task instances and runs.

import { getDagPath, getRunPath, getTaskInstancePath } from "./airflow.js";
import { createElement, renderBadge, renderLink } from "./components.js";

/** Return `load`, `load[3]` or `load (iteration 2)`. */
export function formatLabel({ task_id, map_index, iteration }) {
  const mapIndex = (map_index ?? -1) >= 0 ? `[${map_index}]` : "";
  return `${task_id}${mapIndex}${iteration == null ? "" : ` (iteration ${iteration})`}`;
}

/** Return the path of the closest page that exists: the task instance's `tab`, else its run, else its DAG. */
export function getInstancePath(instance, tab = "") {
  if (instance.run_id === null) return getDagPath(instance);
  if (instance.task_id === null || instance.state === "missing") return getRunPath(instance);
  return getTaskInstancePath(instance, tab);
}

/** Render `DAG / run / task` with its state. Omit the DAG if it is `currentDagId`. */
export function renderInstance(instance, { currentDagId = null, tab = "" } = {}) {
  const segments = [
    instance.dag_id !== currentDagId && instance.dag_id,
    instance.run_id ?? instance.logical_date,
    instance.task_id !== null && formatLabel(instance),
  ];
  const link = renderLink(getInstancePath(instance, tab), segments.filter(Boolean).join(" / "));
  const state = instance.task_id === null ? (instance.state ?? instance.run_state) : instance.state;
  return createElement("span", { class: "instance" }, link, " ", renderBadge(state));
}

export function renderInstanceList(instances, options = {}, tag = "ul") {
  const items = instances.map((instance) => createElement("li", {}, renderInstance(instance, options)));
  return createElement(tag, { class: "instances" }, items);
}
