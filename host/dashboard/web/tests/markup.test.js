// Whatever an agent writes is shown, and never run.
import assert from "node:assert/strict";
import { test } from "node:test";
import { backlog, BUILD } from "./support/samples.js";
import { link, openLatestRun, openProject, openTab, region, sees, suite, unfold } from "./support/suite.js";

const MARKUP = "<img src=/planted onerror=document.title=1><script>document.title=1</script>";
const MARKDOWN = `### Sign: ${MARKUP}

${MARKUP}

![a picture](/planted.png) [script](javascript:document.title=1) [data](data:text/html,hi) [relative](/api/projects)
[mail](mailto:a@example.com) [web](https://example.com/) &copy;

\`\`\`html
${MARKUP}
\`\`\`
`;

let server;
const { visit } = suite(async (machine) => {
  const notes = { ".ralph/progress.md": MARKDOWN, ".ralph/guardrails.md": MARKDOWN };
  const folder = machine.project("marked", { ...backlog([{ id: "A", title: MARKUP }, { id: "B" }]), ...notes });
  machine.script("A", `say 'Said ${MARKUP}'; tool ls 'Got ${MARKUP}'; echo '${MARKUP}' >page.html`);
  machine.script("B", `finish '<question>${MARKUP}</question>'`);
  await machine.ralph(folder, BUILD, 3);
  server = await machine.serve([folder]);
});

async function showsAsText(scope, text = MARKUP) {
  await sees(scope, text);
  assert.equal(await scope.page().locator("body img, body script").count(), 0);
}

test("markup in titles and in an agent's output is text", () =>
  visit(server.url, async (page) => {
    await openProject(page, "marked");
    await showsAsText(region(page, "Needs you"));
    await openTab(page, "Stories");
    await showsAsText(region(page, "Done"));
    await openLatestRun(page);
    const attempt = page.getByRole("listitem").filter({ hasText: "Attempt 1" });
    for (const fold of ["Transcript", "Bash", "Raw output"]) await unfold(attempt, fold);
    await showsAsText(attempt, `Said ${MARKUP}`);
    await showsAsText(attempt, `Got ${MARKUP}`);
    await showsAsText(attempt.getByRole("log"));
    await link(page, "Changes").click();
    await showsAsText(page.getByRole("tabpanel"), `+${MARKUP}`);
  }));

test("Markdown has no raw HTML, no images and only links to the web", () =>
  visit(server.url, async (page) => {
    await openProject(page, "marked");
    for (const tab of ["Progress", "Guardrails"]) {
      await openTab(page, tab);
      const panel = page.getByRole("tabpanel");
      await showsAsText(panel);
      await sees(panel, "[image: a picture]", "©");
      const links = await panel.locator("a").evaluateAll((all) => all.map((it) => [it.href, it.rel]));
      assert.deepEqual(links, [["https://example.com/", "noreferrer"]]);
    }
  }));
