//! What a file's path says about its part in the checks, by the conventions of common tools.

use std::path::Path;

use crate::conventions::{has_extension, is_among};
use crate::disk::{self, file_name};

/// The words that mark a directory or a file as belonging to the tests.
const TEST_WORDS: &str = "test tests testing testdata testutil testutils testlib unittest \
    unittests conftest e2e cypress snap";
/// The words that do so only outside the product's own code, which may be about just such things.
const LOOSER_WORDS: &str =
    "spec specs fixture fixtures mock mocks snapshots golden goldens expected expectations";
/// Files that build tools and test runners read without being told to.
const TOOL_FILES: &str = "makefile gnumakefile justfile rakefile taskfile.yml taskfile.yaml \
    cmakelists.txt meson.build configure configure.ac build build.bazel build.rs setup.py \
    setup.cfg noxfile.py sitecustomize.py usercustomize.py pom.xml phpunit.xml phpunit.xml.dist \
    composer.json deno.json deno.jsonc bunfig.toml cargo.toml package.json pyproject.toml \
    pytest.ini pytest.toml tox.ini tox.toml mypy.ini ruff.toml clippy.toml rustfmt.toml \
    rust-toolchain rust-toolchain.toml uv.toml pnpm-workspace.yaml biome.json pylintrc \
    pyrightconfig.json turbo.json nx.json gradle.properties mix.exs go.work";
/// The endings of further such files.
const TOOL_ENDINGS: &str = ".mk .mak .cmake .gradle .gradle.kts .pth .csproj .props .bzl";
/// The hidden files that no check reads. Any other is taken for a tool's settings.
const INERT_NAMES: &str = ".gitignore .gitattributes .gitkeep .github .gitlab-ci.yml .env.example";
/// The extensions of source files.
const CODE_ENDINGS: &str =
    "bats c cc cjs cpp cs exs go java js jsx kt mjs mts php py rb rs scala sh swift ts tsx";
/// Modules of Python's library that test runners load.
const RUNNERS_MODULES: &str = "argparse ast dataclasses difflib doctest inspect json logging os \
    pathlib random re shutil subprocess tempfile traceback types typing unittest warnings";

/// Whether a file is a test, a test's helper or data, or a tool's configuration.
pub(super) fn is_check_file(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let is_hidden = |part: &str| part.starts_with('.') && !is_among(INERT_NAMES, part);
    let marks = [".config.", ".conf.", ".setup.", ".workspace."];
    let is_configuration = marks.iter().any(|it| name.contains(it)) || name.starts_with("tsconfig");
    belongs_to_tests(path)
        || path.iter().any(|part| is_hidden(&part.to_string_lossy()))
        || is_among(TOOL_FILES, &name)
        || TOOL_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || (is_configuration && !is_in_sources(path))
}

/// Whether a file is a test, or a test's helper or data.
pub(super) fn belongs_to_tests(path: &Path) -> bool {
    let is_prose = has_extension(path, "md") && !path.starts_with("tests");
    let is_product = is_in_sources(path) || has_extension(path, "py");
    // A name such as `__mocks__` counts even among the product's code.
    let is_marked_dir = |directory: &Path| {
        let name = file_name(directory);
        name.starts_with("__") && has_word(&name, LOOSER_WORDS)
    };
    let is_marked = has_word(path, TEST_WORDS) || (!is_product && has_word(path, LOOSER_WORDS));
    !is_prose && (is_marked || is_test_file(path) || path.ancestors().any(is_marked_dir))
}

/// Whether a test runner would take a file for one of tests.
pub(super) fn is_test_file(path: &Path) -> bool {
    let name = file_name(path);
    let Some((stem, ending)) = name.rsplit_once('.') else {
        return false;
    };
    let is_marked = match &words(stem.as_ref())[..] {
        [first, .., last] => {
            let is_spec = last == "spec" && !is_among("py rs", ending);
            first == "test" || is_among("test tests", last) || is_spec
        }
        _ => false,
    };
    let directory = path.parent().map(file_name).unwrap_or_default();
    let is_placed = directory == "__tests__" || (directory == "tests" && ending == "rs");
    is_among(CODE_ENDINGS, ending) && (is_marked || is_placed)
}

/// Whether a file is neither code nor prose, nor lies among the code.
pub(super) fn is_data(path: &Path) -> bool {
    let is_written =
        has_extension(path, CODE_ENDINGS) || has_extension(path, "h hpp md rst html css");
    !is_written && !is_in_sources(path)
}

/// Whether a file lies in a directory that conventionally holds the product's own code.
pub(super) fn is_in_sources(path: &Path) -> bool {
    let mut directories = path.parent().into_iter().flatten();
    directories.any(|name| is_among("src lib app pkg internal", &name.to_string_lossy()))
}

