//! Chooses the version of a plugin to install: the best that can be used on this machine.

use std::cmp::Reverse;

use ralph_model::Diagnostic;
use ralph_model::text::list;
use ralph_runtime::INTERFACE_VERSION;
use semver::{Comparator, Op, Version, VersionReq};
use tracing::debug;

use crate::digest::Digest;
use crate::error::{Error, FetchError, Objection, OciError, PluginError, Result, RulesError};
use crate::install::Installer;
use crate::lock::{Candidate, Pin};
use crate::oci;
use crate::source::Source;

/// One version that a source has.
struct Offer {
    version: Version,
    source: Source,
    /// The digest that a registry has approved for it.
    approved: Option<Digest>,
}

impl Installer {
    /// Fetches and vets the best version that a pin's source has now. If the pin has been revoked,
    /// that may be an earlier compatible version, or a later one outside the pin's range.
    pub fn update(&mut self, name: &str, pin: &Pin) -> Result<Candidate> {
        if let Some(registry) = self.adopt_registry(&pin.source)? {
            self.refresh(registry)?;
        }
        self.learn_revocations()?;
        let library = &self.library;
        match library.check_revocation(name, &pin.version, &pin.digest) {
            Ok(()) => self.successor(name, pin, false),
            Err(revoked) => self
                .successor(name, pin, true)
                .map_err(|error| match error {
                    Error::Plugin(PluginError::NoVersion(..) | PluginError::Unlisted(_)) => {
                        PluginError::NoReplacement(name.to_owned(), revoked.into()).into()
                    }
                    _ if concerns_one_version(&error) => {
                        PluginError::NoReplacement(name.to_owned(), revoked.into()).into()
                    }
                    _ => error,
                }),
        }
    }

    fn successor(&mut self, name: &str, pin: &Pin, is_revoked: bool) -> Result<Candidate> {
        let offers = match &pin.source {
            Source::Registry {
                registry, range, ..
            } => {
                let revoked = pin.version.parse().ok().filter(|_| is_revoked);
                let among = std::slice::from_ref(registry);
                self.approvals(name, among, range, revoked.as_ref())?
            }
            Source::Oci { reference } => tags(reference, is_revoked)?,
            Source::File { .. } | Source::Url { .. } => Vec::new(),
        };
        let Some(candidate) = self.first_usable(name, offers, None)? else {
            return self.take(&pin.source, None, Some(name), None);
        };
        if let Source::Registry { range: old, .. } = &pin.source
            && let Source::Registry { range: new, .. } = &candidate.pin.source
            && old != new
        {
            self.warnings.insert(format!(
                "no version of `{name}` in the range {old} can be used, so its range becomes {new}"
            ));
        }
        Ok(candidate)
    }

    /// Fetches and vets the best version in `range`, from one of the registries `among` or, if
    /// that is empty, from any. If one of the versions has the `expected` digest, it is the best.
    pub(crate) fn choose(
        &mut self,
        name: &str,
        among: &[String],
        range: &VersionReq,
        expected: Option<&Digest>,
    ) -> Result<Candidate> {
        let mut offers = self.approvals(name, among, range, None)?;
        let is_expected = |it: &Offer| expected.is_some() && it.approved.as_ref() == expected;
        if offers.iter().any(is_expected) {
            offers.retain(is_expected);
        }
        let found = self.first_usable(name, offers, expected)?;
        Ok(found.ok_or_else(|| PluginError::Unlisted(name.to_owned()))?)
    }

