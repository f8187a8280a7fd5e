// Getting a recording: dropped, chosen, or spoken into the microphone.
import { fetchTimeline } from "./api.js";
import { box, button, clock, element, fill, hint, isolated, Notice } from "./elements.js";

// What a browser does to a voice for a call would change the voice.
const UNTOUCHED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const TASKS = { Waiting: "Waiting for other work to finish", Diarizing: "Telling the voices apart" };

export class Intake {
  notice = new Notice();
  #recorder = null;

  /** `onFiles` gets a list, of one unless `multiple`. */
  constructor(prompt, onFiles, { multiple = false } = {}) {
    this.take = (files) => {
      if (files.length > 1 && !multiple) this.notice.say("One recording at a time, please.", "error");
      else if (files.length) onFiles([...files]);
    };
    const input = element("input", { type: "file", multiple, hidden: true });
    input.onchange = () => {
      this.take(input.files);
      input.value = "";
    };
    this.record = button("Record", () => (this.#recorder ? this.stopRecording() : this.#startRecording()));
    this.zone = box(
      "drop",
      box("grow", element("strong", {}, prompt), hint("Audio, video or a call capture")),
      box("row", button("Choose a file", () => input.click(), { className: "primary" }), this.record, input),
    );
    this.zone.ondragover = () => this.zone.classList.add("over");
    this.zone.ondragleave = () => this.zone.classList.remove("over");
    this.zone.ondrop = (event) => {
      this.zone.classList.remove("over");
      this.take(event.dataTransfer.files);
    };
    this.element = box("intake", this.zone, this.notice.element);
  }

  stopRecording({ discard = false } = {}) {
    if (!this.#recorder) return;
    if (discard) this.#recorder.ondataavailable = null;
    this.#recorder.stop();
  }

  async #startRecording() {
    if (this.opening) return;
    this.opening = true;
    const stream = await navigator.mediaDevices?.getUserMedia({ audio: UNTOUCHED }).catch(() => null);
    this.opening = false;
    if (!stream) {
      const remedy = isSecureContext ? "Connect one, and allow this page to use it." : "It needs HTTPS or localhost.";
      return this.notice.say(`The microphone cannot be used. ${remedy}`, "error");
    }
    if (!this.element.isConnected) return stream.getTracks().forEach((track) => track.stop());
    const recorder = (this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 }));
    const started = Date.now();
    const showTime = () => (this.record.textContent = `Stop recording (${clock((Date.now() - started) / 1000)})`);
    const timer = setInterval(showTime, 500);
    recorder.ondataavailable = ({ data }) => {
      const time = new Date().toLocaleString("sv").replaceAll(":", ".");
      const file = new File([data], `Recording ${time}.${data.type.match(/\/(\w+)/)?.[1] ?? "webm"}`);
      this.take([Object.assign(file, { isRecorded: true })]);
    };
    recorder.onstop = () => {
      clearInterval(timer);
      stream.getTracks().forEach((track) => track.stop());
      Object.assign(this.record, { textContent: "Record", className: "" });
      this.#recorder = null;
    };
    recorder.start();
    showTime();
    this.record.className = "danger";
    this.notice.say("");
  }
}

/** An intake whose file is diarized, with a progress bar, before `onResult(file, answer)` gets it. */
export class Analysis extends Intake {
  #running = null;
  #progress = box("progress");

  /** `options` are fields of every request. */
  constructor(prompt, onResult, { onStart, ...options } = {}) {
    super(prompt, ([file]) => (this.finished = this.analyse(file)));
    Object.assign(this, { onResult, onStart, options });
    this.element.append(this.#progress);
  }

  async analyse(file, options = {}) {
    this.#running?.abort();
    this.onStart?.();
    const running = (this.#running = new AbortController());
    const [label, bar] = [element("span", { role: "status" }), element("progress", { "aria-label": "Progress" })];
    const show = ({ task, done, total }) => {
      if (label.dataset.task !== task) fill(label, isolated(file.name), `: ${TASKS[task] ?? task}…`);
      label.dataset.task = task;
      if (total) Object.assign(bar, { max: total, value: done });
      else bar.removeAttribute("value");
    };
    show({ task: "Sending" });
    fill(this.#progress, box("grow", label, bar), button("Cancel", () => running.abort()));
    await this.notice.during("", async () => {
      const answer = await fetchTimeline({ file, ...this.options, ...options }, show, running.signal);
      if (!answer) return;
      this.zone.classList.add("used");
      this.onResult(file, answer);
    });
    if (this.#running === running) fill(this.#progress);
  }
}
