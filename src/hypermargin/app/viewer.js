// The part of the viewer that must follow the pointer without a round trip: it shows the layers,
// previews a shape while it is drawn, and reports it. viewer.py sets its state.
// A Leaflet position is (-row, column), and at zoom 0 a scene pixel is a screen pixel.

const toLatLng = ([col, row]) => [-row, col];

// One image of the current view. It is replaced only once its successor has loaded.
class ViewImage {
  constructor(map, className, zIndex, onLoad) {
    Object.assign(this, { map, onLoad, options: { className, zIndex }, opacity: 1 });
  }

  show(request) {
    this.requested = request;
    if (!request) {
      this.overlay?.remove();
      this.overlay = this.url = undefined;
    } else if (!this.isLoading && request.url !== this.url) {
      this.load(request);
    }
  }

  async load(request) {
    this.isLoading = true;
    this.url = request.url;
    const image = Object.assign(new Image(), { src: request.url });
    const isLoaded = await image.decode().then(() => true, () => false);
    if (isLoaded && this.requested) {
      this.overlay?.remove();
      this.overlay = L.imageOverlay(image, request.bounds, { ...this.options, opacity: this.opacity });
      this.overlay.addTo(this.map);
      this.onLoad?.(request);
    }
    this.isLoading = false;
    this.show(this.requested);
  }

  setOpacity(opacity) {
    this.opacity = opacity;
    this.overlay?.setOpacity(opacity);
  }
}

class SceneViewer {
  constructor(map, state) {
    Object.assign(this, { map, state, element: map.getContainer(), previews: new Map() });
    this.strokeCount = 0;
    map.options.crs = L.CRS.Simple;
    const bounds = L.latLngBounds([-state.rows, 0], [0, state.cols]);
    map.fitBounds(bounds, { animate: false, padding: [12, 12] }).setMaxBounds(bounds.pad(3));
    const SceneTiles = L.TileLayer.extend({
      getTileUrl: ({ x, y, z }) => `tiles?${this.state.tileQuery}&level=${-z}&row=${y}&col=${x}`,
    });
    const zooms = { minZoom: -Infinity, minNativeZoom: -state.maxLevel, maxNativeZoom: 0 };
    this.tiles = new SceneTiles("", { bounds, ...zooms }).addTo(map);
    this.tiles.on("tileerror", () => emitEvent("tile_error"));
    this.mapImage = new ViewImage(map, "map-layer", 1);
    this.labelImage = new ViewImage(map, "label-layer", 2, (request) => this.removePreviews(request));
    this.markers = L.layerGroup().addTo(map);
    this.cursor = L.DomUtil.create("div", "brush-cursor", this.element);
    map.on("moveend", () => this.updateView());
    new ResizeObserver(() => map.invalidateSize()).observe(this.element);
    this.element.addEventListener("pointerdown", (event) => this.startShape(event), true);
    this.element.addEventListener("pointermove", (event) => this.movePointer(event));
    this.element.addEventListener("pointerleave", () => (this.cursor.hidden = true));
    for (const type of ["pointerup", "pointercancel"]) {
      this.element.addEventListener(type, () => this.isDragging && this.finishShape());
    }
    this.element.addEventListener("dblclick", () => this.finishShape());
    for (const type of ["keydown", "keyup"]) {
      document.addEventListener(type, (event) => this.handleKey(event));
    }
    window.addEventListener("blur", () => (this.isPanning = false));
    this.updateView();
    this.setState(state);
  }

  setState(changes) {
    if (changes.tool && changes.tool !== this.state.tool) this.cancelShape();
    Object.assign(this.state, changes);
    if (changes.tileQuery) this.tiles.remove().addTo(this.map); // redraw() fails between zoom levels
    if (changes.markers) this.drawMarkers();
    if (changes.target) {
      const { position, minZoom } = changes.target;
      this.map.setView(toLatLng(position), Math.max(this.map.getZoom(), minZoom), { animate: false });
    }
    this.element.dataset.tool = this.state.tool;
    this.mapImage.setOpacity(this.state.opacity);
    // Under a layer the image turns grey, so that its colours are not taken for classes.
    const greyness = this.state.layer && this.state.hasMap ? Math.sqrt(this.state.opacity) : 0;
    this.tiles.getContainer().style.filter = greyness ? `grayscale(${greyness})` : "";
    this.updateImages();
  }

  updateView() {
    const bounds = this.map.getBounds();
    const step = 2 ** Math.max(0, -Math.ceil(this.map.getZoom()));
    const snap = (value, size, round) => Math.max(0, round(Math.min(value, size) / step) * step);
    const { rows, cols } = this.state;
    this.view = {
      top: snap(-bounds.getNorth(), rows, Math.floor),
      left: snap(bounds.getWest(), cols, Math.floor),
      bottom: snap(-bounds.getSouth(), rows, Math.ceil),
      right: snap(bounds.getEast(), cols, Math.ceil),
      step,
    };
    emitEvent("view", this.view);
    this.updateImages();
  }