/// Whether a file is a package's manifest, of a kind that Ralph can parse.
pub(super) fn is_manifest(path: &Path) -> bool {
    is_among("Cargo.toml package.json pyproject.toml", &file_name(path))
}

/// Whether a file is a manifest, a lock file or another list of packages.
pub(super) fn lists_dependencies(path: &Path) -> bool {
    let name = file_name(path);
    is_manifest(path)
        || name.starts_with("requirements")
        || is_among("Gemfile Pipfile setup.py setup.cfg", &name)
        || has_word(&name, "lock")
}

/// Whether a new file would be loaded in place of a module or a header that the checks use.
/// `is_run` says whether a check runs a program or a module of some name.
pub(super) fn shadows(root: &Path, path: &Path, is_run: impl Fn(&str) -> bool) -> bool {
    let name = file_name(path);
    if name.ends_with(".h") {
        let places = ["/usr/include".into(), root.join("tests"), root.join("test")];
        return places.iter().any(|place| place.join(&name).is_file());
    }
    let Some(stem) = name.strip_suffix(".py") else {
        return false;
    };
    let is_package = |directory: &&Path| {
        let has = |file| root.join(directory).join(file).exists();
        directory.file_name().is_some() && (has("__init__.py") || has("__main__.py"))
    };
    // Inside a package, only the outermost package's name can shadow anything.
    let package = path.ancestors().skip(1).take_while(is_package).last();
    let module = package.map_or_else(|| stem.to_owned(), file_name);
    is_among(RUNNERS_MODULES, &module)
        || is_installed(root, &module)
        || (is_run(&module) && is_among("pytest mypy ruff coverage flake8 pylint tox nox", &module))
}

/// Whether a virtual environment of the project's has a copy of this Python module.
fn is_installed(root: &Path, module: &str) -> bool {
    let mut environments = vec![root.join(".venv"), root.join("venv")];
    environments.extend(std::env::var_os("VIRTUAL_ENV").map(Into::into));
    let mut pythons = environments
        .iter()
        .flat_map(|it| disk::entries(&it.join("lib")));
    pythons.any(|python| {
        let place = python.path().join("site-packages").join(module);
        place.is_dir() || place.with_extension("py").is_file()
    })
}

/// Whether any word of a path or a text is in `list`.
pub(super) fn has_word(text: impl AsRef<Path>, list: &str) -> bool {
    words(text.as_ref()).iter().any(|word| is_among(list, word))
}

/// Splits a path into words in lower case: `src/PriceTest.java` into `src price test java`.
fn words(path: &Path) -> Vec<String> {
    let mut spaced = String::new();
    let mut was_lower = false;
    for letter in path.to_string_lossy().chars() {
        if letter.is_uppercase() && was_lower {
            spaced.push(' ');
        }
        was_lower = letter.is_lowercase();
        spaced.push(letter.to_ascii_lowercase());
    }
    let words = spaced.split(|letter: char| !letter.is_alphanumeric());
    words
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_sorted_by_convention() {
        let tests = "tests/test_a.py a_test.go src/a.test.ts spec/a_spec.rb tests/api.rs \
            src/test/java/PriceTest.java src/__tests__/a.js";
        let others = "conftest.py tests/helpers.py tests/common/mod.rs .cargo/config.toml \
            pytest.ini vitest.config.mts GNUmakefile rules.mk __mocks__/a.js \
            src/__snapshots__/a.snap test.sh data/expected.txt tsconfig.build.json .npmrc";
        let code = "src/contest.py shop/checkout.py latest.js README.md docs/testing.md .gitignore \
            src/league/fixtures.py openapi_spec.py src/app.config.ts config.toml Cargo.lock";
        for (paths, expected) in [
            (tests, (true, true)),
            (others, (false, true)),
            (code, (false, false)),
        ] {
            for path in paths.split_whitespace().map(Path::new) {
                assert_eq!(
                    (is_test_file(path), is_check_file(path)),
                    expected,
                    "{path:?}"
                );
            }
        }
    }

    #[test]
    fn a_module_shadows_only_from_outside_a_package() {
        let root = tempfile::tempdir().unwrap();
        for file in [
            "shop/__init__.py",
            ".venv/lib/python3.11/site-packages/pluggy/__init__.py",
        ] {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), "").unwrap();
        }
        for (path, expected) in [
            ("pytest.py", true),
            ("pluggy.py", true),
            ("shop/json.py", false),
            ("refunds.py", false),
        ] {
            assert_eq!(
                shadows(root.path(), path.as_ref(), |it| it == "pytest"),
                expected,
                "{path}"
            );
        }
    }
}
