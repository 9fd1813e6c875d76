// Uses the pages that page.rs wrote to the working directory, in the Chromium that it names.
const assert = require("node:assert/strict");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const names = (page) => page.locator("#rows .name").evaluateAll((cells) => cells.map((cell) => cell.title));
const sortBy = (page, name) => page.locator("#head").getByRole("button", { name }).click();
const detail = (page) => page.locator("#detail").textContent();

async function sample(page) {
  assert.deepEqual(await names(page), ["denoise", "tone_map", "evaluate"]);
  assert.match(await detail(page), /shrink median by 26 VGPRs/);
  assert.match(await detail(page), /this kernel: 128.*5 waves at 96|5 waves at 96.*this kernel: 128/);
  assert.match(await detail(page), /Register pressurein median.*allocated 122.*96 gains a wave/);

  await sortBy(page, "Scratch");
  assert.deepEqual(await names(page), ["tone_map", "denoise", "evaluate"]);
  await sortBy(page, "Scratch");
  assert.deepEqual(await names(page), ["evaluate", "denoise", "tone_map"]);

  await page.locator("#rows .row", { hasText: "evaluate" }).click();
  assert.deepEqual(await page.locator(".graph .cycle .name").allTextContents(), ["sum_of", "product_of"]);
  assert.equal(await page.locator(".graph path.registers").count(), 1);
  await page.keyboard.press("ArrowDown");
  assert.equal(await page.locator("#detail h2").textContent(), "denoise");

  await page.getByRole("button", { name: "limited by VGPRs" }).click();
  assert.deepEqual(await names(page), ["denoise", "tone_map"]);
  await page.fill("#filter", "TONE");
  assert.deepEqual(await names(page), ["tone_map"]);
  await page.reload();
  assert.equal(await page.locator("#detail h2").textContent(), "tone_map");
  await page.fill("#filter", "nothing like it");
  assert.match(await page.locator("#rows").textContent(), /No kernel matches/);
}

async function hostile(page) {
  const markup = `</script><img src=x onerror="document.title='run'">&lt;`;
  assert.ok((await page.locator("#rows .name").textContent()).includes(markup));
  assert.ok((await page.locator("#detail h2").textContent()).includes(markup));
  assert.ok((await page.locator(".graph .cycle title").textContent()).includes(markup));
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.title(), "hostile.yaml · kdlink");
}

async function many(page) {
  assert.equal(await page.locator("#count").textContent(), "20,000 of 20,000");
  assert.ok((await page.locator("*").count()) < 2000, "only what is on the screen is built");
  await sortBy(page, "Kernel");
  await page.locator("#table").evaluate((table) => table.scrollTo(0, table.scrollHeight));
  await page.locator("#rows .row", { hasText: "k9999" }).click();
  assert.match(await detail(page), /shrink the kernel by 82 VGPRs, from 250 to 168/);
  await page.fill("#filter", "k1999");
  assert.equal((await names(page)).length, 11);
}

(async () => {
  const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu", "--disable-quic"] });
  try {
    for (const steps of [sample, hostile, many]) {
      const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
      const url = pathToFileURL(`${steps.name}.html`).href;
      const problems = [];
      page.on("pageerror", (error) => problems.push(error.message));
      page.on("console", (message) => problems.push(message.text()));
      page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
      await page.goto(url);
      assert.deepEqual(problems, []);
      await steps(page);
      assert.deepEqual(problems, []);
    }
  } finally {
    await browser.close();
  }
})();
