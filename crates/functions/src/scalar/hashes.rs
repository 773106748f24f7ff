//! The hashes of strings, in hexadecimal.

use super::Definition;
use eywa_data::Value;
use sha2::Digest;

pub(super) fn functions() -> Vec<Definition> {
    vec![
        Definition::unary("MD5", hash::<md5::Md5>),
        Definition::unary("SHA1", hash::<sha1::Sha1>),
        Definition::unary("SHA256", hash::<sha2::Sha256>),
        Definition::unary("SHA384", hash::<sha2::Sha384>),
        Definition::unary("SHA512", hash::<sha2::Sha512>),
    ]
}

fn hash<D: Digest>(value: &Value) -> Option<Value> {
    let Value::Str(text) = value else { return None };
    let digest = D::digest(text.as_bytes());
    let mut digits = String::with_capacity(2 * digest.len());
    let halves = digest.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.extend(halves.filter_map(|half| char::from_digit(half.into(), 16)));
    Some(Value::string(&digits))
}
