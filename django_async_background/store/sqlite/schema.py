"""Making the schema, and bringing an older file up to it."""

from importlib.resources import files

import apsw

from ...exceptions import QueueError

APPLICATION_ID = 0x44414247
# UPGRADES[n] takes a file from version n + 1 to version n + 2. A released step never changes.
UPGRADES: list[str] = []
_SCRIPTS = ("tables", "enqueue", "dependencies", "limits", "exchange")


def latest_version() -> int:
    return len(UPGRADES) + 1


def stored_version(db: apsw.Connection) -> int:
    """The version of the file, which is 0 if it is empty. Refuses one that this release must not write to."""
    application, version, objects = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if objects and application != APPLICATION_ID:
        problem = "is a database of something else. Give the queue a file of its own in BACKGROUND['PATH']"
    elif version > latest_version():
        problem = (
            f"has format {version}, and this release reads up to {latest_version()}. Upgrade django-async-background"
        )
    else:
        return int(version) if objects else 0
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    raise QueueError(f"{db.filename} {problem}.")


def upgrade(db: apsw.Connection) -> None:
    """The caller holds the queue's set-up lock."""
    version = stored_version(db)
    if version == latest_version():
        return
    if version == 0:
        # The first two cannot be changed once the file is in WAL mode.
        db.execute("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL").fetchall()
        steps = [files(__package__).joinpath(f"sql/{name}.sql").read_text("utf-8") for name in _SCRIPTS]
    else:
        steps = UPGRADES[version - 1 :]
    stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {latest_version()}"
    db.execute(";\n".join(["BEGIN IMMEDIATE", *steps, stamp, "COMMIT"])).fetchall()
