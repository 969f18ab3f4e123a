//! Standard error: notes, and progress for a person who is watching.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// `eprintln!`, except that a closed pipe is no reason to panic.
macro_rules! note {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($text)*);
    }};
}
pub(crate) use note;

/// Counts `units`. It shows only on a terminal, and leaves nothing behind.
pub fn counter(units: &str) -> ProgressBar {
    styled(ProgressBar::no_length(), &format!("{{spinner}} {{human_pos}} {units}, {{elapsed}}"))
}

/// The same as a bar, whose position is in milliseconds, with a message.
pub fn countdown(span: Duration) -> ProgressBar {
    styled(ProgressBar::new(span.as_millis() as u64), "{bar:24} {elapsed:>3}  {wide_msg}")
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are ours");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
