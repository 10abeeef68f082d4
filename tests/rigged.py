"""`airmend` with traps for tests: python rigged.py FOLDER COMMAND...

Files in FOLDER set them off while it runs:
- `shift` holds seconds to add to the time.
- `die-in-transaction`, `die-after-commit`, `die-in-snapshot`, `die-in-recovery` and `die-in-restatement` make the
  first worker that gets there delete the file and kill itself. The transaction is one that holds records.
- `slow-day` holds the seconds that the next day close takes.
- `fail-close` makes every hour close fail, as if the engine had a bug.
The engine also fails on the value POISON, and the shard that is to publish it fails on OWNERS_POISON.
"""

import itertools
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

POISON, OWNERS_POISON = 666.625, 555.625


def program(folder):
    return sys.executable, __file__, folder


def rig(folder):
    from aiokafka import AIOKafkaProducer

    from airmend.batch.restatement import differences
    from airmend.engine.engine import Engine
    from airmend.engine.state import State
    from airmend.kafka import changelog, committer

    def take(name):
        with suppress(FileNotFoundError):
            content = (folder / name).read_text()
            (folder / name).unlink()
            return content or True

    def maybe_die(where):
        if take(f"die-{where}"):
            os.kill(os.getpid(), signal.SIGKILL)

    def around(owner, name):
        original = getattr(owner, name)
        return lambda wrapper: setattr(owner, name, lambda *args, **named: wrapper(original, *args, **named))

    @around(time, "time")
    def _(real):
        shift = folder / "shift"
        return real() + (float(shift.read_text()) if shift.exists() else 0)

    @around(AIOKafkaProducer, "send_batch")
    def _(send, producer, batch, topic, partition):
        if topic.endswith(".records"):
            with_records.add(producer)
        return send(producer, batch, topic, partition=partition)

    @around(AIOKafkaProducer, "commit_transaction")
    async def _(commit, producer):
        if producer in with_records:
            with_records.remove(producer)
            maybe_die("in-transaction")
        await commit(producer)
        maybe_die("after-commit")

    @around(changelog.Changelog, "snapshot")
    def _(snapshot, *args):
        for number, part in enumerate(snapshot(*args)):
            if number >= 2 and os.urandom(1)[0] % 2:
                maybe_die("in-snapshot")
            yield part

    @around(State, "apply")
    def _(apply, *args):
        apply(*args)
        maybe_die("in-recovery")

    @around(Engine, "accept_samples")
    def _(accept, engine, readings, now):
        accepted = accept(engine, readings, now)
        if POISON in readings.value or OWNERS_POISON in accepted.records.cell["value"]:
            raise ArithmeticError("a planted bug")
        return accepted

    @around(Engine, "advance")
    def _(advance, engine, *args):
        if engine.days.any_due():
            time.sleep(float(take("slow-day") or 0))
        records = advance(engine, *args)
        if records is not None and (folder / "fail-close").exists():
            raise ArithmeticError("a planted bug")
        return records

    @around(differences.Differences, "publish")
    def _(publish, *args):
        if next(pieces) % 4 == 3:
            maybe_die("in-restatement")
        return publish(*args)

    pieces, with_records = itertools.count(), set()
    differences.PIECE_CELLS = 4000
    # Small states then take snapshots often, and in several transactions, as large ones do.
    changelog.MIN_CHANGELOG_BYTES, committer.SNAPSHOT_PARTS = 0, 1


if __name__ == "__main__":
    from airmend.cli import main

    rig(Path(sys.argv[1]))
    main(sys.argv[2:])
