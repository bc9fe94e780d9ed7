//! Money as a whole number, so that sums are exact and cannot wrap.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use serde::{Deserialize, Serialize};

const NANOS_PER_CREDIT: u64 = 10_000_000;

/// Billionths of a US dollar. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn whole_credits(credits: u64) -> Self {
        Self(credits.saturating_mul(NANOS_PER_CREDIT))
    }

    /// `None` for a negative or non-finite amount.
    pub fn from_credits(credits: f64) -> Option<Self> {
        (credits.is_finite() && credits >= 0.0).then(|| Self((credits * NANOS_PER_CREDIT as f64).round() as u64))
    }

    /// For reports only: decisions use the integer.
    pub fn credits(self) -> f64 {
        self.0 as f64 / NANOS_PER_CREDIT as f64
    }
}

/// AI credits, to four places below one and to two above.
impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&show_credits(self.credits()))
    }
}

pub fn show_credits(credits: f64) -> String {
    let text = if credits < 1.0 { format!("{credits:.4}") } else { format!("{credits:.2}") };
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[derive(Debug, thiserror::Error)]
#[error("write a plain number, such as 1000, 2.5 or 2K")]
pub struct NotCredits;

/// Reads AI credits as people write them. What a negative amount means is for the caller to say.
pub fn parse_credits(text: &str) -> Result<f64, NotCredits> {
    let text = text.trim();
    let scaled = |suffix: [char; 2], scale: f64| Some((text.strip_suffix(suffix)?, scale));
    let (digits, scale) = scaled(['k', 'K'], 1e3).or_else(|| scaled(['m', 'M'], 1e6)).unwrap_or((text, 1.0));
    digits.parse::<f64>().ok().map(|number| number * scale).filter(|credits| credits.is_finite()).ok_or(NotCredits)
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Nanos {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Nanos {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// A price per token, held as nano-dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rate(pub u64);

impl Rate {
    /// `None` for a negative or non-finite price.
    pub fn from_usd_per_million(usd: f64) -> Option<Self> {
        (usd.is_finite() && usd >= 0.0).then(|| Self((usd * 1e9).round() as u64))
    }

    pub fn usd_per_million(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// Rounds up, so that a priced token is never free.
    pub fn cost(self, tokens: u64) -> Nanos {
        let nanos = (u128::from(self.0) * u128::from(tokens)).div_ceil(1_000_000);
        Nanos(u64::try_from(nanos).unwrap_or(u64::MAX))
    }

    /// The most tokens that `budget` pays for.
    pub fn tokens_for(self, budget: Nanos) -> u64 {
        let tokens = (u128::from(budget.0) * 1_000_000).checked_div(u128::from(self.0));
        tokens.and_then(|tokens| u64::try_from(tokens).ok()).unwrap_or(u64::MAX)
    }
}
