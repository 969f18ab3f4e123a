//! The flags with which a command takes browsers too.

use std::path::PathBuf;

use anyhow::Result;
use tickwire_web::{Web, WebBuilder};

#[derive(clap::Args)]
#[command(next_help_heading = "Browsers")]
pub struct Browsers {
    /// Take browsers too, on this TCP and UDP port; port 0 takes a free one
    #[arg(long, value_name = "ADDR")]
    web: Option<String>,
    /// A certificate chain that browsers trust, in PEM form; it is read again when it changes
    #[arg(long, value_name = "FILE", requires_all = ["web", "web_key"])]
    web_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "web_cert")]
    web_key: Option<PathBuf>,
    /// Admit only pages from this origin, and from any others that are named
    #[arg(long, value_name = "URL", requires = "web")]
    web_origin: Vec<String>,
    /// Trust the X-Forwarded-For of the reverse proxy at this address
    #[arg(long, value_name = "IP", requires = "web")]
    web_proxy: Vec<std::net::IpAddr>,
    /// Serve the page in this folder
    #[arg(long, value_name = "DIR", requires = "web")]
    web_files: Option<PathBuf>,
}

impl Browsers {
    pub fn listen(&self) -> Result<Option<Web>> {
        let Some(address) = &self.web else { return Ok(None) };
        let mut web = self.web_origin.iter().fold(Web::builder(), WebBuilder::allow_origin);
        web = self.web_proxy.iter().copied().fold(web, WebBuilder::trust_proxy);
        if let Some((chain, key)) = self.web_cert.as_ref().zip(self.web_key.as_ref()) {
            web = web.certificate(chain, key);
        }
        if let Some(folder) = &self.web_files {
            web = web.files(folder);
        }
        Ok(Some(web.listen(address)?))
    }
}
