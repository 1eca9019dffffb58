// Draw a DAG as SVG, with a counterexample's task states. dagre computes the layout.

import { createElement, createSvgElement, formatCount, formatState } from "./components.js";
import { Graph, layout } from "./vendor/dagre.esm.js";

// The layout blocks the browser tab, and its time grows faster than the graph.
const MAX_TASK_COUNT = 300;
const MAX_EDGE_COUNT = 600;
const NODE_HEIGHT = 48;
const NODE_PADDING = 12;

/** Render `tasks`. `states` maps task ids to states; `subjectId` is the task that the finding is about. */
export function renderGraph(tasks, states = new Map(), subjectId = null) {
  const selections = [tasks, selectTasks(tasks, new Set([subjectId, ...states.keys()]))];
  const drawn = selections.find(fitsLimits) ?? [];
  const limits = `${MAX_TASK_COUNT} tasks and ${MAX_EDGE_COUNT} edges`;
  const note = drawn.length
    ? `Only the finding's ${formatCount(drawn.length, "task")} of ${tasks.length} are drawn: the limit is ${limits}.`
    : `The graph is not drawn: the limit is ${limits}. Select a finding to draw its tasks, if they fit.`;
  return [
    drawn !== tasks && createElement("p", { class: "muted" }, note),
    drawn.length > 0 &&
      createElement(
        "div",
        { class: "graph", tabindex: 0, role: "group", "aria-label": "DAG graph" },
        drawGraph(drawn, states, subjectId),
      ),
  ];
}

function selectTasks(tasks, taskIds) {
  return tasks
    .filter((task) => taskIds.has(task.task_id))
    .map((task) => ({ ...task, upstream_task_ids: task.upstream_task_ids.filter((id) => taskIds.has(id)) }));
}

function fitsLimits(tasks) {
  return tasks.length <= MAX_TASK_COUNT && tasks.flatMap((task) => task.upstream_task_ids).length <= MAX_EDGE_COUNT;
}

function drawGraph(tasks, states, subjectId) {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: 18, ranksep: 36, marginx: 16, marginy: 16 });
  const context = document.createElement("canvas").getContext("2d");
  const measureText = (font, text) => {
    context.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
    return context.measureText(text).width;
  };
  // dagre keys plain objects by node name, which a task id such as `constructor` would corrupt.
  const getNodeName = (taskId) => `task:${taskId}`;
  for (const task of tasks) {
    const state = states.get(task.task_id);
    const details = describeTask(task, state);
    const width = Math.max(measureText("600 14px", task.task_id), measureText("12px", details)) + 2 * NODE_PADDING;
    graph.setNode(getNodeName(task.task_id), { taskId: task.task_id, state, details, width, height: NODE_HEIGHT });
    for (const upstreamId of task.upstream_task_ids) {
      graph.setEdge(getNodeName(upstreamId), getNodeName(task.task_id), {});
    }
  }
  layout(graph);
  const { width, height } = graph.graph();
  const arrow = createSvgElement(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" },
    createSvgElement("path", { d: "M0 0L8 4L0 8z" }),
  );
  return createSvgElement(
    "svg",
    { width, height },
    arrow,
    graph.edges().map((edge) => drawEdge(graph.node(edge.v), graph.edge(edge).points, graph.node(edge.w))),
    graph.nodes().map((name) => drawNode(graph.node(name), subjectId)),
  );
}

function describeTask({ is_gate, trigger_rule, depends_on_past }, state) {
  const labels = [
    state && formatState(state),
    is_gate && "gate",
    trigger_rule !== "all_success" && trigger_rule,
    depends_on_past && "depends_on_past",
  ];
  return labels.filter(Boolean).join(" · ");
}

function drawEdge(source, points, target) {
  const route = [
    { x: source.x + source.width / 2, y: source.y },
    ...points.slice(1, -1),
    { x: target.x - target.width / 2, y: target.y },
  ];
  // Horizontal tangents at every point of dagre's route make one smooth curve.
  const curves = route.slice(1).map(({ x, y }, index) => {
    const middle = (route[index].x + x) / 2;
    return `C${middle} ${route[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return createSvgElement("path", { class: "edge", d: `M${route[0].x} ${route[0].y}${curves.join("")}` });
}

function drawNode({ taskId, state, details, x, y, width, height }, subjectId) {
  return createSvgElement(
    "g",
    {
      class: taskId === subjectId ? "node subject" : "node",
      "data-task-id": taskId,
      "data-state": state,
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    },
    createSvgElement("rect", { width, height, rx: 5 }),
    createSvgElement("text", { class: "task-id", x: NODE_PADDING, y: details ? 20 : 29 }, taskId),
    createSvgElement("text", { class: "details", x: NODE_PADDING, y: 37 }, details),
  );
}
