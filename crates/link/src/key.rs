//! A node's CURVE key, and the file that holds it.

use crate::{LinkError, Result};
use omq_tokio::{CurveKeypair, CurveSecretKey};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::str::FromStr;

/// Opens a key file, and gives its version.
const HEADER: &str = "eywa-secret-key-v1";

/// A public key. As text it is 64 hexadecimal digits, which need no quotes in a shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Key(pub(crate) [u8; 32]);

/// A secret key with its public key.
#[derive(Clone, Debug)]
pub struct Secret(pub(crate) CurveKeypair);

impl Secret {
    /// Makes a key in a new file that only its owner can read.
    pub fn create(path: &Path) -> Result<Self> {
        let secret = Self(CurveKeypair::generate());
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written = options.write(true).create_new(true).open(path).and_then(|mut file| {
            writeln!(file, "{HEADER} {}", hex::encode(secret.0.secret.as_bytes()))?;
            file.sync_all()
        });
        written.map(|()| secret).map_err(|error| {
            LinkError::new(format!("cannot make the key file {}: {error}", path.display()))
                .help("name a new file in a folder that exists: a key is never overwritten")
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        let unreadable = |error| {
            LinkError::new(format!("cannot read the key file {name}: {error}"))
                .help("make one with `eywa keygen FILE`")
        };
        let mut text = String::new();
        let file = File::open(path).map_err(unreadable)?;
        file.take(256).read_to_string(&mut text).map_err(unreadable)?;
        let digits = text.strip_prefix(HEADER).and_then(|rest| rest.trim().parse().ok());
        let Some(Key(bytes)) = digits else {
            return Err(LinkError::new(format!("{name} is not a key file of the form {HEADER}"))
                .help("pass the file that `eywa keygen` made, not the key that it printed"));
        };
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).map_err(unreadable)?) & 0o077
            != 0
        {
            return Err(LinkError::new(format!("other users have access to the key file {name}"))
                .help(format!("run `chmod 600 {name}`")));
        }
        let secret = CurveSecretKey::from_bytes(bytes);
        Ok(Self(CurveKeypair { public: secret.derive_public(), secret }))
    }

    pub fn public(&self) -> Key {
        Key(*self.0.public.as_bytes())
    }
}

impl FromStr for Key {
    type Err = LinkError;

    /// The error does not repeat the text, which may be a secret in the wrong place.
    fn from_str(text: &str) -> Result<Self> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| {
            LinkError::new("a public key has 64 hexadecimal digits")
                .help("copy the key that `eywa keygen` printed")
        })
    }
}

impl TryFrom<String> for Key {
    type Error = LinkError;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        hex::encode(key.0)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn a_key_file_is_private_and_never_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("node.key");
        let key = Secret::create(&path).unwrap().public();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(Secret::create(&path).is_err());
        assert_eq!(Secret::read(&path).unwrap().public(), key);

        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        assert!(Secret::read(&path).unwrap_err().to_string().contains("chmod 600"));
    }

    #[test]
    fn a_key_file_of_another_version_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("eywa-secret-key-v2 {}", "ab".repeat(32))).unwrap();
        assert!(Secret::read(file.path()).unwrap_err().message.contains("not a key file"));
    }
}
