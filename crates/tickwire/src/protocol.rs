//! What a game's server and clients agree on.

use std::sync::Arc;

use crate::transport::text::check_name;
use crate::transport::{Channel, ChannelTable};

/// The description of a game that its server and its clients share. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Protocol {
    pub(crate) name: Arc<str>,
    pub(crate) version: u32,
    pub(crate) lowest_version: u32,
    pub(crate) channels: ChannelTable,
}

impl Protocol {
    /// Starts to describe the game called `name`. A server admits only clients with the same name.
    pub fn builder(name: impl Into<String>) -> ProtocolBuilder {
        ProtocolBuilder { name: name.into(), version: 0, lowest_version: 0, channels: Vec::new() }
    }

    /// The game's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version of this build of the game.
    pub fn version(&self) -> u32 {
        self.version
    }
}

/// Builds a [`Protocol`].
#[derive(Debug, Clone)]
#[must_use]
pub struct ProtocolBuilder {
    name: String,
    version: u32,
    lowest_version: u32,
    channels: Vec<Channel>,
}

impl ProtocolBuilder {
    /// Numbers this build of the game. The default is 0. Builds of different versions can play
    /// together.
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }

    /// Makes a server refuse clients whose version is lower, as
    /// [`Outdated`](crate::Reason::Outdated).
    pub fn lowest_version(mut self, lowest: u32) -> Self {
        self.lowest_version = lowest;
        self
    }

    /// Adds a channel beside the four that are built in.
    pub fn channel(mut self, channel: Channel) -> Self {
        self.channels.push(channel);
        self
    }

    /// Checks the description.
    pub fn build(self) -> Result<Protocol, ProtocolError> {
        let Self { name, version, lowest_version, channels } = self;
        check_name("the game's name", &name).map_err(ProtocolError)?;
        if name.is_empty() {
            return Err(ProtocolError("the game's name is empty".into()));
        }
        if lowest_version > version {
            return Err(ProtocolError(format!(
                "the lowest version, {lowest_version}, is above this build's own, {version}"
            )));
        }
        let channels = ChannelTable::new(&channels).map_err(ProtocolError)?;
        Ok(Protocol { name: name.into(), version, lowest_version, channels })
    }
}

/// The description of a game is not valid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProtocolError(pub(crate) String);
