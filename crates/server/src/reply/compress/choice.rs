//! Which coding a client wants, by RFC 9110, section 12.5.3.

use axum::http::{HeaderMap, header::ACCEPT_ENCODING};

use super::Coding;

/// The weights in `Accept-Encoding`, in thousandths.
#[derive(Debug, Clone, Copy, Default)]
pub(in crate::reply) struct Accepted {
    gzip: Option<u16>,
    zstd: Option<u16>,
    identity: Option<u16>,
    others: Option<u16>,
}

impl Accepted {
    /// An item that makes no sense is left out, since a plain reply is always safe.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut accepted = Self::default();
        let values = headers.get_all(ACCEPT_ENCODING).into_iter();
        for item in values.flat_map(|value| value.to_str().unwrap_or_default().split(',')) {
            let (name, parameter) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight = match &*name.trim().to_ascii_lowercase() {
                "gzip" | "x-gzip" => &mut accepted.gzip,
                "zstd" => &mut accepted.zstd,
                "identity" => &mut accepted.identity,
                "*" => &mut accepted.others,
                _ => continue,
            };
            *weight = weight_in(parameter).or(*weight);
        }
        accepted
    }

    /// Of two with the same weight, Zstandard is the faster. But only gzip can compress again after a
    /// follower's pause, and a client that says `*` is surer to know it.
    pub fn coding(self, follows: bool) -> Option<Coding> {
        let [gzip, zstd, identity] =
            [self.gzip, self.zstd, self.identity].map(|named| named.or(self.others).unwrap_or(0));
        let (coding, weight) = if zstd > gzip || zstd == gzip && self.zstd.is_some() && !follows {
            (Coding::Zstd, zstd)
        } else {
            (Coding::Gzip, gzip)
        };
        (weight > 0 && weight >= identity).then_some(coding)
    }
}

fn weight_in(parameter: &str) -> Option<u16> {
    let number = parameter.trim().strip_prefix(['q', 'Q'])?.strip_prefix('=');
    let weight: f32 = number?.parse().ok()?;
    ((0.0..=1.0).contains(&weight)).then(|| (weight * 1000.0).round() as u16)
}
