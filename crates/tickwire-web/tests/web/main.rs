//! The server's carrier on loopback, against native stand-ins for a browser. `bindings/js/test` has real ones.

mod certificates;
mod clock;
mod guards;
mod peers;
mod playing;
