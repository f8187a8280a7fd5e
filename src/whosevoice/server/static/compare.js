// Two recordings against each other, and the report.
import { post } from "./api.js";
import { box, button, choice, download, element, fill, hint, isolated, length, Notice, stem } from "./elements.js";
import { Analysis } from "./intake.js";
import { Timeline } from "./timeline.js";

export function compareView(view) {
  const [notice, result] = [new Notice(), box("result")];
  let asked = null;
  const forget = () => {
    asked = null;
    fill(result);
    notice.say("");
  };
  const sides = ["first", "second"].map((name) => new Side(name, forget));

  const compare = () =>
    notice.during("Comparing…", async () => {
      await Promise.all(sides.map((side) => side.analysis.finished));
      const form = (asked = Object.assign({}, ...sides.map((side) => side.fields())));
      const report = await post("report", { form });
      if (asked === form) show(result, report, `Comparison of ${stem(form.first)} and ${stem(form.second)}.html`);
    });
  const start = button("Compare the voices", compare, { className: "primary large" });
  view.append(box("sides", sides.map((side) => side.element)), start, notice.element, result);
}

function show(parent, { verdict, finding, meaning, html }, fileName) {
  const heading = element("h2", { tabIndex: -1 }, finding);
  const ratio = verdict.llr === null ? "" : `Log likelihood ratio ${verdict.llr.toFixed(1)}, from `;
  const save = () => download(new Blob([html], { type: "text/html" }), fileName);
  const card = box(
    `card verdict ${verdict.decision}`,
    heading,
    element("p", {}, meaning),
    hint(`${ratio}${verdict.speech_seconds.map(length).join(" and ")} of speech. The report gives the limits.`),
    button("Save the report", save, { className: "primary" }),
  );
  fill(parent, card);
  heading.focus();
}

class Side {
  #details = box("result");

  constructor(name, onChange) {
    Object.assign(this, { name, onChange });
    const show = (file, answer) => this.#show(file, answer);
    const options = { onStart: () => this.#clear(), name_talkers: false };
    this.analysis = new Analysis(`Drop the ${name} recording here`, show, options);
    this.element = element("section", { "aria-label": `The ${name} recording` }, this.analysis.element, this.#details);
  }

  /** This side's part of the request. */
  fields() {
    if (!this.file) throw new Error(`Choose the ${this.name} recording.`);
    const chosen = this.#details.querySelector("input:checked");
    if (this.#details.querySelector("input") && !chosen) {
      throw new Error(`Several people talk in the ${this.name} recording. Choose whose voice to compare.`);
    }
    return { [this.name]: this.file, [`${this.name}_talker`]: chosen?.value };
  }

  /** Or a file that fails, or is still being heard, would leave the one before it to be compared. */
  #clear() {
    this.timeline?.destroy();
    this.file = this.timeline = null;
    fill(this.#details);
    this.onChange();
  }

  #show(file, answer) {
    const timeline = new Timeline(file, answer, this.analysis.notice);
    Object.assign(this, { file, timeline });
    const card = box("card", element("h2", {}, isolated(file.name)), timeline.element);
    fill(this.#details, card);
    timeline.show(answer.diarization);
    const { talkers } = answer.diarization;
    if (talkers.length < 2) return;
    const option = (who) =>
      box(
        "row",
        choice("radio", this.name, who.talker, false, timeline.badge(who), hint(length(who.seconds))),
        timeline.listenButton(who),
      );
    const legend = element("legend", {}, "Several people talk. Whose voice should be compared?");
    card.append(element("fieldset", { onchange: this.onChange }, legend, talkers.map(option)));
  }
}
