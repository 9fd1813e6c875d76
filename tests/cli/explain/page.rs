//! The HTML report in a real browser. The steps are in `page.js`.

use serde_json::{Value, json};

use super::{SAMPLE, node, write_hostile_program, write_program};
use crate::sandbox::with_tools;
use crate::tools;

#[test]
fn the_page_sorts_filters_selects_and_keeps_names_as_text() {
    with_tools(|sandbox| {
        let chromium = tools::find("chromium")?;
        sandbox.add_sample();
        write_hostile_program(sandbox, 120);
        let kernels = (0..20_000).map(|index| {
            (
                format!("k{index}"),
                json!({"kernel": true, "workgroup_size": 256, "vgprs": 1 + index % 250}),
            )
        });
        write_program(
            sandbox,
            "many.yaml",
            "gfx942",
            Value::Object(kernels.collect()),
        );
        for (page, inputs) in [
            ("sample", SAMPLE),
            ("hostile", "hostile.yaml"),
            ("many", "many.yaml"),
        ] {
            let run = sandbox
                .kdlink(&format!("report --format html {inputs}"))
                .exits(0);
            sandbox.write(&format!("{page}.html"), run.stdout);
        }
        tools::run(node(sandbox, "page.js", "playwright-core")?.arg(chromium));
        Some(())
    });
}
