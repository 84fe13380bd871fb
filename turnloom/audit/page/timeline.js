
const FRAME_MS = 40;
const RULER = 22, WAVE = 52, STRIP = 48;
const MOST_PIXELS_PER_MS = 1.5;
let speakers = null; // The page's one AudioContext, made at the first click.
let playing = null;

// Labels are elements placed by percentage, so zooming only changes a width. One canvas draws what is in view.
class Timeline {
  constructor(data) {
    this.data = data;
    this.time = 0;
    this.buffers = [];
    this.muted = data.tracks.map(() => false);
    this.sheets = [];
    this.waves = [];
    this.names = el("div.names");
    this.lanes = el("div.lanes");
    this.canvas = el("canvas");
    this.head = el("div.head");
    this.scroller = el("div.scroller", { tabIndex: 0 }, this.lanes);
    this.button = el("button.play", { onclick: () => (playing === this ? this.stop() : this.play(this.time)) }, "Play");
    this.readout = el("output");
    this.face = data.lips && el("canvas.face", { width: data.lips.size, height: data.lips.size });
    this.addLanes();
    this.listen();
    const zoom = (label, title, factor) => el("button", { title, onclick: () => this.zoom(factor) }, label);
    const zooms = [zoom("−", "Zoom out", 0.5), zoom("+", "Zoom in", 2), zoom("Fit", "Show all", 0)];
    const bar = el("div.bar", {}, this.button, this.readout, zooms);
    const view = el("div.view", {}, this.canvas, this.scroller);
    this.node = el("div.timeline", {}, bar, el("div.stage", {}, this.names, view, this.face));
  }

  place(node, start, end) {
    node.style.left = `${(100 * start) / this.data.length_ms}%`;
    node.style.width = `${(100 * (end - start)) / this.data.length_ms}%`;
    return node;
  }

  lane(label, height, children = []) {
    const lane = el("div.lane", {}, children), name = el("div", {}, label);
    lane.style.height = name.style.height = `${height}px`;
    this.lanes.append(lane);
    this.names.append(name);
    return lane;
  }

  addLanes() {
    const { data } = this;
    const span = (start, end) => `${clock(data.start_ms + start, 3)} to ${clock(data.start_ms + end, 3)}`;
    this.lane("", RULER);
    if (data.lips) this.strip = this.lane("lips", STRIP);
    data.tracks.forEach((track, index) => {
      const side = index ? "partner" : "user";
      const heard = el("input", { type: "checkbox", checked: true, onchange: () => this.mute(index, !heard.checked) });
      const name = data.recipe === "moderator" && !index ? "mix" : track.speaker;
      if (track.audio) this.waves[index] = this.lane(el(`label.${side}`, { title: name }, heard, name), WAVE);
      const words = track.words.map(([start, end, text, doubtful]) => {
        const title = `${text}: ${span(start, end)}${doubtful ? ", doubtful" : ""}`;
        const word = el(`button.word.${side}`, { title, onclick: () => this.play(start, end, index) }, text);
        word.classList.toggle("doubtful", doubtful);
        return this.place(word, start, end);
      });
      this.lane(name === track.speaker && track.audio ? "words" : track.speaker, 26, words);
      const turn = ([start, end, kind]) => this.place(el(`div.turn.${kind}`, { title: `${kind}: ${span(start, end)}` }, kind), start, end);
      this.lane("turns", 20, track.turns.map(turn));
    });
    for (const { name, tokens, masked } of data.streams) {
      const marks = tokens.map(([start, end, text, hidden], index) => {
        const title = `${text}: frame ${(data.start_ms + start) / FRAME_MS}${hidden ? ", masked" : ""}`;
        const token = el(`div.token.${name}`, { title }, el("span", {}, text));
        token.style.top = `${name === "text" ? 3 + 15 * (index % 3) : 4}px`;
        token.classList.toggle("doubtful", hidden);
        return this.place(token, start, end);
      });
      const masks = masked.map(([start, end]) => this.place(el("div.masked", { title: "masked" }), start, end));
      this.lane(name === "chunks" ? name : `${name} stream`, name === "text" ? 51 : 24, [masks, marks]).classList.add("stream");
    }
    this.lanes.append(this.head);
  }