  updateImages() {
    const { top, left, bottom, right } = this.view;
    const { layer, mapRevision, labelRevision, savedStroke } = this.state;
    const makeRequest = (name, revision) =>
      name && top < Math.min(bottom, this.state.rows) && left < Math.min(right, this.state.cols) && {
        url: `layers/${name}?${new URLSearchParams({ ...this.view, revision })}`,
        bounds: [toLatLng([left, top]), toLatLng([right, bottom])],
        savedStroke,
      };
    this.mapImage.show(makeRequest(layer, mapRevision));
    this.labelImage.show(makeRequest(labelRevision && "labels", `${labelRevision}.${savedStroke}`));
  }

  drawMarkers() {
    this.markers.clearLayers();
    for (const { position, number, kind } of this.state.markers) {
      const [col, row] = position.map(Math.floor);
      const corners = [toLatLng([col, row]), toLatLng([col + 1, row + 1])];
      const style = { color: "#fff", weight: 1.5, fill: false, interactive: false };
      L.rectangle(corners, { ...style, className: "marked-pixel" }).addTo(this.markers);
      const html = Object.assign(document.createElement("span"), { textContent: number });
      const icon = L.divIcon({ html, className: `marker ${kind}`, iconSize: [30, 30] });
      L.marker(toLatLng([col + 0.5, row + 0.5]), { icon, interactive: false, keyboard: false }).addTo(this.markers);
    }
  }

  getPoint(event) {
    const { lat, lng } = this.map.containerPointToLatLng(this.map.mouseEventToContainerPoint(event));
    return [lng, -lat];
  }

  getBrushWidth() {
    return this.state.size * 2 ** this.map.getZoom();
  }

  startShape(event) {
    const { tool, colour } = this.state;
    document.activeElement?.blur(); // so that the next key is a shortcut
    if (event.button || tool === "pan" || this.isPanning || event.target.closest(".leaflet-control")) return;
    event.preventDefault();
    event.stopPropagation();
    const point = this.getPoint(event);
    if (this.shape && tool === "polygon") {
      const start = this.map.latLngToContainerPoint(toLatLng(this.shape.points[0]));
      const isClosing = start.distanceTo(this.map.mouseEventToContainerPoint(event)) < 8;
      if (isClosing && this.shape.points.length > 2) return this.finishShape();
      this.shape.points.push(point);
      return this.drawPreview();
    }
    this.isDragging = tool !== "polygon";
    const weight = ["brush", "erase"].includes(tool) ? Math.max(2, this.getBrushWidth()) : 2;
    const style = { color: tool === "erase" ? "#fff" : colour, weight, opacity: 0.85, interactive: false };
    const preview = (this.isDragging ? L.polyline : L.polygon)([], style).addTo(this.map);
    this.shape = { tool, points: [point], preview };
    if (this.isDragging) this.element.setPointerCapture(event.pointerId);
    this.drawPreview();
  }

  movePointer(event) {
    const point = this.getPoint(event);
    if (this.isDragging && this.shape.tool !== "grow") this.shape.points.push(point);
    if (this.shape) this.drawPreview(this.isDragging ? undefined : point);
    const { x, y } = this.map.mouseEventToContainerPoint(event);
    const size = `${this.getBrushWidth()}px`;
    Object.assign(this.cursor.style, { left: `${x}px`, top: `${y}px`, width: size, height: size });
    this.cursor.hidden = false;
    emitEvent("hover", point);
  }

  drawPreview(nextPoint) {
    const { points, preview } = this.shape;
    preview.setLatLngs([...points, nextPoint ?? points.at(-1).map((x) => x + 1e-3)].map(toLatLng));
  }

  finishShape() {
    if (!this.shape) return;
    const { tool, points, preview } = this.shape;
    if (tool === "polygon" && new Set(points.map(String)).size < 3) return this.cancelShape();
    this.previews.set(++this.strokeCount, preview);
    this.shape = this.isDragging = undefined;
    emitEvent("stroke", { tool, points, number: this.strokeCount });
  }

  cancelShape() {
    this.shape?.preview.remove();
    this.shape = this.isDragging = undefined;
  }

  removePreviews({ savedStroke }) {
    for (const [number, preview] of this.previews) {
      if (number <= savedStroke) this.previews.delete(number) && preview.remove();
    }
  }

  handleKey(event) {
    if (event.target.closest("input, textarea, .q-dialog")) return;
    const isDown = event.type === "keydown";
    if (event.key === " " && this.element.matches(":hover")) event.preventDefault();
    if (event.key === " ") this.isPanning = isDown;
    const isCommand = event.ctrlKey || event.metaKey;
    // The browser's own undo would move the focus into the last text field.
    if (isCommand && ["z", "y"].includes(event.key.toLowerCase())) event.preventDefault();
    if (!isDown || isCommand) return;
    if (event.key === "Enter") this.finishShape();
    if (event.key === "Escape") this.cancelShape();
    if (["+", "="].includes(event.key)) this.map.zoomIn(1);
    if (event.key === "-") this.map.zoomOut(1);
    if (event.key === "Backspace" && this.shape?.points.length > 1) {
      this.shape.points.pop();
      this.drawPreview();
    }
  }
}

window.attachViewer = (id, state) => (window.viewer = new SceneViewer(getElement(id).map, state));
