//! `guard-host` in `wit/host.wit`: the findings that a guard reports with their lines.

use ralph_model::Finding;
use wasmtime::Result;

use crate::bindings::guard_host::{self, Consequence};
use crate::convert;
use crate::guest::{Guest, Subject};
use crate::limits::Violation;

impl guard_host::Host for Guest {
    /// Is not counted as a call to the host, since a guard may return any number of findings too.
    fn report_finding(
        &mut self,
        path: String,
        line: u32,
        message: String,
        severity: Consequence,
    ) -> Result<()> {
        if !matches!(self.subject, Subject::Guard(_)) {
            return Err(Violation::WrongSubject("a guard's findings").into());
        }
        let bytes = size_of::<Finding>() + path.len() + message.len();
        self.meter.count_finding(bytes)?;
        let guard = &self.plugin.manifest.name;
        let path = Some(path).filter(|path| !path.is_empty());
        let mut finding = convert::finding(guard, path, &message, severity.into());
        finding.line = Some(line).filter(|line| *line > 0 && finding.path.is_some());
        self.findings.push(finding);
        Ok(())
    }
}
