//! The Debian package, from the templates of `deploy/debian`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use pgtally_testkit::try_run;
use tempfile::TempDir;

use super::{Binary, install, names_in, source, units, write};

pub fn build(binary: &Binary, revision: u32, output: &Path) -> Result<PathBuf> {
    let stage = TempDir::new()?;
    let root = stage.path();
    let shell = |script| try_run(Command::new("sh").args(["-ec", script]).current_dir(root));
    install(binary, &root.join("usr"), "/usr")?;
    shell(
        "gzip -9n usr/share/man/man1/*; mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions",
    )?;

    let mut conffiles = String::new();
    for name in names_in("deploy/systemd", &["toml"])? {
        write(
            &root.join("etc/pgtally").join(&name),
            source(&format!("deploy/systemd/{name}"))?,
            0o644,
        )?;
        conffiles += &format!("/etc/pgtally/{name}\n");
    }
    write(&root.join("DEBIAN/conffiles"), conffiles, 0o644)?;

    // A tilde sorts before anything, as a pre-release must.
    let version = format!("{}-{revision}", binary.version.replace('-', "~"));
    let architecture = shell("dpkg --print-architecture")?;
    let values = [
        ("@VERSION@", version.clone()),
        ("@ARCHITECTURE@", architecture.clone()),
        ("@SIZE@", shell("du -sk --apparent-size usr | cut -f1")?),
        ("@LIBRARIES@", libraries(binary)?),
        ("@UNITS@", units()?.join(" ")),
        ("@SERVICES@", names_in("deploy/systemd", &["service"])?.join(" ")),
    ];
    for (name, mode) in
        [("control", 0o644), ("postinst.sh", 0o755), ("prerm.sh", 0o755), ("postrm.sh", 0o755)]
    {
        let template = source(&format!("deploy/debian/{name}"))?;
        let text =
            values.iter().fold(template, |text, (key, value)| text.replace(key, value.trim()));
        write(&root.join("DEBIAN").join(name.trim_end_matches(".sh")), text, mode)?;
    }
    shell(
        "find usr -type f -exec md5sum {} + | sort -k2 > DEBIAN/md5sums; chmod -R u+w,go-w,a+rX .",
    )?;

    let package = output.join(format!("pgtally_{version}_{}.deb", architecture.trim()));
    let mut dpkg = Command::new("dpkg-deb");
    try_run(dpkg.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]).arg(root).arg(&package))?;
    Ok(package)
}

/// The packages of the shared libraries that the binary needs, with their oldest fit versions.
fn libraries(binary: &Binary) -> Result<String> {
    // dpkg-shlibdeps runs only in a source package.
    let folder = TempDir::new()?;
    fs::create_dir(folder.path().join("debian"))?;
    fs::write(folder.path().join("debian/control"), "Source: pgtally\n")?;
    let found =
        try_run(Command::new("dpkg-shlibdeps").arg("-O").arg(&binary.path).current_dir(&folder));
    Ok(found?.trim().trim_start_matches("shlibs:Depends=").to_owned())
}
