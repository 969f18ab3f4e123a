//! `tickwire cost --html`.

use crate::support::{fails, succeeds, tickwire};
use crate::{cost, file, samples};

fn page(trace: &str) -> String {
    succeeds(tickwire(&["cost", "--html"]).arg(file(trace).path()))
}

#[test]
fn names_stay_text() {
    let page = page(concat!(
        r#"{"trace":1,"kinds":{"</style>\"&":[{"name":"<script>","type":"u32"}]}}"#,
        "\n",
        r#"{"t":0,"new":{"1":"</style>\"&"},"set":{"1":{"<script>":4000000000}}}"#,
    ));
    assert!(
        page.contains("<td>&lt;script&gt;<") && page.contains("&lt;/style&gt;&#34;&amp;"),
        "{page}"
    );
    assert!(!page.contains("<script") && page.matches("</style>").count() == 1);
}

#[test]
fn it_has_the_same_total_and_finds_the_worst_tick_in_a_page_of_bounded_size() {
    let mut trace =
        String::from(r#"{"trace":1,"kinds":{"sign":[{"name":"text","type":"string"}]}}"#);
    trace += "\n{\"t\":0,\"new\":{\"1\":\"sign\"}}";
    for line in 2..5000_u64 {
        let text = String::from_iter(
            (0..if line == 3001 { 400 } else { 1 }).map(|at| (line * at * at % 997).to_string()),
        );
        trace +=
            &format!("\n{{\"t\":{},\"set\":{{\"1\":{{\"text\":\"{text}\"}}}}}}", (line - 1) * 50);
    }
    let page = page(&trace);
    assert!(
        page.contains(&format!("<dt>bytes<dd>{}<", cost(&trace)["bytes"])) && page.len() < 30_000
    );
    let worst = page.lines().find(|line| line.contains(r#"class="snapshot""#)).unwrap();
    assert!(
        [">3001<", ">2:30.0<", "<td>sign.text"].iter().all(|part| worst.contains(part)),
        "{worst}"
    );
}

#[test]
fn it_takes_an_empty_trace_and_never_overwrites_its_input() {
    assert!(!page(r#"{"trace":1,"kinds":{}}"#).contains("NaN"));
    let trace = file(samples::race(3));
    fails(tickwire(&["cost", "--html", "--out"]).args([trace.path(); 2]), "would overwrite");
}
