// Uses the pages that page.rs wrote to the working directory, in the browser that it names.
const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const puppeteer = require("puppeteer-core");

const urlOf = (name) => pathToFileURL(`${name}.html`).href;
const text = (page, selector) => page.$eval(selector, (element) => element.textContent);
const texts = (page, selector) => page.$$eval(selector, (all) => all.map((element) => element.textContent));
const names = (page) => page.$$eval("#rows .name", (cells) => cells.map((cell) => cell.title));
const address = (page) => page.evaluate(() => Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
const selectedRow = (page) => page.$eval("#selected", (row) => Number(row.getAttribute("aria-rowindex")) - 2);
const nextFrame = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));

async function click(page, selector, words) {
  const index = (await texts(page, selector)).findIndex((text) => text.includes(words));
  assert.ok(index >= 0, `no ${selector} says ${words}`);
  await (await page.$$(selector))[index].click();
}

const sortBy = (page, title) => click(page, "#head button", title);

async function filterBy(page, words) {
  await page.$eval("#filter", (input) => input.select());
  await page.type("#filter", words);
}

/** Goes to an address, or by so many steps through the history, and waits until the page has followed. */
const navigate = (page, to) => page.evaluate((to) => new Promise((done) => {
  addEventListener("hashchange", () => done(), { once: true });
  if (typeof to === "number") history.go(to);
  else location.hash = to;
}), to);

async function explains(page) {
  await page.goto(urlOf("sample"));
  const detail = await text(page, "#detail");
  assert.deepEqual(await names(page), ["denoise", "tone_map", "evaluate"]);
  assert.match(detail, /shrink median by 26 VGPRs/);
  assert.match(detail, /5 waves at 96.*this kernel: 128/);
  assert.match(detail, /Register pressurein median.*allocated 122.*96 gains a wave/);
  assert.match(await text(page, "#verdict"), /will probably spill with .*amdgpu_waves_per_eu\(5\)/);

  await sortBy(page, "Scratch");
  assert.deepEqual(await names(page), ["tone_map", "denoise", "evaluate"]);
  await sortBy(page, "Scratch");
  assert.deepEqual(await names(page), ["evaluate", "denoise", "tone_map"]);
  await click(page, "#rows .row", "evaluate");
  assert.deepEqual(await texts(page, ".graph .cycle .name"), ["sum_of", "product_of"]);
  assert.equal((await page.$$(".graph path.registers")).length, 1);

  await click(page, "#facets button", "limited by VGPRs");
  assert.deepEqual(await names(page), ["denoise", "tone_map"]);
  await filterBy(page, "TONE");
  assert.deepEqual(await names(page), ["tone_map"]);
  assert.ok((await texts(page, "#facets button")).includes("make calls 1"), "the counts follow the other filters");
  await filterBy(page, "median");
  assert.deepEqual(await names(page), ["denoise"]);
  assert.match(await text(page, "#detail"), /The filter finds its callee median/);
  await filterBy(page, "nothing like it");
  assert.match(await text(page, "#rows"), /No kernel matches/);
}

async function keepsNamesAsText(page) {
  await page.goto(urlOf("hostile"));
  const markup = `</script><img src=x onerror="document.title='run'">&lt;`;
  assert.ok((await names(page))[0].includes(markup));
  assert.ok((await text(page, "#detail")).includes(markup));
  await page.click("#rows .row");
  await page.reload();
  await page.click(".graph .cycle");
  assert.ok((await text(page, ".caption")).includes(markup));
  assert.equal(await text(page, "#notices"), "");
  assert.equal(await page.$("img"), null);
  assert.equal(await page.title(), "hostile.yaml · kdlink");
}

