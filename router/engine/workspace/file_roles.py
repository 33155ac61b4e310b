"""Tell tests, and the files that only serve them, from a project's other files, by name."""

import re
from fnmatch import fnmatchcase

from router.engine.workspace.packages import TEST_FOLDERS

_FOLDERS = TEST_FOLDERS | {
    "__mocks__",
    "__snapshots__",
    "__fixtures__",
    "testdata",
    "e2e",
    "cypress",
}
_TEST_NAME = re.compile(
    r"(test_.*|tests|conftest)\.py|.*[._-](test|spec)\.(py|go|rs|rb|exs|dart|c|cc|cpp|[cm]?[jt]sx?)"
    r"|.*\.(cy|test-d)\.[jt]sx?|tests?\.([cm]?[jt]s|rs|sh)|test[-_].*\.(sh|c|cpp|rb|[cm]?js)"
    r"|.*(Tests?|Spec)\.(java|kt|scala|cs|swift|php)|.*\.(bats|snap)"
)
_SUPPORT = (
    *("package.json", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "*requirements*.txt"),
    *("Cargo.toml", "go.mod", "go.sum", "Gemfile", "composer.json", "mix.exs", "pom.xml"),
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "build.gradle*"),
    *(
        "pytest.ini",
        "pytest.toml",
        "tox.ini",
        "noxfile.py",
        ".coveragerc",
        ".rspec",
        "phpunit.xml*",
    ),
    *("jest.*", "vitest.*", "vite.config.*", "playwright.config.*", "cypress.config.*"),
    *(".mocharc*", "karma.conf.*", "babel.config.*", ".babelrc", "tsconfig*.json", "setupTests.*"),
    *("test-setup.*", "test-utils.*", "Makefile", "[Jj]ustfile", ".gitignore", ".env.test*"),
)


def is_test_file(path: str) -> bool:
    """Whether it is a test, or lies among tests, as their helpers and data do."""
    *folders, name = path.split("/")
    in_suite = any(it.lower() in _FOLDERS or it.endswith("Tests") for it in folders)
    is_rspec = "spec" in folders and name.endswith(".rb")
    return in_suite or is_rspec or bool(_TEST_NAME.fullmatch(name))


def supports_tests(path: str) -> bool:
    """Whether it is a test runner's config, a manifest or a lock file."""
    folder, _, name = path.rpartition("/")
    is_requirements = folder.rpartition("/")[2] == "requirements" and name.endswith(".txt")
    return is_requirements or any(fnmatchcase(name, pattern) for pattern in _SUPPORT)
