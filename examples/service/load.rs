//! The shop's own customers: 400 requests a second, over real connections.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{MissedTickBehavior, interval};

const CUSTOMERS: u64 = 4;
const PACE: Duration = Duration::from_millis(10);

pub fn start(shop: SocketAddr) {
    for first in 1..=CUSTOMERS {
        tokio::spawn(async move {
            if let Err(error) = keep_asking(shop, first).await {
                eprintln!("a customer left: {error}");
            }
        });
    }
}

async fn keep_asking(shop: SocketAddr, first: u64) -> io::Result<()> {
    let mut customer = Customer::connect(shop).await?;
    let mut pace = interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Skip);
    for id in (first..).step_by(CUSTOMERS as usize) {
        pace.tick().await;
        customer.ask(id).await?;
    }
    Ok(())
}

pub struct Customer(BufReader<TcpStream>);

impl Customer {
    pub async fn connect(shop: SocketAddr) -> io::Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect(shop).await?)))
    }

    pub async fn ask(&mut self, id: u64) -> io::Result<()> {
        let request = format!("GET /orders/{id} HTTP/1.1\r\nHost: shop\r\n\r\n");
        self.0.write_all(request.as_bytes()).await?;
        // The body is the one line of the response that does not end in CRLF.
        loop {
            let mut line = String::new();
            if self.0.read_line(&mut line).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if !line.ends_with("\r\n") {
                return Ok(());
            }
        }
    }
}
