"""The peers of kafka_speed.py, each as its own manual teaches, with default settings.

python benchmarks/kafka_peers.py faust|quix|quix-last-value BROKER NAME FOLDER
"""

import sys


def faust_forwarding(broker, name, folder):
    import faust

    app = faust.App(name, broker=f"kafka://{broker}", datadir=folder, web_enabled=False)
    readings, records = app.topic(f"{name}.readings"), app.topic(f"{name}.records")

    @app.agent(readings)
    async def forward(stream):
        async for key, value in stream.items():
            await records.send(key=key, value=value)

    faust.Worker(app, loglevel="warning").execute_from_commandline()


def with_last_value(reading, state):
    reading["last"] = state.get("last")
    state.set("last", reading.get("pm25"))
    return reading


def quix(broker, name, folder, stateful):
    from quixstreams import Application

    app = Application(broker_address=broker, consumer_group=name, auto_offset_reset="earliest", state_dir=folder)
    stream = app.dataframe(app.topic(f"{name}.readings"))
    if stateful:
        stream = stream.apply(with_last_value, stateful=True)
    stream.to_topic(app.topic(f"{name}.records"))
    app.run()


if __name__ == "__main__":
    peer, *place = sys.argv[1:]
    faust_forwarding(*place) if peer == "faust" else quix(*place, stateful=peer == "quix-last-value")
