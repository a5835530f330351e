"use strict";

// Draws the dataflow graph of a rule's source or target as SVG, with the inputs at the top.
const drawGraph = (() => {
  // In pixels.
  const CHARACTER_WIDTH = 7.6, NODE_HEIGHT = 26, LAYER_HEIGHT = 60, NODE_GAP = 14, DUMMY_NODE_WIDTH = 6;
  const MAX_LABEL_LENGTH = 44, LAYOUT_ITERATIONS = 24;

  function createSvgElement(tag, attributes, ...children) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  // Puts each node one layer above its highest user. An edge gets a dummy node in each layer that it crosses.
  function assignLayers(nodes) {
    for (const node of nodes.toReversed())
      for (const operand of node.operands) operand.layer = Math.max(operand.layer, node.layer + 1);
    const layers = [], edges = [];
    const visitNode = (node) => {
      if (node.isVisited) return;
      node.isVisited = true;
      (layers[node.layer] ??= []).push(node);
      node.operands.forEach((operand, operandIndex) => {
        const path = [node];
        for (let layer = node.layer + 1; layer < operand.layer; layer++) {
          path.push({ layer, width: DUMMY_NODE_WIDTH, neighbours: [] });
          (layers[layer] ??= []).push(path.at(-1));
        }
        visitNode(operand);
        path.push(operand);
        for (let i = 1; i < path.length; i++) {
          path[i].neighbours.push(path[i - 1]);
          path[i - 1].neighbours.push(path[i]);
        }
        edges.push({ path, operandIndex, resultIndex: node.resultIndices[operandIndex] });
      });
    };
    nodes.filter((node) => !node.layer).forEach(visitNode);
    return { layers, edges };
  }

  // Moves each node to the barycentre of its neighbours, then removes overlaps within its layer.
  function assignXCoordinates(layers) {
    const getMinDistance = (a, b) => (a.width + b.width) / 2 + NODE_GAP;
    const getBarycentre = ({ neighbours }) => neighbours.reduce((sum, { x }) => sum + x, 0) / (neighbours.length || 1);
    for (const node of layers.flat()) node.x = 0;
    for (let iteration = 0; iteration < LAYOUT_ITERATIONS; iteration++)
      for (const layer of iteration % 2 ? layers.toReversed() : layers) {
        const left = layer.map(getBarycentre), right = [...left];
        for (let i = 1, j = layer.length - 2; i < layer.length; i++, j--) {
          right[i] = Math.max(right[i], right[i - 1] + getMinDistance(layer[i - 1], layer[i]));
          left[j] = Math.min(left[j], left[j + 1] - getMinDistance(layer[j], layer[j + 1]));
        }
        layer.forEach((node, i) => (node.x = (left[i] + right[i]) / 2));
      }
  }

  function drawEdge({ path, operandIndex, resultIndex }) {
    const [user] = path, operandCount = user.operands.length;
    let x = user.x + (operandIndex - (operandCount - 1) / 2) * Math.min(28, user.width / operandCount);
    let y = user.y - NODE_HEIGHT / 2;
    let pathData = `M${x},${y}`;
    for (const next of path.slice(1)) {
      const endY = next.y + NODE_HEIGHT / 2, middleY = (y + endY) / 2;
      const endX = next.x + (next.resultOffsets?.[resultIndex] ?? 0);
      pathData += `C${x},${middleY} ${endX},${middleY} ${endX},${endY}`;
      [x, y] = [endX, next.y - NODE_HEIGHT / 2];
      if (next !== path.at(-1)) pathData += `V${y}`;
    }
    return createSvgElement("path", { d: pathData });
  }

  function drawNode(node) {
    const bounds = { x: node.x - node.width / 2, y: node.y - NODE_HEIGHT / 2, width: node.width, height: NODE_HEIGHT };
    const prefix = createSvgElement("tspan", { class: "muted" }, node.prefix);
    return createSvgElement(
      "g", { class: node.kind },
      createSvgElement("title", {}, node.fullLabel),
      createSvgElement("rect", { ...bounds, rx: node.operands.length ? 5 : NODE_HEIGHT / 2 }),
      createSvgElement("text", { x: node.x, y: node.y + 4 }, prefix, node.label),
    );
  }

  return (graph, description) => {
    const nodes = [];
    for (const [kind, fullLabel, name, operands, rootNames] of graph) {
      const resultNames = name.split(", "), aliases = rootNames.filter((root) => !resultNames.includes(root));
      const prefix = [aliases.join(", "), name].filter(Boolean).map((names) => `${names} = `).join("");
      const label = fullLabel.length > MAX_LABEL_LENGTH ? `${fullLabel.slice(0, MAX_LABEL_LENGTH)}…` : fullLabel;
      const width = Math.max(34, (prefix + label).length * CHARACTER_WIDTH + 18);
      // With several results, the edges of each result start below its name.
      let column = prefix.length - name.length - " = ".length - (prefix + label).length / 2;
      const resultOffsets = resultNames.length < 2 ? []
        : resultNames.map(({ length }) => ((column += length + 2) - 2 - length / 2) * CHARACTER_WIDTH);
      nodes.push({
        kind, fullLabel, label, prefix, width, resultOffsets, layer: 0, neighbours: [],
        operands: operands.map(([nodeIndex]) => nodes[nodeIndex]),
        resultIndices: operands.map(([, resultIndex]) => resultIndex),
      });
    }
    const { layers, edges } = assignLayers(nodes), allNodes = layers.flat();
    assignXCoordinates(layers);
    for (const node of allNodes) node.y = (layers.length - 1 - node.layer) * LAYER_HEIGHT + NODE_HEIGHT / 2 + 2;
    const left = Math.min(...allNodes.map((node) => node.x - node.width / 2)) - 2;
    const width = Math.max(...allNodes.map((node) => node.x + node.width / 2)) + 2 - left;
    const height = (layers.length - 1) * LAYER_HEIGHT + NODE_HEIGHT + 4;
    const attributes = { width, height, viewBox: `${left} 0 ${width} ${height}`, role: "img", "aria-label": description };
    return createSvgElement("svg", attributes, ...edges.map(drawEdge), ...nodes.map(drawNode));
  };
})();
