//! Finds a `mongod`, or installs one from conda-forge.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

const NEWEST: &str = "8.3";
const OLDEST_MAJOR: u32 = 7;

/// The path of a `mongod` of this version, such as `8.0`, or else of any that atomdoc supports.
pub fn find(version: Option<&str>) -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let to_install = version.unwrap_or(NEWEST);
    // It becomes part of a path that is emptied.
    to_install.split('.').all(|number| number.parse::<u32>().is_ok()).then_some(())?;
    let prefix = cache.join(format!("atomdoc/mongodb-{to_install}"));
    let installed = prefix.join("bin/mongod");
    let suitable = |path: &Path| is_suitable(path, version).then(|| path.canonicalize().ok())?;
    let named = env::var_os("ATOMDOC_TEST_MONGOD").map(PathBuf::from);
    let mut known = named.into_iter().chain(on_path("mongod")).chain([installed.clone()]);
    known.find_map(|path| suitable(&path)).or_else(|| {
        install(to_install, &prefix)?;
        suitable(&installed)
    })
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|it| it.join(program)).find(|it| it.is_file())
}

fn is_suitable(mongod: &Path, wanted: Option<&str>) -> bool {
    let Ok(output) = Command::new(mongod).arg("--version").output() else { return false };
    let text = String::from_utf8_lossy(&output.stdout);
    let Some(found) = text.strip_prefix("db version v") else { return false };
    match wanted {
        Some(wanted) => found.starts_with(&format!("{wanted}.")),
        None => found.split('.').next().and_then(|major| major.parse().ok()) >= Some(OLDEST_MAJOR),
    }
}

fn install(version: &str, prefix: &Path) -> Option<()> {
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path)?;
    eprintln!("Installing MongoDB {version} into {}", prefix.display());
    _ = fs::remove_dir_all(prefix);
    let mut command = Command::new(installer);
    command.args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix).arg(format!("mongodb={version}")).stdout(io::stderr());
    command.status().ok()?.success().then_some(())
}
