// Draws a FigureState, and again whenever it or the available width changes. plotting/responsive.js precedes this file.
const PLOTLY_PROMISE = Symbol.for("voxlab.plotly"); // one copy for all views and kernels on the page

async function importPlotly(compressedSource) {
  const stream = new Blob([compressedSource]).stream().pipeThrough(new DecompressionStream("gzip"));
  const source = await new Response(stream).blob();
  const parts = ["const module = { exports: {} };", source, "\n;export default module.exports;"];
  const url = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  return (await import(url)).default;
}

// Everything but the traces' arrays: if this stays the same, so do the axes, legend and color bar.
function describeFrame({ data, layout }, width) {
  const hasFixedAxes = Object.entries(layout).every(([key, axis]) => !/^[xy]axis/.test(key) || axis.range);
  return hasFixedAxes && JSON.stringify([width, layout, data.map(({ x, y, z, text, customdata, ...style }) => style)]);
}

// Plotly.react spends three quarters of its time on the axes. An empty animation recalculates the traces without
// drawing, and the Cartesian module then draws them alone. That module is internal to plotly.js.
function redrawTraces(Plotly, plot, data) {
  const instantly = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };
  plot.data = data;
  return new Promise((resolve, reject) => {
    plot.once("plotly_transitioning", () => resolve());
    Plotly.animate(plot, { data: [] }, instantly).catch(reject);
  }).then(() => plot._fullLayout._basePlotModules[0].plot(plot));
}

async function render({ model, el, host, signal }) {
  const plot = Object.assign(document.createElement("div"), { hidden: true });
  const caption = Object.assign(document.createElement("p"), { textContent: "Loading the plot…" });
  plot.style.contain = "strict"; // plotly measures its labels, which must not lay out the whole notebook
  caption.className = "voxlab-caption";
  caption.style.cssText = "margin: 4px 2px; line-height: 1.4; color: var(--jp-content-font-color1)";
  el.append(plot, caption);

  function showError(error) {
    plot.hidden = true;
    caption.textContent = `The plot could not be drawn (${error}). Run this cell again.`;
  }

  try {
    const references = model.get("references");
    const state = await host.getModel(references.state);
    const bundle = await host.getModel(references.plotly);
    const Plotly = await (globalThis[PLOTLY_PROMISE] ??= importPlotly(bundle.get("source")));
    let width = 0;
    let drawnFrame;
    let isPending = false;
    let queue = Promise.resolve();

    async function draw() {
      isPending = false;
      const figure = JSON.parse(state.get("figure_json") || "null");
      caption.textContent = state.get("caption");
      plot.hidden = !figure;
      if (!figure || !width) return;
      const frame = describeFrame(figure, width);
      const drawAll = () => drawResponsively(Plotly, plot, figure, width);
      await (frame && frame === drawnFrame ? redrawTraces(Plotly, plot, figure.data).catch(drawAll) : drawAll());
      drawnFrame = frame;
      plot.dispatchEvent(new Event("voxlab-drawn"));
    }

    // One drawing at a time, and only of the latest state.
    function requestDraw() {
      if (!isPending) queue = queue.then(draw).catch(showError);
      isPending = true;
    }

    // The width is 0 while the notebook is in a background tab, or the cell is scrolled far out of view.
    const observer = new ResizeObserver(([{ contentRect }]) => {
      if (!contentRect.width || contentRect.width === width) return;
      width = contentRect.width;
      requestAnimationFrame(requestDraw);
    });
    observer.observe(el);
    state.on("change", requestDraw);
    signal.addEventListener("abort", () => {
      observer.disconnect();
      Plotly.purge(plot);
    });
  } catch (error) {
    delete globalThis[PLOTLY_PROMISE];
    showError(error);
  }
}

export default { render };