    /// Lists the approved versions in `range`, best first, and then those outside it that can
    /// replace the version `revoked`. Every registry in question has to answer, so that a name
    /// never falls through from one to another.
    fn approvals(
        &mut self,
        name: &str,
        among: &[String],
        range: &VersionReq,
        revoked: Option<&Version>,
    ) -> Result<Vec<Offer>> {
        if among.is_empty() {
            self.refresh_all()?;
        }
        for registry in among {
            self.refresh(registry)?;
        }
        let registry = self.library.registries.claimant(name, among)?;
        let mut approvals = Vec::from_iter(registry.versions_of(name).filter(|it| {
            range.matches(&it.version) || revoked.is_some_and(|old| can_replace(&it.version, old))
        }));
        if approvals.is_empty() {
            let versions = list(registry.versions_of(name).map(|it| it.version.to_string()));
            return Err(PluginError::NoVersion(name.to_owned(), range.clone(), versions).into());
        }
        approvals.sort_by_key(|it| {
            let is_in_range = range.matches(&it.version);
            let is_near = revoked.is_some_and(|old| are_compatible(&it.version, old));
            let is_supported = it.interface <= INTERFACE_VERSION;
            Reverse((
                is_supported,
                is_in_range,
                is_in_range || is_near,
                &it.version,
            ))
        });
        let offers = approvals.into_iter().map(|approval| Offer {
            source: Source::Registry {
                registry: registry.name.clone(),
                url: registry.address.public_url(),
                key: registry.address.key.clone(),
                range: if range.matches(&approval.version) {
                    range.clone()
                } else {
                    caret(&approval.version)
                },
            },
            version: approval.version.clone(),
            approved: Some(approval.digest.clone()),
        });
        Ok(offers.collect())
    }

    /// Takes the first offer that can be used, and warns of those before it. If none can, it fails
    /// with the first one's reason. It returns `None` only if there is no offer.
    fn first_usable(
        &mut self,
        name: &str,
        offers: Vec<Offer>,
        expected: Option<&Digest>,
    ) -> Result<Option<Candidate>> {
        let mut first_error = None;
        for offer in offers {
            let version = offer.version.to_string();
            let approved = offer.approved.as_ref();
            // A revoked file is not fetched, since its keeper may have deleted it.
            let revocation = approved.map(|it| self.library.check_revocation(name, &version, it));
            let taken = match revocation {
                Some(Err(revoked)) => Err(revoked.into()),
                _ => self.take(&offer.source, approved, Some(name), expected),
            };
            debug!(name, version, usable = taken.is_ok(), "tried a version");
            match taken {
                Ok(candidate) => return Ok(Some(candidate)),
                Err(error) if concerns_one_version(&error) => {
                    let reason = Diagnostic::from_error(&error).message;
                    let warning = format!("`{name}` {version} was passed over, since {reason}");
                    self.warnings.insert(warning);
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        first_error.map_or(Ok(None), Err)
    }
}

/// Lists the versions to which an OCI reference can be updated, best first. There are none if its
/// tag is no version.
fn tags(reference: &str, is_revoked: bool) -> Result<Vec<Offer>> {
    let Some(current) = oci::tagged_version(reference) else {
        return Ok(Vec::new());
    };
    let mut versions = oci::versions(reference)?;
    versions
        .retain(|version, _| can_replace(version, &current) && (is_revoked || *version > current));
    versions.insert(current, reference.to_owned());
    let offers = versions
        .into_iter()
        .rev()
        .map(|(version, reference)| Offer {
            version,
            source: Source::Oci { reference },
            approved: None,
        });
    Ok(offers.collect())
}

/// Whether another version may be tried after this error. A failed or changed download is not of
/// that kind, or whoever serves the files could force an older version on users.
fn concerns_one_version(error: &Error) -> bool {
    use Objection::{AboveCeiling, ReplacesGuard, Unapproved};
    matches!(
        error,
        Error::Plugin(PluginError::Revoked(..) | PluginError::AboveCeiling(..))
            | Error::Rules(RulesError::ForbidsPlugin(
                _,
                _,
                AboveCeiling(_) | Unapproved(_) | ReplacesGuard
            ))
            | Error::Read(_)
            | Error::Oci(OciError::NotAComponent(..))
            | Error::Fetch(FetchError::NotInMirror(_))
    )
}

/// Whether `version` is later than `old` or compatible with it. A pre-release replaces only another.
fn can_replace(version: &Version, old: &Version) -> bool {
    let is_stable_enough = version.pre.is_empty() || !old.pre.is_empty();
    is_stable_enough && (version > old || are_compatible(version, old))
}

fn are_compatible(one: &Version, other: &Version) -> bool {
    caret(one.min(other)).matches(one.max(other))
}

/// Returns the range `^version`.
fn caret(version: &Version) -> VersionReq {
    VersionReq::from_iter([Comparator {
        op: Op::Caret,
        major: version.major,
        minor: Some(version.minor),
        patch: Some(version.patch),
        pre: version.pre.clone(),
    }])
}
