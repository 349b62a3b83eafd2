//! A socket that only its user can open, and that only that user can have made.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

pub const SOCKET_VARIABLE: &str = "FGPU_SOCKET";
const BACKLOG: i32 = 128;

/// Not under `XDG_RUNTIME_DIR`, which a service and a login of one user do not agree on.
fn locate(given: Option<&Path>) -> PathBuf {
    let inherited = std::env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty());
    (given.map(Path::to_owned).or(inherited.map(PathBuf::from)))
        .unwrap_or_else(|| format!("/tmp/fgpu-{}.sock", geteuid().as_raw()).into())
}

/// Clients that connect wait until it is served. Dropping it removes its file.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    pub fn bind(given: Option<&Path>) -> Result<Self> {
        let path = locate(given);
        let cannot = format!("cannot serve on {}", path.display());
        Self::bind_at(path).context(cannot)
    }

    fn bind_at(path: PathBuf) -> Result<Self> {
        let address =
            SocketAddrUnix::new(&path).context("a socket's path has at most 107 bytes")?;
        if let Ok(existing) = fs::symlink_metadata(&path) {
            ensure!(existing.file_type().is_socket(), "it is no socket");
            match UnixStream::connect(&path) {
                Ok(_) => bail!("a server is running there"),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    fs::remove_file(&path)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::bind(&socket, &address)?;
        let socket = Self {
            listener: socket.into(),
            path,
        };
        // Nobody can connect before it listens.
        fs::set_permissions(&socket.path, Permissions::from_mode(0o600))?;
        rustix::net::listen(&socket.listener, BACKLOG)?;
        Ok(socket)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A waiting connection of this user, and the number of its process.
    pub fn accept(&self) -> Option<(UnixStream, u32)> {
        let (stream, _) = self.listener.accept().ok()?;
        let process = own_peer(&stream).ok()?;
        Some((stream, process))
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub fn connect(given: Option<&Path>) -> Result<UnixStream> {
    let path = locate(given);
    let connected = UnixStream::connect(&path).and_then(|it| own_peer(&it).map(|_| it));
    connected.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow::anyhow!(
            "no server is on {}; start `fgpu serve`, or set {SOCKET_VARIABLE} to its socket",
            path.display()
        ),
        _ => anyhow::anyhow!("cannot reach a server on {}: {error}", path.display()),
    })
}

/// The process at the other end, which is 0 if it is in a namespace that this one cannot see.
fn own_peer(stream: &UnixStream) -> io::Result<u32> {
    let peer = getsockopt(stream, PeerCredentials)?;
    if peer.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(peer.pid().cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dead_servers_socket_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let refusal = |path: &Path| format!("{:#}", Socket::bind(Some(path)).err().unwrap());

        fs::write(&path, "notes").unwrap();
        assert!(refusal(&path).ends_with("it is no socket"));
        assert_eq!(fs::read(&path).unwrap(), b"notes");
        fs::remove_file(&path).unwrap();

        let stale = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap();
        rustix::net::bind(stale, &SocketAddrUnix::new(&path).unwrap()).unwrap();
        let socket = Socket::bind(Some(&path)).unwrap();
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        assert!(refusal(&path).ends_with("a server is running there"));
        assert!(connect(Some(&path)).is_ok());

        drop(socket);
        assert!(!path.exists());
        assert!(refusal(&path.join("x".repeat(108))).contains("at most 107 bytes"));
    }
}
