//! A socket that moves with its connection, so that the thread which serves it is the one that it wakes.

use std::{io, pin::Pin, sync::Arc};

use tokio::net::TcpStream;

use super::loops::Seat;

pub(super) struct Socket {
    /// `None` if a move has failed.
    stream: Option<TcpStream>,
    is_on_loop: bool,
    seat: Arc<Seat>,
}

impl Socket {
    pub fn new(stream: TcpStream, seat: Arc<Seat>) -> Self {
        Self {
            stream: Some(stream),
            is_on_loop: false,
            seat,
        }
    }

    pub fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if self.is_on_loop != self.seat.is_on_loop()
            && let Some(stream) = self.stream.take()
        {
            let _runtime = self.seat.runtime().enter();
            self.stream = Some(TcpStream::from_std(stream.into_std()?)?);
            self.is_on_loop = self.seat.is_on_loop();
        }
        (self.stream.as_mut().map(Pin::new)).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}
