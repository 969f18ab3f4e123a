//! A server and a client as tasks on one tokio thread. Any other runtime works the same way.

use std::error::Error;
use std::time::Duration;

use tickwire::{Client, ClientEvent, Protocol, Server, Wire};
use tokio::sync::oneshot;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Wire)]
struct Countdown(u32);

/// Ticks until it is told to stop.
async fn serve(mut server: Server, mut stop: oneshot::Receiver<()>) -> Outcome {
    server.world_mut().set_resource(Countdown(30));
    loop {
        tokio::select! {
            served = server.wait_async() => served?,
            _ = &mut stop => break,
        }
        while server.poll_event().is_some() {}
        while let Some(mut tick) = server.next_tick() {
            if let Some(Countdown(left)) = tick.resource_mut() {
                *left = left.saturating_sub(1);
            }
        }
    }
    server.begin_shutdown(Duration::from_secs(1));
    while !server.is_closed() {
        server.wait_async().await?;
        while server.next_tick().is_some() {}
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let protocol = Protocol::builder("countdown").resource::<Countdown>().build()?;
    let server = Server::builder(protocol.clone()).listen("127.0.0.1:0")?;
    let mut client = Client::builder(protocol).connect(server.local_addr())?;
    let (stop, stopped) = oneshot::channel();
    let server = tokio::spawn(serve(server, stopped));

    while !matches!(client.world().resource(), Some(Countdown(0))) {
        client.wait_async().await?;
        while let Some(event) = client.poll_event() {
            if let ClientEvent::Refused(why) | ClientEvent::Disconnected(why) = event {
                return Err(why.into());
            }
        }
    }
    println!("lift-off");
    drop((client, stop));
    server.await?
}
