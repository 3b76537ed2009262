//! Plays psql scripts directly and through the proxy, each time on a new server.

mod verdict;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Config, Installation, Postgres, Process, Proxy, build_proxy, poll, tools};

use self::verdict::Verdict;

#[derive(clap::Args)]
pub struct Options {
    /// Holds the `.sql` scripts. Its test_setup.sql, if any, is played before each of the others
    folder: PathBuf,
    /// Play only the scripts with these names, without `.sql`
    names: Vec<String>,
    /// A line for the proxy's `[stats]` table, such as 'track_planning = true'
    #[arg(long, value_name = "LINE")]
    stats: Vec<String>,
    /// Use this `pgtally`, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.folder.canonicalize();
    let folder = folder.with_context(|| format!("cannot open {}", options.folder.display()))?;
    let scripts = scripts_in(&folder, &options.names)?;
    let player = Player {
        binary: options.binary.clone().map_or_else(build_proxy, Ok)?,
        installation: Installation::try_newest()?,
        stats: options.stats.join("\n"),
        folder,
    };
    let outputs = tools::workspace().join("target/regress");
    fs::create_dir_all(&outputs)?;

    let (mut same, mut unstable, mut different, mut unobserved, mut statements) = (0, 0, 0, 0, 0);
    for script in &scripts {
        let name = name_of(script);
        let trial = player.try_out(script).with_context(|| format!("cannot play {name}"))?;
        match trial.verdict {
            Verdict::Same => same += 1,
            Verdict::Unstable => unstable += 1,
            Verdict::Different => different += 1,
        }
        unobserved += trial.unobserved;
        statements += trial.statements;
        print!("{name:<32} {:>6} statements  {}", trial.statements, trial.verdict);
        if trial.unobserved > 0 {
            print!(", {} UNOBSERVED connections", trial.unobserved);
        }
        println!();
        if trial.verdict != Verdict::Same {
            fs::write(outputs.join(format!("{name}.direct")), &trial.direct[0])?;
            fs::write(outputs.join(format!("{name}.proxied")), &trial.proxied[0])?;
        }
    }
    println!(
        "\n{} scripts, {statements} statements on PostgreSQL {}: {same} same, {unstable} unstable, \
         {different} different; {unobserved} connections unobserved",
        scripts.len(),
        player.installation.major()
    );
    if same < scripts.len() {
        println!("Outputs that differ are in {}", outputs.display());
    }
    ensure!(different == 0 && unobserved == 0, "the proxy changed or missed something");
    Ok(())
}

const SETUP_SCRIPT: &str = "test_setup.sql";
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Runs of each kind for a script whose output differs, to learn what varies by itself.
const MAX_ROUNDS: usize = 4;

struct Player {
    binary: PathBuf,
    installation: Installation,
    stats: String,
    folder: PathBuf,
}

struct Trial {
    verdict: Verdict,
    direct: Vec<String>,
    proxied: Vec<String>,
    statements: u64,
    unobserved: u64,
}

impl Player {
    fn try_out(&self, script: &Path) -> Result<Trial> {
        let (direct, proxied) = (Vec::new(), Vec::new());
        let mut trial =
            Trial { verdict: Verdict::Different, direct, proxied, statements: 0, unobserved: 0 };
        while trial.verdict == Verdict::Different && trial.direct.len() < MAX_ROUNDS {
            let postgres = self.new_server(script)?;
            trial.direct.push(self.play(script, &postgres, postgres.port())?);

            let postgres = self.new_server(script)?;
            let config = Config::new(postgres.address()).set("stats", &self.stats);
            let proxy = Proxy::try_start(Command::new(&self.binary), config)?;
            trial.proxied.push(self.play(script, &postgres, proxy.port())?);
            let total = |name| proxy.metric(name, &[]).with_context(|| format!("no metric {name}"));
            trial.statements = total("pgtally_statements_total")? as u64;
            trial.unobserved += total("pgtally_unobserved_connections_total")? as u64;
            trial.verdict = Verdict::of(&trial.direct, &trial.proxied);
        }
        Ok(trial)
    }

    /// A new database would not do: roles and object ids belong to the whole server.
    fn new_server(&self, script: &Path) -> Result<Postgres> {
        let builder = Postgres::builder().installation(self.installation.clone());
        let builder = builder.setting("autovacuum", "off").setting("max_prepared_transactions", 2);
        let postgres = builder.try_start()?;
        postgres.sql("CREATE DATABASE regression");
        let setup = self.folder.join(SETUP_SCRIPT);
        if setup.exists() && setup != script {
            self.play(&setup, &postgres, postgres.port())?;
        }
        Ok(postgres)
    }

    /// Everything that psql prints, as pg_regress runs it, without this run's port and folder.
    fn play(&self, script: &Path, postgres: &Postgres, port: u16) -> Result<String> {
        let path = postgres.folder().join("psql.out");
        let output = File::create(&path)?;
        let mut psql = postgres.command("psql", port);
        psql.args(["-X", "-a", "-q", "-w", "-d", "regression"]).current_dir(postgres.folder());
        psql.env("PG_ABS_SRCDIR", self.folder.join("..")).env("PG_ABS_BUILDDIR", postgres.folder());
        psql.stdin(File::open(script)?).stdout(output.try_clone()?).stderr(output);
        let mut psql = Process::try_spawn(&mut psql)?;
        let status = poll(TIME_LIMIT, || psql.try_wait().ok().flatten());
        let status = status.with_context(|| format!("psql still runs after {TIME_LIMIT:?}"))?;

        // Latin-1 keeps every byte apart, whatever encodings the script uses.
        let printed: String = fs::read(path)?.into_iter().map(char::from).collect();
        let printed = printed.replace(&*postgres.folder().to_string_lossy(), "FOLDER");
        let printed = printed.replace(&format!(".s.PGSQL.{}", postgres.port()), "SOCKET");
        Ok(format!("{}psql: {status}\n", printed.replace(&format!("port {port}"), "port PORT")))
    }
}

fn scripts_in(folder: &Path, names: &[String]) -> Result<Vec<PathBuf>> {
    let mut scripts: Vec<_> = names.iter().map(|name| folder.join(format!("{name}.sql"))).collect();
    if names.is_empty() {
        let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        scripts.extend(files.filter(|file| file.extension().is_some_and(|end| end == "sql")));
        scripts.sort();
    }
    ensure!(!scripts.is_empty(), "{} holds no .sql file", folder.display());
    for script in &scripts {
        ensure!(script.is_file(), "there is no script {}", script.display());
    }
    Ok(scripts)
}

fn name_of(script: &Path) -> String {
    script.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
