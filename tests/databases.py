"""A real PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
from brokers import AIRMEND, Process, free_port
from psycopg.rows import dict_row
from psycopg.sql import SQL, Identifier

PASSWORD = "s3cret-w0rd"
UNPACKED = Path(__file__).parents[1] / ".tools" / "postgres" / "root"  # by scripts/test
UNUSED = "libLLVM*", "libz3*", "bitcode", "locale", "doc", "man"  # most of its size


def find_postgres():
    """The folder of the server's programs, which Debian keeps off the PATH, or None."""
    folders = [str(folder) for root in (UNPACKED, Path("/")) for folder in root.glob("usr/lib/postgresql/*/bin")]
    found = shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))
    return found and Path(found).parent


class Postgres(Process):
    """It asks for a password. Leaving a `with` block removes its data."""

    def __init__(self, *settings):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="airmend-postgres-")), free_port()
        (self.folder / "password").write_text(PASSWORD)
        programs, env, user = find_postgres(), {}, []
        if programs.is_relative_to(UNPACKED):  # they are copied, since the checkout may be closed to the server's user
            root = shutil.copytree(UNPACKED, self.folder / "root", True, shutil.ignore_patterns(*UNUSED))
            programs = root / programs.relative_to(UNPACKED)
            env["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, root.glob("**/lib/*-linux-gnu")))
        if os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(self.folder, "nobody")
            user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        data = "--pgdata", self.folder / "data"
        login = "--username=airmend", f"--pwfile={self.folder / 'password'}", "--auth=scram-sha-256"
        create = [*user, programs / "initdb", *data, *login, "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, env=os.environ | env, cwd=self.folder)
        settings = "listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "jit=off", *settings
        command = [*user, programs / "postgres", "-D", data[1], *(f"--{setting}" for setting in settings)]
        super().__init__(command, self.folder / "log", env)

    def start(self):
        super().start()
        self.wait_until(lambda: "ready to accept connections" in self.log)

    def kill(self):
        """As in a crash, but with its other processes, which would outlive a SIGKILL."""
        return self.stop(signal.SIGQUIT)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        shutil.rmtree(self.folder)

    def dsn(self, database="postgres", user="airmend", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def run(self, statement, *names, database="postgres"):
        """Its rows, if it has any. Each {} in it takes a name, which is a tuple if it has several parts."""
        query = SQL(statement).format(*(Identifier(*([name] if isinstance(name, str) else name)) for name in names))
        with psycopg.connect(self.dsn(database), autocommit=True, row_factory=dict_row) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def rows(self, schema, table="records", database="postgres"):
        """Empty while there is no such table."""
        try:
            return self.run("SELECT * FROM {} ORDER BY 1, 2, 3", (schema, table), database=database)
        except psycopg.errors.UndefinedTable:
            return []


class Sink(Process):
    """`airmend sink postgres`"""

    def __init__(self, broker, name, dsn, *options):
        command = [AIRMEND, "sink", "postgres", "--broker", broker.address, "--name", name, "--dsn", dsn, *options]
        super().__init__(command, broker.folder / f"sink-{free_port()}.log")
