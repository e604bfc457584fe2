//! The daily budget, and the ledger on disk that it is kept in.
//!
//! Before a piece starts, money is *reserved* for it, and it is capped at that. When its job ends,
//! it is *settled*: what it has cost is charged to that day, and the rest is free again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use ralph_fleet::PieceId;
use ralph_model::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::executor::Job;
use crate::service::Options;
use crate::store;

/// How long a reservation counts if nobody settles it, as when its repository is no longer served.
const RESERVATION_TERM: SignedDuration = SignedDuration::from_hours(48);
/// How long the ledger remembers a day, or a piece that is not running.
const MEMORY: SignedDuration = SignedDuration::from_hours(90 * 24);
/// The part of a share below which it is not worth starting an agent.
const LEAST_PART: f64 = 0.1;

/// Today's spend in US dollars, by every service of one `RALPH_HOME`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// The day, in the machine's time zone.
    pub day: Date,
    /// The cost of the jobs that have ended today.
    pub spent: f64,
    /// What running pieces may still add to that.
    pub reserved: f64,
    /// The budget, if there is one.
    pub daily_budget: Option<f64>,
}

/// What a job asks of the budget.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Need {
    /// The most that its piece may cost in all, if it has a limit of its own.
    pub limit: Option<f64>,
    /// What its piece has cost before, if that is known.
    pub cost_so_far: Option<f64>,
    /// Whether it is running already, and so cannot be refused.
    pub is_running: bool,
}

/// The result of asking for money.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Grant {
    /// The piece may run, up to this total cost if there is one.
    UpTo(Option<f64>),
    /// Too little is left.
    Refused,
}

/// The file's contents.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    days: BTreeMap<Date, f64>,
    pieces: BTreeMap<PieceId, Account>,
}

/// What is known of one piece.
#[derive(Default, Serialize, Deserialize)]
struct Account {
    repository: String,
    /// When its last job began.
    started_at: Timestamp,
    /// What it had cost when it was last settled.
    charged: f64,
    /// What its job may add, until that is settled. With no budget it is zero.
    reserved: Option<f64>,
    /// How many of its jobs have failed.
    failures: u32,
}

/// Reserves and settles money.
pub(crate) struct Budget {
    file: PathBuf,
    daily: Option<f64>,
    /// The most that is reserved for a piece at a time.
    share: f64,
}

impl Budget {
    pub(crate) fn new(options: &Options) -> Self {
        let daily = options.daily_budget.unwrap_or_default();
        let equal_share = daily / options.jobs as f64;
        Self {
            file: store::path(&options.home, "budget.json"),
            daily: options.daily_budget,
            share: options.issues.max_cost.unwrap_or(equal_share).min(daily),
        }
    }

    pub(crate) fn spend(&self, now: &ZonedDateTime) -> Result<Spend, Diagnostic> {
        Ok(self.spend_in(&store::read(&self.file)?, now))
    }

    /// Whether enough is left to start a piece.
    pub(crate) fn has_room(&self, spend: &Spend) -> bool {
        self.daily.is_none() || left(spend) >= self.share * LEAST_PART
    }

    /// Reserves money for a job. One that has a reservation keeps it.
    pub(crate) fn reserve(
        &self,
        job: &Job,
        need: Need,
        now: &ZonedDateTime,
    ) -> Result<Grant, Diagnostic> {
        self.change(now, |ledger| {
            let spend = self.spend_in(ledger, now);
            let account = ledger.pieces.entry(job.piece.clone()).or_default();
            if account.reserved.is_none() {
                if !self.has_room(&spend) && !need.is_running {
                    return Grant::Refused;
                }
                account.charged = need.cost_so_far.unwrap_or(account.charged);
            }
            let needed = (need.limit).map_or(f64::MAX, |limit| (limit - account.charged).max(0.0));
            let offered = self.share.min(left(&spend));
            let reserved = *account.reserved.get_or_insert(needed.min(offered));
            account.repository.clone_from(&job.repository);
            account.started_at = now.timestamp();
            let is_capped = self.daily.is_some() && reserved < needed;
            Grant::UpTo(
                is_capped
                    .then_some(account.charged + reserved)
                    .or(need.limit),
            )
        })
    }

