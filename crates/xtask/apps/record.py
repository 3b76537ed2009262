"""Sets an application up, crawls it, and keeps its query log and a capture of its traffic.

Usage: record.py FOLDER APPLICATION. `cargo xtask apps` runs it in a network namespace, with
libpq's variables aimed at a scratch server and the installed tools in `PGTALLY_TOOLS`.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from crawl import Login, crawl

HERE = Path(__file__).resolve().parent
HOST, PORT = "127.0.0.1", 8000

# With ids that no two tables share, a value shows which result it came from.
SEPARATE_IDS = """
    SELECT setval(oid, 100000 * row_number() OVER (ORDER BY relname))
    FROM pg_class WHERE relkind = 'S'"""


@dataclass
class Application:
    """Commands run in the application's own folder, which `create` fills."""

    create: Callable[[Path], None]
    migrate: list[str]
    seed: list[str]
    serve: list[str]
    login: Login


def wagtail() -> Application:
    scripts = HERE / "wagtail_site"
    programs = Path(os.environ["PGTALLY_TOOLS"], "wagtail/bin")
    os.environ.update(DJANGO_SETTINGS_MODULE="settings", PYTHONPATH=f"{scripts}:.")
    django = str(programs / "django-admin")
    # A worker that is killed for being slow loses its log.
    patience = ["--timeout=600", "--graceful-timeout=600"]

    def create(folder: Path) -> None:
        folder.mkdir()
        run([str(programs / "wagtail"), "start", "cms", "."], folder, DJANGO_SETTINGS_MODULE="")

    return Application(
        create,
        migrate=[django, "migrate"],
        seed=[django, "shell", "--command", "import seed"],
        serve=[str(programs / "gunicorn"), f"--bind={HOST}:{PORT}", *patience, "wsgi"],
        login=Login("/admin/login/", "/admin/account/"),
    )


def redmine() -> Application:
    scripts = HERE / "redmine_site"
    unpacked = Path(os.environ["PGTALLY_TOOLS"], "debian/usr")
    os.environ.update(RAILS_ENV="production")
    # Debian's Ruby looks for everything under /usr. Only this command sees the mount.
    mount = 'mount -t overlay overlay -o "lowerdir=$0:/usr" /usr && exec "$@"'
    ruby = ["unshare", "--mount", "sh", "-c", mount, str(unpacked), "/usr/bin/ruby"]

    def create(folder: Path) -> None:
        links_out = shutil.ignore_patterns("Gemfile.lock", "database.yml", "instances", "public")
        shutil.copytree(unpacked / "share/redmine", folder, ignore=links_out)
        shutil.copytree(unpacked / "share/redmine/public", folder / "public", symlinks=True)
        (folder / "instances/default/config").mkdir(parents=True)
        shutil.copy(scripts / "database.yml", folder / "instances/default/config")
        shutil.copy(scripts / "additional_environment.rb", folder / "config")
        (folder / "Gemfile.local").write_text('gem "marginalia"\ngem "pg"\ngem "puma"\n')
        run([*ruby, "/usr/bin/bundle", "install", "--local"], folder)

    puma = [*ruby, "/usr/bin/puma", f"--bind=tcp://{HOST}:{PORT}", "--threads=1:1"]
    return Application(
        create,
        migrate=[*ruby, "bin/rake", "db:migrate"],
        seed=[*ruby, "bin/rails", "runner", str(scripts / "seed.rb")],
        serve=[*puma, str(scripts / "config.ru")],
        login=Login("/login", "/"),
    )


def prepare(application: Application, home: Path) -> dict[str, list[int]]:
    application.create(home)
    run(["createdb"], home)
    run(application.migrate, home)
    run(["psql", "-X", "-c", SEPARATE_IDS], home)
    ids: dict[str, list[int]] = json.loads(run(application.seed, home).splitlines()[-1])
    run(["psql", "-X", "-c", "ANALYZE"], home)
    return ids


def record(
    application: Application, home: Path, pages: list[str], ids: dict[str, list[int]], stem: Path
) -> None:
    stem.parent.mkdir(exist_ok=True)
    capture = stem.with_suffix(".pcap")
    capture.unlink(missing_ok=True)
    os.environ["QUERY_LOG"] = str(stem.with_suffix(".jsonl"))
    tcpdump = ["tcpdump", "-i", "lo", "-B", "65536", "-U", "-w", str(capture)]
    with running([*tcpdump, f"tcp port {os.environ['PGPORT']}"], home, capture.exists):
        with running(application.serve, home, is_listening):
            crawl(f"http://{HOST}:{PORT}", application.login, pages, ids)
        # tcpdump has the last packets once its own timeout of a second has passed.
        time.sleep(2)


def run(command: list[str], folder: Path, **variables: str) -> str:
    environment = os.environ | variables
    done = subprocess.run(
        command, check=False, cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@contextmanager
def running(command: list[str], folder: Path, is_ready: Callable[[], bool]) -> Iterator[None]:
    log = folder / "servers.log"
    with (
        log.open("a") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            while not is_ready():
                if process.poll() is not None:
                    raise SystemExit(f"{' '.join(command)} ended:\n{log.read_text()}")
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0


def main(folder: Path, name: str) -> None:
    os.environ["PGDATABASE"] = name
    application = {"wagtail": wagtail, "redmine": redmine}[name]()
    home = folder / name
    shutil.rmtree(home, ignore_errors=True)
    print(f"Setting {name} up in {home}", file=sys.stderr)
    ids = prepare(application, home)
    pages = (HERE / f"{name}_site/pages.txt").read_text().splitlines()
    for first, part in enumerate(["development", "held-out"]):
        print(f"Crawling its {part} pages", file=sys.stderr)
        record(application, home, pages[first::2], ids, folder / part / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
