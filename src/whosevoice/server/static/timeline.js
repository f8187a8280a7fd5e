// A waveform for each channel or stream, coloured by who talks, and its playback.
import { request } from "./api.js";
import { box, button, clock, count, download, element, fill, hint, isolated, playAlone } from "./elements.js";
import Ruler from "./vendor/wavesurfer.js/timeline.esm.js";
import WaveSurfer from "./vendor/wavesurfer.js/wavesurfer.esm.js";

// After Okabe and Ito, whose colours colour-blind readers can tell apart.
const COLOURS = ["#1f7fc4", "#e08a00", "#009e73", "#cc6aa5", "#d55e00", "#56b4e9", "#8b6fd6", "#a09400"];
const NOBODY = "#9aa4b2";
const SKIP_SECONDS = 5;
const MAX_PIXELS_PER_SECOND = 400;
const RULER_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 36000];
const NONCE = document.querySelector("script[nonce]").nonce;

export class Timeline {
  #order = [];

  constructor(file, { waveforms, unheard }, notice) {
    this.lanes = waveforms.map((each) => new Lane(file, each, waveforms.length, this, notice));
    const causes = [...new Set(unheard.map((stream) => stream.unusable))].join("; ");
    const left = causes && hint(`${count(unheard.length, "more stream")} in this capture cannot be heard: ${causes}.`);
    const save = file.isRecorded && button("Save the recording", () => download(file, file.name));
    this.element = box("timeline", ...this.lanes.map((lane) => lane.element), left, save);
  }

  /** A talker keeps their colour and number through corrections. */
  #place(talker) {
    if (!this.#order.includes(talker)) this.#order.push(talker);
    return this.#order.indexOf(talker);
  }