    /// Ends a piece's reservation, if it has one. `total` is its cost over all its jobs, without
    /// which all that was reserved is charged. Returns what is charged now.
    pub(crate) fn settle(
        &self,
        piece: &PieceId,
        total: Option<f64>,
        now: &ZonedDateTime,
    ) -> Result<f64, Diagnostic> {
        self.change(now, |ledger| {
            let Some(account) = ledger.pieces.get_mut(piece) else {
                return 0.0;
            };
            let Some(reserved) = account.reserved.take() else {
                return 0.0;
            };
            let total = total.filter(|total| total.is_finite() && *total >= 0.0);
            let total = total.unwrap_or(account.charged + reserved);
            // A total that has fallen is that of a run which has had to begin anew.
            let is_resumed = total >= account.charged;
            let cost = total - if is_resumed { account.charged } else { 0.0 };
            account.charged = total;
            *ledger.days.entry(now.date()).or_default() += cost;
            cost
        })
    }

    /// Ends the reservation of a job that could not start, at no charge.
    pub(crate) fn release(&self, piece: &PieceId, now: &ZonedDateTime) -> Result<(), Diagnostic> {
        self.change(now, |ledger| {
            (ledger.pieces.entry(piece.clone())).and_modify(|account| account.reserved = None);
        })
    }

    /// Notes that a piece's job has failed, and returns how many have.
    pub(crate) fn count_failure(
        &self,
        piece: &PieceId,
        now: &ZonedDateTime,
    ) -> Result<u32, Diagnostic> {
        self.change(now, |ledger| {
            let account = ledger.pieces.entry(piece.clone()).or_default();
            account.failures += 1;
            account.failures
        })
    }

    /// Forgets a piece that is over.
    pub(crate) fn forget(&self, piece: &PieceId, now: &ZonedDateTime) -> Result<(), Diagnostic> {
        self.change(now, |ledger| drop(ledger.pieces.remove(piece)))
    }

    /// Lists a repository's pieces that have not been settled.
    pub(crate) fn unsettled(&self, repository: &str) -> Result<Vec<PieceId>, Diagnostic> {
        let mut pieces = store::read::<Ledger>(&self.file)?.pieces;
        pieces.retain(|_, account| account.repository == repository && account.reserved.is_some());
        Ok(pieces.into_keys().collect())
    }

    fn spend_in(&self, ledger: &Ledger, now: &ZonedDateTime) -> Spend {
        let is_recent = |it: &&Account| it.started_at + RESERVATION_TERM > now.timestamp();
        let recent = ledger.pieces.values().filter(is_recent);
        Spend {
            day: now.date(),
            spent: ledger.days.get(&now.date()).copied().unwrap_or_default(),
            reserved: recent.flat_map(|it| it.reserved).fold(0.0, |a, b| a + b),
            daily_budget: self.daily,
        }
    }

    fn change<T>(
        &self,
        now: &ZonedDateTime,
        change: impl FnOnce(&mut Ledger) -> T,
    ) -> Result<T, Diagnostic> {
        let _lock = store::lock_file(&self.file)?;
        let mut ledger: Ledger = store::read(&self.file)?;
        let result = change(&mut ledger);
        let oldest = now.saturating_sub(MEMORY);
        ledger.days.retain(|day, _| *day >= oldest.date());
        (ledger.pieces).retain(|_, account| account.started_at >= oldest.timestamp());
        store::write(&self.file, &ledger)?;
        Ok(result)
    }
}

/// Returns what is neither spent nor reserved.
fn left(spend: &Spend) -> f64 {
    (spend.daily_budget.unwrap_or_default() - spend.spent - spend.reserved).max(0.0)
}
