// The form of the service's page. Addresses are relative, so it also works behind a proxy.
const byId = (id) => document.getElementById(id);
const address = (route) => new URL(route, location.origin + location.pathname).href;
const feedbackCommand = byId("feedback-command")?.lastChild;
const feedbackTemplate = feedbackCommand?.data;

for (const span of document.querySelectorAll("[data-route]")) {
  span.textContent = "'" + address(span.dataset.route).replaceAll("'", "%27") + "'";
}

async function readRow() {
  const file = byId("picture")?.files[0];
  if (file) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  }
  if (byId("row")) return JSON.parse(byId("row").value);
  const valueOf = (field) => (field.type === "number" ? field.valueAsNumber : field.value);
  const fields = [...document.querySelectorAll("[data-column]")];
  return Object.fromEntries(fields.map((f) => [f.dataset.column, f.value ? valueOf(f) : null]));
}

function show(look, answer, content) {
  byId("answer").className = look;
  byId("answer").textContent = answer;
  byId("response").textContent = JSON.stringify(content, null, 2);
  byId("response").hidden = !content;
  byId("result").hidden = false;
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const body = JSON.stringify({ rows: [await readRow()] });
    const content = await (await fetch(address("predict"), { method: "POST", body })).json();
    if (content.error) throw new Error(content.error);
    const [prediction] = content.predictions;
    show("lead", "Prediction: " + prediction.label, content);
    if (feedbackCommand) feedbackCommand.data = feedbackTemplate.replace('"ID"', `"${prediction.id}"`);
  } catch (error) {
    show("warnings", error.message, null);
  }
});
