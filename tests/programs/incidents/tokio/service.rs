// An HTTP service with a handler that blocks its worker. It prints its port.
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[inline(never)]
fn load_settings() -> &'static [u8] {
    std::thread::sleep(Duration::from_millis(300));
    b"HTTP/1.1 200 Loaded\r\nContent-Length: 0\r\n\r\n"
}

async fn serve(mut client: TcpStream) -> std::io::Result<()> {
    let mut request = [0; 1024];
    while client.read(&mut request).await? > 0 {
        let answer: &[u8] = if request.starts_with(b"GET /settings") {
            load_settings()
        } else {
            b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
        };
        client.write_all(answer).await?;
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_io().build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("{}", listener.local_addr()?.port());
        loop {
            tokio::spawn(serve(listener.accept().await?.0));
        }
    })
}