async function addressesAKernel(page) {
  await page.goto(urlOf("templates"));
  await page.select("#target", "gfx1100");
  await sortBy(page, "VGPRs");
  await filterBy(page, "gemm");
  await (await page.$$("#rows .row"))[4].click();
  const [chosen, name, listed] = [await address(page), await text(page, "#detail h2"), await names(page)];
  assert.deepEqual({ ...chosen, kernel: null }, { gpu: "gfx1100", kernel: null, filter: "gemm", target: "gfx1100", sort: "-vgprs" });

  const hash = `#${new URLSearchParams(chosen)}`;
  await page.goto(urlOf("fewer") + hash);
  assert.equal(await text(page, "#detail h2"), name, "the address means the same on a page that was made again");
  assert.deepEqual(await names(page), listed);

  await navigate(page, hash.replace("gpu=gfx1100", "gpu=gfx942"));
  assert.match(await text(page, "#notices"), /has no kernel .* for gfx942\. It has one for gfx1100/);
  assert.equal(await page.$("#detail h2"), null, "no other kernel stands in");
  await navigate(page, "#22");
  assert.match(await text(page, "#notices"), /names no kernel/);
  assert.equal(await page.$("#detail h2"), null);
}

async function followsHistory(page) {
  await page.goto(urlOf("templates"));
  const shown = async () => [await page.$eval("#target", (menu) => menu.value), await text(page, "#count"), await text(page, "#detail h2")];
  const states = [await shown()];
  for (const step of [
    () => page.select("#target", "gfx1100"),
    async () => (await page.$$("#rows .row"))[3].click(),
    () => filterBy(page, "helper"),
  ]) {
    await step();
    states.push(await shown());
  }
  assert.deepEqual(states.map(([target, count]) => `${target} ${count}`), [" 194 of 194", "gfx1100 97 of 194", "gfx1100 97 of 194", "gfx1100 3 of 194"]);
  for (const state of states.slice(0, -1).reverse()) {
    await navigate(page, -1);
    assert.deepEqual(await shown(), state);
  }
  await navigate(page, 2);
  assert.deepEqual(await shown(), states[2]);
}

async function cutsNoNameOrNumber(page) {
  await page.goto(urlOf("fewer"));
  for (const width of [1280, 375]) {
    await page.setViewport({ width, height: 800 });
    const seen = new Set();
    for (let top = 0; top < await page.$eval("#table", (table) => table.scrollHeight); top += 400) {
      await page.$eval("#table", (table, top) => table.scrollTo(0, top), top);
      await nextFrame(page);
      for (const name of await texts(page, "#rows .name")) seen.add(name.replace(/ @\w+$/, ""));
      const cut = await page.$$eval("#rows [role=gridcell]", (cells) => cells.filter((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        const [inner, box, row] = [range, cell, cell.closest(".row")].map((part) => part.getBoundingClientRect());
        return inner.left < box.left - 1 || inner.right > Math.min(box.right, row.right, innerWidth) + 1 || inner.bottom > row.bottom + 1;
      }).map((cell) => cell.textContent));
      assert.deepEqual(cut, [], `at ${width} pixels`);
    }
    assert.equal(seen.size, 97, "every kernel shows a text of its own");
  }
  await filterBy(page, "helper");
  assert.match((await texts(page, ".graph .function .name"))[0], /shared_helper/);
  assert.match(await text(page, "#detail"), /not plotted.*kdlink why --format html --target gfx1100 FILE @\w{6}/);
}

async function followsTheKeys(page) {
  await page.goto(urlOf("many"));
  assert.equal(await text(page, "#count"), "20,000 of 20,000");
  assert.ok((await page.$$eval("*", (all) => all.length)) < 2000, "only what is on the screen is built");
  const after = async (key) => (await page.keyboard.press(key), selectedRow(page));
  assert.equal(await after("ArrowDown"), 1);
  assert.equal(await after("End"), 19999);
  assert.equal(await after("ArrowUp"), 19998);

  await sortBy(page, "Kernel");
  assert.equal(await after("ArrowDown"), 0, "after a sort, the keys start from what is on the screen");
  assert.equal(await after("ArrowDown"), 1);
  assert.equal(await after("End"), 19999);
  assert.equal((await address(page)).kernel, "k9999");
  assert.match(await text(page, "#detail"), /shrink the kernel by 82 VGPRs, from 250 to 168/);

  await page.focus("#detail");
  assert.equal(await after("ArrowUp"), 19999, "outside the list, the keys are left to scroll");
  await page.keyboard.press("/");
  await page.keyboard.type("k1999");
  assert.equal((await names(page)).length, 11);
}