  colour({ talker }) {
    return COLOURS[this.#place(talker) % COLOURS.length];
  }

  title({ speaker, talker }) {
    return new RegExp(`^${talker}(-\\d+)?$`).test(speaker) ? `Speaker ${this.#place(talker) + 1}` : speaker;
  }

  /** A talker's title beside their colour. */
  badge(who) {
    const dot = element("span", { className: "dot" });
    dot.style.background = this.colour(who);
    return element("span", { className: "badge" }, dot, isolated(this.title(who)));
  }

  laneOf({ talker }) {
    return this.lanes.find((lane) => talker.startsWith(lane.waveform.prefix));
  }

  /** Call it once `element` is in the page, and after each correction. */
  show({ talkers, turns }) {
    talkers.forEach(({ talker }) => this.#place(talker));
    this.turns = turns;
    for (const lane of this.lanes) lane.show(turns.filter((turn) => this.laneOf(turn) === lane));
  }

  /** It stays pressed for as long as the turn plays, and pressing it again stops the sound. */
  playButton(turn, text, properties) {
    const lane = this.laneOf(turn);
    const toggle = () => (control.ariaPressed === "true" ? lane.pause() : lane.play(turn.start, turn.end, control));
    const control = button(text, toggle, { ariaPressed: "false", ...properties });
    return control;
  }

  /** For a talker's longest turn. Call it after `show`. */
  listenButton(who) {
    const own = this.turns.filter((turn) => turn.talker === who.talker);
    const longest = own.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
    return this.playButton(longest, "Listen", { "aria-label": `Listen to ${this.title(who)}` });
  }

  destroy() {
    this.lanes.forEach((lane) => lane.destroy());
  }
}

class Lane {
  #audio = new Audio();
  #loading = null;
  #pressed = null;
  #turns = [];
  #zoom = 1;

  constructor(file, waveform, nSources, timeline, notice) {
    Object.assign(this, { file, waveform, timeline, notice });
    this.name = nameOf(waveform, nSources);
    this.toggle = button("Play", () => this.#toggle(), { className: "toggle" });
    this.time = element("span", { className: "time" });
    this.wave = element("div", {
      className: "wave",
      tabIndex: 0,
      role: "slider",
      "aria-label": `Position in ${this.name || "the recording"}`,
      "aria-valuemax": waveform.seconds,
      onkeydown: (event) => this.#onKey(event),
    });
    const zoom = (text, label, factor) => button(text, () => this.#zoomBy(factor), { "aria-label": label });
    const title = element("span", { className: "grow source" }, isolated(this.name));
    const controls = box("row", this.toggle, this.time, title, zoom("−", "Zoom out", 1 / 2), zoom("+", "Zoom in", 2));
    this.element = box("lane", controls, this.wave);
    this.#showTime(0);
  }

  show(turns) {
    this.#turns = turns;
    if (this.surfer) this.surfer.setOptions({});
    else this.#create();
    fill(this.marks, turns.map((turn) => this.#mark(turn)));
  }

  /** The sound is fetched when it is first wanted, as WAV, since browsers play few of the formats that we read. */
  async play(start, end, control) {
    if (!this.#audio.src) await (this.#loading ??= this.notice.during("Getting the sound…", () => this.#load()));
    this.#loading = null;
    if (!this.#audio.src || !this.element.isConnected) return;
    playAlone(this.#audio);
    this.#press(control);
    const from = start ?? (this.#audio.ended ? 0 : this.position);
    // A pause that comes before the sound has started is no failure.
    await this.surfer.play(from, end).catch((error) => {
      if (error.name !== "AbortError") this.notice.say(error.message, "error");
    });
  }

  pause() {
    this.#audio.pause();
  }

  destroy() {
    this.pause();
    this.surfer?.destroy();
    URL.revokeObjectURL(this.#audio.src);
  }

  #press(control) {
    if (this.#pressed) this.#pressed.ariaPressed = "false";
    if (control) control.ariaPressed = "true";
    this.#pressed = control;
  }

  async #load() {
    const { channel, stream, prefix } = this.waveform;
    const form = { file: this.file, ...(stream ? { prefix } : { channel }) };
    const sound = await (await request("POST", "playback", { form })).blob();
    await new Promise((resolve, reject) => {
      this.#audio.onloadedmetadata = resolve;
      this.#audio.onerror = () => reject(new Error("This browser cannot play the sound."));
      this.#audio.src = URL.createObjectURL(sound);
    });
  }

  #create() {
    this.surfer = WaveSurfer.create({
      container: this.wave,
      media: this.#audio,
      peaks: [this.waveform.peaks.length ? this.waveform.peaks.map((peak) => peak / 100) : [0]],
      duration: this.waveform.seconds || 0.01,
      height: 104,
      cursorColor: "currentColor",
      cursorWidth: 2,
      interact: false,
      cspNonce: NONCE,
      renderFunction: ([peaks], context) => this.#draw(peaks, context),
    });
    this.marks = element("div", { part: "turns" });
    const wrapper = this.surfer.getWrapper();
    wrapper.append(this.marks);
    wrapper.onclick = ({ target, clientX }) => {
      const { left, width } = wrapper.getBoundingClientRect();
      const turn = this.#turns[[...this.marks.children].findIndex((mark) => mark.contains(target))];
      if (turn) this.play(turn.start, turn.end);
      else this.play(((clientX - left) / width) * this.waveform.seconds);
    };
    this.surfer.on("timeupdate", (seconds) => this.#showTime(seconds));
    this.surfer.on("play", () => (this.toggle.textContent = "Pause"));
    this.surfer.on("pause", () => {
      if (!this.#audio.paused) return; // another turn has begun since
      this.toggle.textContent = "Play";
      this.#press(null);
    });
    this.surfer.on("redraw", () => this.#fitRuler(wrapper.clientWidth));
  }

  /** Bars in each talker's colour. `peaks` are those of one canvas, which lies at some offset in the whole. */
  #draw(peaks, context) {
    const { width, height, style } = context.canvas;
    const ratio = width / parseFloat(style.width);
    const [step, top] = [Math.round(3 * ratio), 22 * ratio];
    const secondsPerPixel = this.waveform.seconds / this.surfer.getWrapper().clientWidth;
    const timeAt = (x) => (parseFloat(style.left) + x / ratio) * secondsPerPixel;
    const near = this.#turns.filter((turn) => turn.end >= timeAt(0) && turn.start <= timeAt(width));
    for (let x = 0; x < width; x += step) {
      const [first, last] = [x, x + step].map((edge) => Math.floor((edge / width) * peaks.length));
      const level = peaks.slice(first, last + 1).reduce((a, b) => Math.max(a, b), 0);
      const bar = Math.max(level ** 0.7 * (height - top - 4 * ratio), ratio);
      const time = timeAt(x + step / 2);
      const turn = near.findLast((each) => each.start <= time && time < each.end);
      context.fillStyle = turn ? this.timeline.colour(turn) : NOBODY;
      context.fillRect(x, (height + top - bar) / 2, step - Math.round(ratio), bar);
    }
  }

  #mark(turn) {
    const [title, { seconds }] = [this.timeline.title(turn), this.waveform];
    const label = element("span", { part: "label" }, title);
    const mark = element("div", { part: "turn", title: `${title}, ${clock(turn.start)} to ${clock(turn.end)}` }, label);
    mark.style.setProperty("--colour", this.timeline.colour(turn));
    mark.style.left = `${(100 * turn.start) / seconds}%`;
    mark.style.width = `${(100 * (Math.min(turn.end, seconds) - turn.start)) / seconds}%`;
    return mark;
  }

  /** The plugin's own steps crowd a long recording. */
  #fitRuler(pixels) {
    const step = RULER_STEPS.find((each) => (each * pixels) / this.waveform.seconds >= 64);
    if (!step || step === this.rulerStep) return;
    this.rulerStep = step;
    this.ruler?.destroy();
    const steps = { timeInterval: step, primaryLabelSpacing: 1, primaryLabelInterval: step };
    this.ruler = this.surfer.registerPlugin(Ruler.create({ ...steps, formatTimeCallback: clock, height: 18 }));
  }

  #showTime(seconds) {
    this.position = seconds;
    this.time.textContent = `${clock(seconds)} / ${clock(this.waveform.seconds)}`;
    this.wave.setAttribute("aria-valuenow", seconds.toFixed(1));
    this.wave.setAttribute("aria-valuetext", clock(seconds));
  }

  #toggle() {
    if (this.#audio.paused) this.play();
    else this.pause();
  }

  #zoomBy(factor) {
    const fitted = this.wave.clientWidth / this.waveform.seconds;
    this.#zoom = Math.max(1, Math.min(this.#zoom * factor, MAX_PIXELS_PER_SECOND / fitted));
    this.surfer.zoom(this.#zoom === 1 ? 0 : this.#zoom * fitted);
  }

  #onKey(event) {
    const skip = (seconds) => this.play(Math.max(0, Math.min(this.position + seconds, this.waveform.seconds)));
    const actions = {
      " ": () => this.#toggle(),
      ArrowLeft: () => skip(-SKIP_SECONDS),
      ArrowRight: () => skip(SKIP_SECONDS),
      Home: () => this.play(0),
    };
    if (!Object.hasOwn(actions, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key]();
  }
}

function nameOf({ channel, stream }, nSources) {
  if (!stream) return nSources === 1 ? "" : (["Left channel", "Right channel"][channel] ?? `Channel ${channel}`);
  const call = stream.from ? `, call from ${stream.from} to ${stream.to}` : "";
  return `${stream.source} → ${stream.destination}${call} (${stream.codec}, SSRC ${stream.ssrc})`;
}