  listen() {
    const { scroller } = this;
    const across = (event) => event.clientX - scroller.getBoundingClientRect().left;
    scroller.addEventListener("scroll", () => this.draw());
    scroller.addEventListener("click", (event) => {
      if (event.target.closest("button")) return;
      const time = (scroller.scrollLeft + across(event)) / this.scale;
      if (playing === this) this.play(time);
      else this.show(time);
    });
    scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 200), across(event));
    }, { passive: false });
    scroller.addEventListener("keydown", (event) => {
      const action = { " ": () => this.button.click(), "+": () => this.zoom(2), "-": () => this.zoom(0.5) }[event.key];
      if (action && event.target === scroller) event.preventDefault(), action();
    });
  }

  // Call once the timeline is on the page.
  async load() {
    const { data } = this;
    this.scale = 0.17;
    this.zoom(1);
    const focus = (data.focus_ms ?? 0) - data.start_ms;
    const word = data.tracks[0].words.find(([, end]) => end > focus);
    this.show(Math.max(data.worst && focus > 0 ? focus : (word?.[0] ?? 0), 0));
    this.scroller.scrollLeft = (this.time - 500) * this.scale;
    new ResizeObserver(() => this.zoom(1)).observe(this.scroller);
    const decoder = new OfflineAudioContext(1, 1, 16000);
    const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
    const picture = (text) => createImageBitmap(new Blob([bytes(text)]));
    try {
      this.sheets = await Promise.all((data.lips?.sheets ?? []).map(picture));
      this.buffers = await Promise.all(data.tracks.map(({ audio }) => audio && decoder.decodeAudioData(bytes(audio))));
    } catch {
      this.node.append(el("p.note", {}, "This browser cannot decode the audio, which is Ogg Opus."));
    }
    this.draw();
    this.show(this.time);
    this.node.dataset.ready = "";
  }

  // Keeps the time at `x` pixels in its place: by default the playhead if it is in view, or else the middle.
  zoom(factor, x) {
    const { scroller, data } = this;
    const head = this.time * this.scale - scroller.scrollLeft;
    x ??= head >= 0 && head <= scroller.clientWidth ? head : scroller.clientWidth / 2;
    const time = (scroller.scrollLeft + x) / this.scale;
    this.scale = Math.max(Math.min(this.scale * factor, MOST_PIXELS_PER_MS), scroller.clientWidth / data.length_ms);
    this.lanes.style.width = `${Math.floor(this.scale * data.length_ms)}px`;
    this.lanes.classList.toggle("far", this.scale < 0.06);
    scroller.scrollLeft = time * this.scale - x;
    this.draw();
  }

  draw() {
    const { canvas, scroller } = this, ratio = devicePixelRatio, width = scroller.clientWidth;
    Object.assign(canvas, { width: width * ratio, height: this.lanes.offsetHeight * ratio });
    canvas.style.width = `${width}px`;
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas), left = scroller.scrollLeft;
    pen.scale(ratio, ratio);
    pen.font = "11px system-ui, sans-serif";
    const step = [FRAME_MS, 200, 1000, 2000, 5000, 10000, 30000].find((ms) => ms * this.scale >= 58) ?? 60000;
    for (let ms = Math.floor((this.data.start_ms + left / this.scale) / step) * step; ; ms += step) {
      const x = (ms - this.data.start_ms) * this.scale - left;
      if (x > width) break;
      pen.fillStyle = style.getPropertyValue("--line");
      pen.fillRect(x, 0, 1, canvas.height);
      pen.fillStyle = style.getPropertyValue("--soft");
      pen.fillText(clock(ms, step < 1000 ? 2 : 0), x + 4, 15);
    }
    for (let x = -(left % STRIP); this.strip && x < width; x += STRIP) {
      this.drawLips(pen, (left + x + STRIP / 2) / this.scale, x, this.strip.offsetTop, STRIP);
    }
    this.buffers.forEach((buffer, index) => {
      pen.fillStyle = style.getPropertyValue(index ? "--partner" : "--user");
      if (buffer) this.drawWave(pen, buffer, this.waves[index].offsetTop + WAVE / 2, left, width);
    });
  }

  drawWave(pen, buffer, middle, left, width) {
    const samples = buffer.getChannelData(0), perPixel = buffer.sampleRate / 1000 / this.scale;
    for (let x = 0; x < width; x++) {
      let peak = 0;
      const end = Math.min((left + x + 1) * perPixel, samples.length);
      for (let at = Math.floor((left + x) * perPixel); at < end; at++) peak = Math.max(peak, Math.abs(samples[at]));
      const height = Math.max(Math.min(peak, 1) ** 0.6 * (WAVE - 4), 1); // Compressed, so that soft sounds show.
      pen.fillRect(x, middle - height / 2, 1, height);
    }
  }

  drawLips(pen, time, x, y, width) {
    const { side, size } = this.data.lips;
    const frame = Math.floor(Math.min(time, this.data.length_ms - 1) / FRAME_MS), cell = frame % side ** 2;
    const sheet = this.sheets[Math.floor(frame / side ** 2)];
    if (sheet) pen.drawImage(sheet, (cell % side) * size, Math.floor(cell / side) * size, size, size, x, y, width, width);
    return frame;
  }

  show(time) {
    this.time = Math.min(time, this.data.length_ms);
    const at = this.data.start_ms + this.time;
    this.head.style.left = `${(100 * this.time) / this.data.length_ms}%`;
    this.readout.value = `${clock(at, 2)}   frame ${Math.floor(at / FRAME_MS)}`;
    this.node.dataset.time = Math.round(this.time);
    if (this.face) this.face.dataset.frame = this.drawLips(this.face.getContext("2d"), this.time, 0, 0, this.face.width);
  }

  mute(index, muted) {
    this.muted[index] = muted;
    if (playing === this) this.play(this.time);
  }

  // Plays to `end`, or on to the end of the timeline. `only` names one track, if that track has audio of its own.
  async play(start, end = this.data.length_ms, only = null) {
    speakers ??= new AudioContext();
    await speakers.resume();
    playing?.stop();
    if (start >= this.data.length_ms) start = 0;
    const begin = speakers.currentTime + 0.03;
    const audible = (buffer, index) => buffer && (this.buffers[only] ? index === only : !this.muted[index]);
    this.sources = this.buffers.filter(audible).map((buffer) => new AudioBufferSourceNode(speakers, { buffer }));
    for (const source of this.sources) {
      source.connect(speakers.destination);
      source.start(begin, start / 1000, (end - start) / 1000);
    }
    playing = this;
    this.button.textContent = "Pause";
    const follow = () => {
      const time = start + 1000 * Math.max(speakers.currentTime - (speakers.outputLatency ?? 0) - begin, 0);
      this.show(Math.min(time, end));
      const x = this.time * this.scale - this.scroller.scrollLeft;
      if (only === null && (x < 0 || x > 0.95 * this.scroller.clientWidth)) this.scroller.scrollLeft += x - 40;
      if (time >= end) this.stop();
      else this.frame = requestAnimationFrame(follow);
    };
    follow();
  }

  stop() {
    cancelAnimationFrame(this.frame);
    for (const source of this.sources) source.stop();
    playing = null;
    this.button.textContent = "Play";
  }
}