async function agreesWithWhy(page) {
  await page.goto(urlOf("library"));
  const verdicts = JSON.parse(readFileSync("verdicts.json", "utf8"));
  const shown = await page.evaluate(() => kernels.map((kernel) => {
    select(kernel);
    return [kernel.name.symbol, byId("verdict")?.textContent, byId("spills").textContent, Boolean(document.querySelector("[aria-label^='live VGPRs']"))];
  }));
  const isLeftOut = (verdict) => /^Verdict: not worked out here; run kdlink why .*FILE @\w{10}$/.test(verdict);
  for (const [name, verdict, spills, isPlotted] of shown) {
    if (!isLeftOut(verdict)) assert.equal(verdict, `Verdict: ${verdicts[name].replaceAll("`", "")}`, name);
    assert.equal(/^Spills: [1-9]/.test(spills), name.endsWith("0"), `${name} ${spills}`);
    assert.ok(isPlotted || !name.endsWith("0"), `${name} spills and has no plot`);
  }
  const leftOut = shown.filter(([, verdict]) => isLeftOut(verdict)).length;
  assert.ok(leftOut > 0 && leftOut < shown.length / 2, `${leftOut} verdicts are left out`);
}

async function followsTheListUntilAChoice(page) {
  await page.goto(urlOf("library"));
  for (const title of ["Kernel", "Spills", "Scratch"]) {
    await sortBy(page, title);
    assert.equal(await selectedRow(page), 0);
    assert.equal(await text(page, "#detail h2"), (await names(page))[0]);
  }
  const byScratch = readFileSync("by-scratch.csv", "utf8").match(/\bk\d+\b/g);
  assert.deepEqual([...new Set(await names(page))].slice(0, 5), [...new Set(byScratch)].slice(0, 5));

  await (await page.$$("#rows .row"))[1].click();
  const [name, chosen] = [await text(page, "#detail h2"), await address(page)];
  assert.equal(chosen.in, "lib.hsaco (2)");
  await sortBy(page, "Kernel");
  await page.reload();
  assert.equal(await text(page, "#detail h2"), name);
  assert.match(await text(page, "#detail"), /b\/lib\.hsaco/);
}

async function fitsItsDrawings(page) {
  await page.goto(urlOf("sample"));
  await click(page, "#facets button", "recurse");
  assert.deepEqual(await names(page), ["evaluate"]);
  assert.equal((await page.$$(".graph g")).length, 3);
  assert.ok(await page.$eval(".graph", (graph) => graph.scrollWidth <= graph.clientWidth), "the graph is cut");
  assert.match(await text(page, ".chart"), /this kernel: \d+, rounded up/);

  await page.click(".figure summary");
  await page.setViewport({ width: 1900, height: 900 });
  await page.waitForFunction(() => {
    const chart = document.querySelector(".chart");
    return Math.abs(chart.viewBox.baseVal.width - chart.getBoundingClientRect().width) < 20 && innerWidth > 1800;
  });
  assert.ok(await page.$(".figure[open]"));
}

(async () => {
  const [browserName, executablePath] = process.argv.slice(2);
  // Chromium's sandbox does not start for root, which CI is.
  const args = browserName === "chrome" ? ["--no-sandbox", "--disable-gpu", "--disable-quic"] : [];
  const browser = await puppeteer.launch({ browser: browserName, executablePath, args, timeout: 120_000 });
  try {
    for (const steps of [
      explains, keepsNamesAsText, addressesAKernel, followsHistory, cutsNoNameOrNumber, followsTheKeys, agreesWithWhy,
      followsTheListUntilAChoice, fitsItsDrawings,
    ]) {
      const page = await browser.newPage();
      await page.setViewport({ width: 1280, height: 900 });
      const problems = [];
      page.on("pageerror", (error) => problems.push(error.message));
      page.on("console", (message) => problems.push(message.text()));
      page.on("request", (request) => /^data:|^file:.*\.html(#|$)/.test(request.url()) || problems.push(request.url()));
      await steps(page).finally(() => assert.deepEqual(problems, []));
      await page.close();
    }
  } finally {
    await browser.close();
  }
})();
