//! Runs a test in a chosen tier of the sandbox, which only `tests/real` may ask for.
//!
//! A test's PATH has no bubblewrap unless it asks for that tier.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::{Env, Output, RALPH, USER_SETTINGS, require};

/// A tier of the sandbox, on a kernel of a certain age.
#[derive(Debug, Clone, Copy)]
pub struct Tier {
    /// The tier's name, as `ralph sandbox` reports it.
    pub name: &'static str,
    /// A version of Landlock to use in place of the kernel's newer one.
    pub abi: Option<&'static str>,
}

/// Bubblewrap, with Landlock inside it.
pub const BUBBLEWRAP: Tier = Tier {
    name: "bubblewrap",
    abi: None,
};
/// Landlock alone.
pub const LANDLOCK: Tier = Tier {
    name: "landlock",
    abi: None,
};
/// No sandbox.
pub const OFF: Tier = Tier {
    name: "off",
    abi: None,
};
/// Bubblewrap without Landlock, so that no test passes only thanks to the Landlock inside it.
pub const BARE_BUBBLEWRAP: Tier = Tier {
    name: "bubblewrap",
    abi: Some("0"),
};
/// Landlock as Ubuntu 24.04 has it.
pub const OLD_LANDLOCK: Tier = Tier {
    name: "landlock",
    abi: Some("4"),
};

/// Returns `tiers`, and fails the test if this machine lacks one.
pub fn require_tiers(tiers: &[Tier]) -> Vec<Tier> {
    static WORKING: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let works = |tier: &Tier| Env::empty().within(*tier).sandbox_state()["tier"] == tier.name;
        [BUBBLEWRAP, LANDLOCK, OFF]
            .into_iter()
            .filter(works)
            .map(|it| it.name)
            .collect()
    });
    for Tier { name, .. } in tiers {
        require(
            &format!("a working sandbox tier `{name}`"),
            WORKING.contains(name),
        );
    }
    tiers.to_vec()
}

/// Runs `test` in each tier, with a fresh repository and whether the tier confines it. With the
/// sandbox off the same action has to succeed, or the test would prove nothing.
pub fn in_every_tier(test: impl Fn(Env, bool)) {
    in_tiers(
        &[BUBBLEWRAP, BARE_BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK, OFF],
        |env, tier| test(env, tier.name != "off"),
    );
}

/// Runs `test` in each of `tiers`, with a fresh repository that is ready for [`Env::agent_does`].
pub fn in_tiers(tiers: &[Tier], test: impl Fn(Env, Tier)) {
    for tier in require_tiers(tiers) {
        announce(tier);
        let env = Env::new().within(tier);
        env.agent(&format!(
            "loop) (. {:?}); echo RALPH_COMPLETE ;;",
            env.root.join("action.sh")
        ));
        assert_eq!(env.sandbox_state()["tier"], tier.name);
        test(env, tier);
    }
}

#[expect(clippy::print_stdout, reason = "it is shown only if the test fails")]
fn announce(tier: Tier) {
    println!("in {tier:?}");
}

impl Env {
    /// Sets the environment up so that `ralph` finds this tier by itself, as it does for a user.
    /// Only `off` is asked for with a flag.
    pub fn within(mut self, tier: Tier) -> Self {
        if tier.name == "bubblewrap"
            && let Ok(bwrap) = which::which("bwrap")
        {
            self.link(bwrap);
        }
        self.variables
            .extend(tier.abi.map(|it| ("RALPH_LANDLOCK_ABI", it.to_owned())));
        self.mode = (tier.name == "off").then_some("off");
        self
    }

    /// Puts a program on the test's PATH.
    pub fn link(&self, program: PathBuf) {
        symlink(
            &program,
            self.root.join("bin").join(program.file_name().unwrap()),
        )
        .unwrap();
    }

    /// Adds lines under `[sandbox]` in the user's settings. [`Self::agent`] removes them.
    pub fn allow(&self, lines: &str) {
        let file = self.root.join(USER_SETTINGS);
        self.write(&file, format!("{}{lines}\n", self.read(&file)));
    }

    /// Returns what `ralph sandbox --json` reports.
    pub fn sandbox_state(&self) -> serde_json::Value {
        self.in_tier("sandbox", &["--json"]).exits(0).json()
    }

    /// Whether `ralph sandbox` reports that the named guarantee holds.
    pub fn promises(&self, name: &str) -> bool {
        let state = self.sandbox_state();
        let mut guarantees = state["guarantees"].as_array().unwrap().iter();
        guarantees.find(|it| it["name"] == name).unwrap()["holds"] == true
    }

    /// Runs a command of `ralph` in this environment's tier. `command` is split at its spaces.
    pub fn in_tier(&self, command: &str, args: &[impl AsRef<OsStr>]) -> Output {
        let mut ralph = self.command(RALPH);
        ralph.args(command.split(' '));
        if let Some(mode) = self.mode {
            ralph.args(["--sandbox", mode]);
        }
        Output::wait(self.start(ralph.args(args)))
    }

    /// Runs one iteration of a loop, in which the stand-in runs `script`.
    pub fn agent_does(&self, script: &str, args: &[&str]) -> Output {
        self.write(self.root.join("action.sh"), script);
        self.in_tier("run task -n 1", args)
    }

    /// Runs a shell script under `ralph sandbox`.
    pub fn sandboxed(&self, script: &str) -> Output {
        self.in_tier("sandbox", &["--", "sh", "-ec", script])
    }
}
