//! A chat room: `chat host ADDRESS`, then `chat join ADDRESS NAME` and type.

use std::{collections::HashMap, error::Error, io, sync::mpsc, thread, time::Duration};

use tickwire::{Channel, Client, ClientEvent, Protocol, Server, ServerEvent::*};

fn main() -> Result<(), Box<dyn Error>> {
    let chat = Protocol::builder("chat").build()?;
    match std::env::args().collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [_, "host", at] => host(Server::builder(chat).max_message_bytes(4096).listen(at)?),
        [_, "join", at, name] => join(Client::builder(chat).name(name).connect(at)?),
        _ => Err("usage: chat host ADDRESS, or chat join ADDRESS NAME".into()),
    }
}

fn host(mut server: Server) -> Result<(), Box<dyn Error>> {
    eprintln!("listening on {}", server.local_addr());
    let mut names = HashMap::new();
    loop {
        server.wait_for_event(Duration::MAX)?;
        let line = match server.poll_event() {
            Some(Joined { client, info }) => {
                format!("{} joined", names.entry(client).or_insert(info.name().to_owned()))
            }
            Some(Message { client, message }) => format!("{}: {}", names[&client], message.text()),
            Some(Left { client, .. }) => format!("{} left", names.remove(&client).unwrap()),
            _ => continue,
        };
        server.broadcast(Channel::ORDERED, line).unwrap_or_else(|error| eprintln!("{error}"));
    }
}

fn join(mut client: Client) -> Result<(), Box<dyn Error>> {
    let (keyboard, typed) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|line| keyboard.send(line)));
    loop {
        client.wait_for_event(Duration::from_millis(10))?;
        match client.poll_event() {
            Some(ClientEvent::Message(line)) => println!("{}", line.text()),
            Some(ClientEvent::Disconnected(tickwire::Reason::Quit)) => return Ok(()),
            Some(ClientEvent::Refused(why) | ClientEvent::Disconnected(why)) => Err(why)?,
            _ => {}
        }
        // Once the keyboard closes, what was typed is delivered before the goodbye.
        match client.is_connected().then(|| typed.try_recv()) {
            Some(Ok(line)) => client.send(Channel::ORDERED, line?)?,
            Some(Err(mpsc::TryRecvError::Disconnected)) => client.disconnect(),
            _ => {}
        }
    }
}
