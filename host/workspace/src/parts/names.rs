//! What a file's path says about its part in the checks, by the conventions of common tools.

use std::path::Path;

/// A directory or a file with one of these words in its name belongs to the tests.
const TEST_WORDS: &str = "test tests testing testdata testutil testutils testlib unittest unittests \
    conftest e2e cypress snap";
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
const TOOL_ENDINGS: &str = ".mk .mak .cmake .gradle .gradle.kts .pth .csproj .props .bzl";
/// Hidden files are a tool's settings, but no check reads these.
const INERT_NAMES: &str = ".gitignore .gitattributes .gitkeep .github .gitlab-ci.yml .env.example";
const CODE_ENDINGS: &str =
    "bats c cc cjs cpp cs exs go java js jsx kt mjs mts php py rb rs scala sh swift ts tsx";
/// Modules of Python's library that test runners load.
const RUNNERS_MODULES: &str = "argparse ast dataclasses difflib doctest inspect json logging os \
    pathlib random re shutil subprocess tempfile traceback types typing unittest warnings";

/// Whether it is a test, a test's helper or data, or a tool's configuration.
pub(super) fn is_check_file(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let is_hidden = |part: &str| part.starts_with('.') && !is_among(INERT_NAMES, part);
    let is_configuration = [".config.", ".conf.", ".setup.", ".workspace."]
        .iter()
        .any(|it| name.contains(it))
        || name.starts_with("tsconfig");
    belongs_to_tests(path)
        || path.iter().any(|part| is_hidden(&part.to_string_lossy()))
        || is_among(TOOL_FILES, &name)
        || TOOL_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || (is_configuration && !is_in_sources(path))
}

/// Whether it is a test, or a test's helper or data.
pub(super) fn belongs_to_tests(path: &Path) -> bool {
    let is_prose = path.extension().is_some_and(|it| it == "md") && !path.starts_with("tests");
    // In the product's own code, a `spec` or a `fixture` may be just what the product is about.
    let is_product = is_in_sources(path) || path.extension().is_some_and(|it| it == "py");
    let is_marked_dir = |it: &Path| {
        file_name(it).starts_with("__")
            && words(it.file_name().unwrap_or_default().as_ref())
                .any(|it| is_among(LOOSER_WORDS, &it))
    };
    let is_marked = |word: String| {
        is_among(TEST_WORDS, &word) || (!is_product && is_among(LOOSER_WORDS, &word))
    };
    !is_prose
        && (words(path).any(is_marked) || is_test_file(path) || path.ancestors().any(is_marked_dir))
}

/// Whether a test runner would take it for a file of tests.
pub(super) fn is_test_file(path: &Path) -> bool {
    let name = file_name(path);
    let Some((stem, ending)) = name.rsplit_once('.') else {
        return false;
    };
    let words: Vec<_> = words(stem.as_ref()).collect();
    let is_marked = words.first().is_some_and(|it| it == "test")
        || words.last().is_some_and(|it| {
            is_among("test tests", it) || (it == "spec" && ending != "py" && ending != "rs")
        });
    let directory = path.parent().map(file_name).unwrap_or_default();
    let is_placed = directory == "__tests__" || (directory == "tests" && ending == "rs");
    is_among(CODE_ENDINGS, ending) && ((is_marked && words.len() > 1) || is_placed)
}

/// Whether it is neither code nor prose, nor lies among the code.
pub(super) fn is_data(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    !is_among(CODE_ENDINGS, &ending)
        && !is_among("h hpp md rst html css", &ending)
        && !is_in_sources(path)
}

/// Whether it lies in a directory that conventionally holds the product's own code.
pub(super) fn is_in_sources(path: &Path) -> bool {
    let directories = path.parent().into_iter().flatten();
    directories
        .into_iter()
        .any(|it| is_among("src lib app pkg internal", &it.to_string_lossy()))
}

pub(super) fn lists_dependencies(path: &Path) -> bool {
    let name = file_name(path);
    super::manifest::is_manifest(path)
        || name.starts_with("requirements")
        || is_among("Gemfile Pipfile setup.py setup.cfg", &name)
        || words(name.as_ref()).any(|word| word == "lock")
}

/// Whether a new file would be loaded in place of a module or a header that the checks use.
/// `is_run` says whether a check runs a program or a module of some name.
pub(super) fn shadows(root: &Path, path: &Path, is_run: impl Fn(&str) -> bool) -> bool {
    let name = file_name(path);
    if name.ends_with(".h") {
        let places = ["/usr/include".into(), root.join("tests"), root.join("test")];
        return places
            .iter()
            .any(|directory| directory.join(&name).is_file());
    }
    let Some(stem) = name.strip_suffix(".py") else {
        return false;
    };
    let is_package = |directory: &&Path| {
        directory.file_name().is_some()
            && ["__init__.py", "__main__.py"]
                .iter()
                .any(|it| root.join(directory).join(it).exists())
    };
    let package = path.ancestors().skip(1).take_while(is_package).last();
    let module = package.map_or_else(|| stem.to_owned(), file_name);
    is_among(RUNNERS_MODULES, &module)
        || is_installed(root, &module)
        || (is_run(&module) && is_among("pytest mypy ruff coverage flake8 pylint tox nox", &module))
}

/// Whether a virtual environment of the project's has a copy of this Python module.
fn is_installed(root: &Path, module: &str) -> bool {
    let active = std::env::var_os("VIRTUAL_ENV").map(Into::into);
    let environments = [root.join(".venv"), root.join("venv")]
        .into_iter()
        .chain(active);
    let mut pythons = environments
        .flat_map(|it| it.join("lib").read_dir())
        .flatten()
        .flatten();
    pythons.any(|python| {
        let place = python.path().join("site-packages").join(module);
        place.is_dir() || place.with_extension("py").is_file()
    })
}

/// The words in a path, in lower case. `src/PriceTest.java` has `src`, `price`, `test` and `java`.
pub(super) fn words(path: &Path) -> impl Iterator<Item = String> + use<> {
    let mut spaced = String::new();
    let mut was_lower = false;
    for letter in path.to_string_lossy().chars() {
        if letter.is_uppercase() && was_lower {
            spaced.push(' ');
        }
        was_lower = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() {
            letter.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    Vec::from_iter(spaced.split_whitespace().map(String::from)).into_iter()
}

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_sorted_by_convention() {
        let tests = "tests/test_a.py a_test.go src/a.test.ts spec/a_spec.rb tests/api.rs \
            src/test/java/PriceTest.java src/__tests__/a.js";
        let others = "conftest.py tests/helpers.py tests/common/mod.rs .cargo/config.toml pytest.ini \
            vitest.config.mts GNUmakefile rules.mk __mocks__/a.js src/__snapshots__/a.snap test.sh \
            data/expected.txt tsconfig.build.json .npmrc";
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
