//! A TCP relay to the real server, which can break a connection at its COMMIT, or stall.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The server never sees the COMMIT.
    Request,
    /// The server commits, and the client never hears.
    Answer,
}

/// By the first tag in each request.
type RoundTrips = Arc<Mutex<HashMap<String, usize>>>;

pub struct Relay {
    pub url: String,
    next: Arc<Mutex<Option<Cut>>>,
    round_trips: RoundTrips,
    flows: watch::Sender<bool>,
    server: watch::Sender<(String, u16)>,
}

impl Relay {
    pub async fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let (server, address) = watch::channel(address_of(&url));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        if url.scheme() == "mysql" {
            url.set_query(Some("ssl-mode=disabled"));
        }
        let (next, (flows, flowing)) = (Arc::default(), watch::channel(true));
        let round_trips = RoundTrips::default();
        let (cut, counts) = (Arc::clone(&next), Arc::clone(&round_trips));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let address = address.borrow().clone();
                let Ok(server) = TcpStream::connect(address).await else { continue };
                tokio::spawn(carry(
                    client,
                    server,
                    Arc::clone(&cut),
                    Arc::clone(&counts),
                    flowing.clone(),
                ));
            }
        });
        Self { url: url.into(), next, round_trips, flows, server }
    }

    /// New connections go to this server, as after a change in DNS.
    pub fn redirect(&self, url: &str) {
        self.server.send_replace(address_of(&Url::parse(url).unwrap()));
    }

    /// Connections stay open, and no request arrives until `resume`.
    pub fn stall(&self) {
        self.flows.send_replace(false);
    }

    pub fn resume(&self) {
        self.flows.send_replace(true);
    }

    pub fn cut_next_commit(&self, cut: Cut) {
        *self.next.lock().unwrap() = Some(cut);
    }

    pub fn round_trips(&self, tag: &str) -> usize {
        self.round_trips.lock().unwrap().get(tag).copied().unwrap_or(0)
    }

    pub fn has_cut(&self) -> bool {
        self.next.lock().unwrap().is_none()
    }
}

fn address_of(url: &Url) -> (String, u16) {
    (url.host_str().unwrap().to_owned(), url.port().unwrap_or(3306))
}

async fn carry(
    mut client: TcpStream,
    mut server: TcpStream,
    next: Arc<Mutex<Option<Cut>>>,
    round_trips: RoundTrips,
    mut flowing: watch::Receiver<bool>,
) -> std::io::Result<()> {
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut request, mut answer, mut cut) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    let mut wrote = false;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                let text = String::from_utf8_lossy(request);
                if let Some((_, rest)) = text.split_once("conn_tag:") {
                    let tag = rest.split(' ').next().unwrap().to_owned();
                    *round_trips.lock().unwrap().entry(tag).or_default() += 1;
                }
                // Reads have transactions too, and only one that has written is cut.
                wrote = text.contains("*/ INSERT") || wrote && !text.contains("*/ BEGIN");
                if wrote && request.ends_with(b"*/ COMMIT") {
                    cut = next.lock().unwrap().take();
                }
                if request.is_empty() || cut == Some(Cut::Request) {
                    return Ok(());
                }
                flowing.wait_for(|&flows| flows).await.map_err(std::io::Error::other)?;
                server.write_all(request).await?;
            }
            length = server.read(&mut answer) => {
                let answer = &answer[..length?];
                if answer.is_empty() || cut == Some(Cut::Answer) {
                    return Ok(());
                }
                client.write_all(answer).await?;
            }
        }
    }
}
